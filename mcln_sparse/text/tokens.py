"""The text encoder's tokens for a sentence, tied to the characters that were typed."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import tokenizers

from mcln_sparse.defaults import TEXT_ENCODER
from mcln_sparse.errors import UserError
from mcln_sparse.structures import ROLE_NAMES, Roles, Span
from mcln_sparse.text.normalise import Normalised, is_word, normalise

MAX_TOKENS = 254
"""MCLN predicts 256 token positions. The last means "no object", and one may hold a pad token."""
_RESERVED_POSITIONS = 3
"""Of an encoder's own positions, RoBERTa and similar models skip two, and one may hold a pad token."""
MAX_CHARACTERS = 10_000
"""Longer text is refused unread."""
SUFFIX = ". not mentioned"
"""Ends every sentence, so that queries which match nothing have words to point at."""
OFFLINE_REMEDY = (
    "Check the name. To work offline, run `mcln doctor --download` (for RoBERTa) or `hf download NAME` once "
    "on a machine with internet access and the same home folder, or point HF_HOME at a copy of that cache. "
    "If the model's files are in a folder, give it to `prepare`, `train` or `convert` with "
    "--model.text.name DIR; a run keeps that name in its config.json."
)


@dataclass(frozen=True)
class Tokens:
    """The normalised sentence and the suffix, between special tokens such as `<s>` and `</s>`."""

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

    @property
    def vocabulary_size(self) -> int:
        return _load(self.name).get_vocab_size()

    def encode(self, text: str) -> Tokens:
        """Raises `UserError` for a sentence that is empty or too long."""
        try:
            return self._encode(text)
        except _UnusableError as problem:
            raise UserError(f"Cannot use {text[:60]!r}{'…' * (len(text) > 60)}: {problem}.") from None

    def raw_ids(self, text: str) -> np.ndarray:
        """[L] int64: the text as it is, with the special tokens but no suffix."""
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
        limit = _token_limit(self.name)
        if len(text) > MAX_CHARACTERS:
            raise _UnusableError(
                f"the sentence has {len(text):,} characters and the limit is {limit} tokens; shorten it"
            )
        normalised = normalise(text)
        encoding = _load(self.name).encode(f"{normalised.text} {SUFFIX}")
        bounds = _word_bounds(encoding, normalised.words)
        # A tokenizer may drop a whole word: BERT's drops a lone accent.
        kept = np.flatnonzero(np.diff(bounds)).tolist()
        normalised = Normalised([normalised.words[i] for i in kept], [normalised.spans[i] for i in kept])
        if not any(map(is_word, normalised.words)):
            raise _UnusableError("the sentence is empty; describe the object in words")
        if len(encoding) > limit:
            raise _UnusableError(
                f"the sentence has {len(encoding)} tokens and the limit is {limit}; shorten it"
            )
        return Tokens(text, np.array(encoding.ids, np.int64), normalised, bounds[[*kept, -1]])


class _UnusableError(Exception):
    """What is wrong with one sentence."""


def _word_bounds(encoding: tokenizers.Encoding, words: Sequence[str]) -> np.ndarray:
    """[words + 1]: the first token of each word, then that of the suffix."""
    ordinary = np.flatnonzero(np.logical_not(encoding.special_tokens_mask))
    token_starts = np.array(encoding.offsets)[ordinary, 0]
    # Some tokenizers count the space before a word as part of it.
    spaces = np.cumsum([-1, *(len(word) + 1 for word in words)])
    return ordinary[0] + np.searchsorted(token_starts, spaces)


@cache
def _load(name: str) -> tokenizers.Tokenizer:
    with _reading(name, "tokenizer.json") as path:
        tokenizer = tokenizers.Tokenizer.from_file(str(path))
    # The file may ask for both, as MiniLM's does. Batches are padded later, and no sentence is ever cut.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


@cache
def _token_limit(name: str) -> int:
    # Read as plain JSON, because transformers would import torch. `prepare` also takes a tokenizer alone.
    with _reading(name, "config.json") as path:
        positions = json.loads(path.read_bytes()).get("max_position_embeddings") if path.exists() else None
    return min(MAX_TOKENS, positions - _RESERVED_POSITIONS) if positions else MAX_TOKENS


@contextmanager
def _reading(name: str, file: str) -> Iterator[Path]:
    try:
        yield Path(_locate(name, file))
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise UserError(f"Cannot load the {file} of {name!r}. {OFFLINE_REMEDY}") from error


def _locate(name: str, file: str = "tokenizer.json") -> str:
    if Path(name).is_dir():
        return str(Path(name) / file)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, file)
    return cached if isinstance(cached, str) else hf_hub_download(name, file)
