"""3DRefTransformer's own small vocabulary, tied to the characters that were typed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.structures import Span
from mcln_sparse.text.normalise import is_word, normalise
from mcln_sparse.text.tokens import MAX_CHARACTERS, MAX_TOKENS

PAD, START, END, UNKNOWN = range(4)


class Words(NamedTuple):
    ids: np.ndarray
    """[words + 2] int64, from `START` to `END`."""
    spans: list[Span]
    """Where each word was typed."""


def split_words(text: str) -> list[tuple[str, Span]]:
    """Normalised and without punctuation. Raises `UserError` for a sentence that is empty or too long."""
    normalised = normalise(text[:MAX_CHARACTERS])
    words = [pair for pair in zip(normalised.words, normalised.spans, strict=True) if is_word(pair[0])]
    if len(text) > MAX_CHARACTERS or len(words) > MAX_TOKENS:
        raise UserError(
            f"Cannot use {text[:60]!r}…: shorten it to {MAX_TOKENS} words and {MAX_CHARACTERS:,} characters."
        )
    if not words:
        raise UserError(f"Cannot use {text[:60]!r}: it has no word. Describe the object in words.")
    return words


def frequent_words(texts: Iterable[str], min_count: int) -> list[str]:
    counts = Counter(word for text in texts for word, _ in split_words(text))
    return sorted(word for word, count in counts.items() if count >= min_count)


class Lexicon:
    def __init__(self, words: Sequence[str]) -> None:
        self.id_of = {word: index for index, word in enumerate(words, UNKNOWN + 1)}

    def __len__(self) -> int:
        return len(self.id_of) + UNKNOWN + 1

    def read(self, text: str) -> Words:
        words = split_words(text)
        ids = [START, *(self.id_of.get(word, UNKNOWN) for word, _ in words), END]
        return Words(np.array(ids, np.int64), [span for _, span in words])
