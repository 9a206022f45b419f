"""Finds the noun that a sentence is about.

Descriptions are often fragments, which spaCy parses badly ("trash can by the sink"), so this reads word order
and function words first and spaCy's tags second.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcln_sparse.text import english
from mcln_sparse.text.normalise import is_word

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token


@dataclass(frozen=True)
class _Phrase:
    head: Token
    lead: str
    """The word before the phrase and its determiners, or "" at the start of the text."""
    start: int


def find_target(doc: Doc) -> list[Token]:
    """The target's noun, after its compounds. Empty only if `doc` has no word."""
    phrases = _phrases(doc)
    things = [phrase for phrase in phrases if names_object(phrase.head)]
    if not things:
        heads = [phrase.head for phrase in phrases] or [token for token in doc if is_word(token.text)]
        return _with_compounds(heads[0]) if heads else []
    return _with_compounds(_choose(doc, phrases, things).head)


def names_object(noun: Token) -> bool:
    return not _among(noun, english.NOT_OBJECTS) and not noun.like_num


def _among(token: Token, words: frozenset[str]) -> bool:
    return token.text in words or token.text.removesuffix("s") in words


def _choose(doc: Doc, phrases: list[_Phrase], things: list[_Phrase]) -> _Phrase:
    specific = [t for t in things if not _among(t.head, english.SURROUNDINGS | english.GENERIC)] or things
    free = [p for p in phrases if _is_free(p, phrases)]
    chosen = [p for p in free if p in specific and p.lead in english.CHOOSING | {"for"}]
    if chosen:
        return chosen[-1]
    for phrase in free:
        if phrase in specific:
            return phrase
        if phrase.head.text in english.PLACEHOLDERS:
            earlier = [t for t in specific if t.start < phrase.start]
            if earlier:
                return next((t for t in earlier if t.head.text.endswith("s")), earlier[0])
    return specific[0]


def _is_free(phrase: _Phrase, phrases: list[_Phrase]) -> bool:
    index = phrases.index(phrase)
    before = phrases[index - 1] if index else None
    doc = phrase.head.doc
    if (
        before
        and phrase.lead == "of"
        and before.head.i == phrase.start - 2
        and _among(before.head, english.PORTIONS)
    ):
        return _is_free(before, phrases)
    if before and phrase.lead in ("and", "or") and before.head.i == phrase.start - 2:
        return _is_free(before, phrases)
    if phrase.lead == "for":
        return phrase.start > 1 and doc[phrase.start - 2].text in ("look", "looking", "searching")
    return phrase.lead not in english.PREPOSITIONS | english.VIEWING | english.HAVE | english.NEARNESS


def _phrases(doc: Doc) -> list[_Phrase]:
    phrases = []
    start = 0
    while start < len(doc):
        if not _is_content(doc[start]):
            start += 1
            continue
        stop = start + 1
        while stop < len(doc) and _continues(doc[stop]):
            stop += 1
        head = _head(list(doc[start:stop]))
        if head is not None:
            while start and _opens(doc[start - 1]):
                start -= 1
            phrases.append(_Phrase(head, doc[start - 1].text if start else "", start))
        start = stop
    return phrases


def _opens(token: Token) -> bool:
    return token.text in english.DETERMINERS


def _is_content(token: Token) -> bool:
    if not is_word(token.text) or token.text in english.FUNCTION_WORDS:
        return False
    if token.i and token.doc[token.i - 1].text in english.DETERMINERS - {"this", "that"}:
        return True
    if token.text in english.CHOOSING | english.VIEWING | english.NEARNESS:
        return False
    return token.tag_ not in ("VBZ", "RB", "MD")


def _continues(token: Token) -> bool:
    before = token.nbor(-1)
    after = token.doc[token.i + 1] if token.i + 1 < len(token.doc) else None
    if token.text in ("-", "/"):
        return after is not None and _is_content(after)
    if token.text in (",", "and", "or"):
        return _is_adjective(before) and after is not None and _is_adjective(after)
    if not is_word(token.text) or token.text in english.FUNCTION_WORDS:
        return False
    if not _is_noun(before):
        return True
    if token.text in english.NEARNESS or token.text in ("left", "right"):
        return False
    if token.text == "can":
        return after is None or after.tag_ != "VB"
    if token.tag_ in ("VBG", "VBN", "VBD", "JJ"):
        return (
            after is not None
            and after.tag_.startswith("NN")
            and _is_noun(after)
            and token.text not in english.VIEWING
        )
    if token.tag_ == "VBZ":
        return False
    return token.tag_.startswith(("NN", "VB"))


def _is_adjective(token: Token) -> bool:
    return token.text in english.COLOURS or token.tag_.startswith("JJ")


def _is_noun(token: Token) -> bool:
    return token.tag_.startswith("NN") and names_object(token)


def _head(run: list[Token]) -> Token | None:
    last = run[-1]
    if last.text in english.PLACEHOLDERS:
        return last
    if names_object(last) and last.tag_ not in ("JJR", "JJS", "RB", "RBR", "RBS"):
        determined = run[0].i and run[0].nbor(-1).text in english.DETERMINERS - {"this", "that"}
        if determined or last.tag_.startswith("NN") or len(run) > 1 or last.i == 0:
            return last
    if _among(last, english.PORTIONS):
        return last
    nouns = [t for t in run if _is_noun(t)] or [t for t in run if t.tag_.startswith("NN")]
    return nouns[-1] if nouns else None


def _with_compounds(head: Token) -> list[Token]:
    words = [head]
    while words[0].i and _is_compound(words[0].nbor(-1), head):
        words.insert(0, words[0].nbor(-1))
    return words


def _is_compound(token: Token, head: Token) -> bool:
    if token.text in english.COLOURS or not _is_content(token):
        return False
    return token.dep_ == "compound" or (_is_noun(token) and token.dep_ != "amod")
