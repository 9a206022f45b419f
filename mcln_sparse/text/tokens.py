"""RoBERTa's tokens for a sentence, tied to the characters that were typed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import tokenizers

from mcln_sparse.defaults import TEXT_ENCODER
from mcln_sparse.errors import UserError
from mcln_sparse.structures import ROLE_NAMES, Roles, Span
from mcln_sparse.text.normalise import Normalised, is_word, normalise

MAX_TOKENS = 254
"""Of the model's 256 positions, the last means "no object" and one may hold a pad token."""
MAX_CHARACTERS = 10_000
"""Longer text is refused unread."""
SUFFIX = (".", "not", "mentioned")
"""Ends every sentence, so that queries which match nothing have words to point at."""
OFFLINE_REMEDY = (
    "Run `mcln doctor --download` once on a machine with internet access and the same home folder, or point "
    "HF_HOME at a copy of that cache. If the model's files are in a folder, give it to `prepare`, `train` or "
    "`convert` with --model.text.name DIR; a run keeps that name in its config.json."
)


@dataclass(frozen=True)
class Tokens:
    """`<s>`, the normalised sentence, the suffix and `</s>`."""

    text: str
    """As typed."""
    ids: np.ndarray
    """[L] int64."""
    normalised: Normalised
    bounds: np.ndarray
    """[words + 1] int64: word i of `normalised` has the tokens from bounds[i] up to bounds[i + 1]."""

    def weights(self, spans: Sequence[Span]) -> np.ndarray:
        """[L] float32. Each span of the typed text adds 1/k to each of its k tokens."""
        weights = np.zeros(len(self.ids), np.float32)
        for start, end in spans:
            words = [i for i, word in enumerate(self.normalised.spans) if word[0] < end and start < word[1]]
            if words:
                first, stop = self.bounds[words[0]], self.bounds[words[-1] + 1]
                weights[first:stop] += 1 / (stop - first)
        return weights

    def role_maps(self, roles: Roles) -> np.ndarray:
        """[5, L] float32: the weights of each role, in the order of `ROLE_NAMES`."""
        return np.stack([self.weights(getattr(roles, name)) for name in ROLE_NAMES])


@dataclass(frozen=True)
class Tokenizer:
    """Holds only a name, so it is cheap to send to a loader's workers; each process loads the files once."""

    name: str = TEXT_ENCODER
    """A model on the Hugging Face hub, or a folder with its files."""

    def encode(self, text: str) -> Tokens:
        """Raises `UserError` for a sentence that is empty or too long."""
        try:
            return self._encode(text)
        except _UnusableError as problem:
            raise UserError(f"Cannot use {text[:60]!r}{'…' * (len(text) > 60)}: {problem}.") from None

    def bare_ids(self, text: str) -> np.ndarray:
        """[L] int64: `<s>`, the text as it is, and `</s>`."""
        return np.array(_load(self.name).encode(text).ids, np.int64)

    def check(self, texts: Sequence[str]) -> list[tuple[int, str]]:
        """The index of each text that `encode` would refuse, and why."""
        problems = []
        for index, text in enumerate(texts):
            try:
                self._encode(text)
            except _UnusableError as problem:
                problems.append((index, str(problem)))
        return problems

    def _encode(self, text: str) -> Tokens:
        if len(text) > MAX_CHARACTERS:
            raise _UnusableError(
                f"the sentence has {len(text):,} characters and the limit is {MAX_TOKENS} tokens; shorten it"
            )
        normalised = normalise(text)
        if not any(map(is_word, normalised.words)):
            raise _UnusableError("the sentence is empty; describe the object in words")
        ids, bounds = [*_word_ids(self.name, "<s>")], []
        for index, word in enumerate((*normalised.words, *SUFFIX)):
            bounds.append(len(ids))
            ids += _word_ids(self.name, f" {word}" if index else word)
        ids += _word_ids(self.name, "</s>")
        if len(ids) > MAX_TOKENS:
            raise _UnusableError(
                f"the sentence has {len(ids)} tokens and the limit is {MAX_TOKENS}; shorten it"
            )
        return Tokens(
            text, np.array(ids, np.int64), normalised, np.array(bounds[: len(normalised.words) + 1])
        )


class _UnusableError(Exception):
    """What is wrong with one sentence."""


@lru_cache(maxsize=1 << 16)
def _word_ids(name: str, word: str) -> list[int]:
    # No token crosses a space, so a sentence's tokens are those of its words, and words recur.
    return _load(name).encode(word, add_special_tokens=False).ids


@cache
def _load(name: str) -> tokenizers.Tokenizer:
    try:
        return tokenizers.Tokenizer.from_file(_locate(name))
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise UserError(f"Cannot load the tokenizer.json of {name!r}. {OFFLINE_REMEDY}") from error


def _locate(name: str) -> str:
    if Path(name).is_dir():
        return str(Path(name) / "tokenizer.json")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, "tokenizer.json")
    return cached if isinstance(cached, str) else hf_hub_download(name, "tokenizer.json")
