"""One spelling for every way of typing a sentence: lower case, spaced punctuation, no contractions."""

import re
from dataclasses import dataclass

from mcln_sparse.structures import Span

NORMALISER_VERSION = 1
"""Recorded in each run. Raise it whenever some text normalises differently."""

# Each character maps to one character, so offsets survive.
_PLAIN = str.maketrans("‘’`´ʼ“”„‐‑–—", "'''''\"\"\"----")
_PLAIN |= {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width ASCII
_LETTER = r"(?:[^\W_]|[\u0300-\u036f])"
_WORD = re.compile(
    rf"""(?:o'clock | n't | '(?:s|m|re|ve|ll|d)) (?!{_LETTER})
    | {_LETTER}+? (?=n't(?!{_LETTER}))
    | (?:\d+\.(?=\d))* {_LETTER}+
    | \S""",
    re.VERBOSE | re.IGNORECASE,
)
_ENDINGS = {"n't": "not", "'m": "am", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would"}
_BEFORE_NOT = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}
# After any other word, 's may be a possessive and stays.
_S_AFTER = {"let": "us"} | dict.fromkeys(
    ("it", "that", "there", "here", "he", "she", "what", "which", "who", "where", "how"), "is"
)
# These never follow the possessive "its".
_AFTER_IT_IS = {
    "the", "a", "an", "not", "on", "in", "at", "to", "by", "under", "behind", "between", "located",
}  # fmt: skip
# Contractions typed without the apostrophe: where the second word starts, and both words.
_RUN_TOGETHER = {
    **{f"{verb}nt": (len(verb), verb, "not") for verb in ("is", "are", "was", "do", "does", "did", "has")},
    **{f"{word}s": (len(word), word, "is") for word in ("that", "there", "what")},
    "cant": (2, "can", "not"),
    "cannot": (3, "can", "not"),
    "youre": (3, "you", "are"),
    "theyre": (4, "they", "are"),
}


@dataclass(frozen=True)
class Normalised:
    """A text's words and punctuation marks, each with the place where it was typed."""

    words: list[str]
    spans: list[Span]

    @property
    def text(self) -> str:
        return " ".join(self.words)


def normalise(text: str) -> Normalised:
    """Spell `text` as ScanRefer's word lists do: "It's the chair." becomes "it is the chair ."."""
    words: list[str] = []
    spans: list[Span] = []
    for match in _WORD.finditer(text.translate(_PLAIN)):
        word, (start, end) = match[0].lower(), match.span()
        if not word.isprintable():
            continue
        before = words[-1] if words else ""
        if word == "n't" and before in _BEFORE_NOT:
            words[-1] = _BEFORE_NOT[before]
        word = _S_AFTER.get(before, word) if word == "'s" else _ENDINGS.get(word, word)
        if before == "its" and word in _AFTER_IT_IS:
            its_start, its_end = spans[-1]
            words[-1:] = "it", "is"
            spans[-1:] = (its_start, its_end - 1), (its_end - 1, its_end)
        if word in _RUN_TOGETHER:
            cut, first, word = _RUN_TOGETHER[word]
            words.append(first)
            spans.append((start, start + cut))
            start += cut
        words.append(word)
        spans.append((start, end))
    return Normalised(words, spans)


def is_word(word: str) -> bool:
    """False for a punctuation mark or symbol."""
    return any(map(str.isalnum, word))
