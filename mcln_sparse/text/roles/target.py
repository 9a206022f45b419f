"""Finds the noun that a sentence is about."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mcln_sparse.text.normalise import is_word
from mcln_sparse.text.roles import english
from mcln_sparse.text.roles.phrases import (
    Phrase,
    find_phrases,
    is_among,
    names_object,
    with_compounds,
    word_at,
)

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

_GOVERNING = english.PREPOSITIONS | english.VIEWING | english.HAVE | english.NEARNESS


def find_target(doc: Doc) -> list[Token]:
    """The target's noun, after its compounds. Empty only if `doc` has no word."""
    phrases = find_phrases(doc)
    objects = [phrase for phrase in phrases if names_object(phrase.head) and not _is_portion(phrase)]
    if objects:
        return with_compounds(_choose(objects, _free(phrases)).head)
    nouns = [phrase.head for phrase in phrases] or [token for token in doc if is_word(token.text)][-1:]
    return with_compounds(nouns[0]) if nouns else []


def _choose(objects: list[Phrase], free: list[Phrase]) -> Phrase:
    """Pick among the phrases that name an object. `free` are those, of any kind, that could be the topic."""
    vague = english.SURROUNDINGS | english.GENERIC
    candidates = [phrase for phrase in objects if not is_among(phrase.head, vague)] or objects
    # "Face the door and pick the lamp."
    if asked := [phrase for phrase in candidates if phrase in free and _is_asked_for(phrase)]:
        return asked[-1]
    # "There is a lamp on this desk", but not "the lamp on this desk".
    shown = next((phrase for phrase in candidates if _is_pointed_at(phrase)), None)
    if shown and (shown in free or candidates[0].first.text != "the"):
        return shown
    # "The object is a lamp" names it later; "the object on the desk" does not.
    named = any(phrase in free for phrase in candidates)
    for phrase in free:
        if phrase in candidates or (phrase in objects and phrase is free[0] and not named):
            return phrase
        earlier = [other for other in candidates if other.head.i < phrase.head.i]
        if earlier and is_among(phrase.head, english.STAND_INS):
            # "On the desk with three monitors, the one on the left."
            return next((other for other in earlier if other.head.tag_ == "NNS"), earlier[0])
    return candidates[0]


def _is_asked_for(phrase: Phrase) -> bool:
    is_negated = word_at(phrase.first, -2) == "not"
    return phrase.lead in english.CHOOSING | {"for"} and not is_negated


def _is_pointed_at(phrase: Phrase) -> bool:
    earlier = [token.text for token in phrase.head.doc[: phrase.first.i]]
    return phrase.first.text == "this" and "." not in earlier and "this" not in earlier


def _is_portion(phrase: Phrase) -> bool:
    """Whether the phrase stands for what follows its "of": "a pile of books", "the taller of the lamps"."""
    is_partitive = is_among(phrase.head, english.PORTIONS | english.STAND_INS) or phrase.head.pos_ == "ADJ"
    return is_partitive and word_at(phrase.head, 1) == "of"


def _free(phrases: list[Phrase]) -> list[Phrase]:
    """The phrases that no preposition or verb makes a landmark: not "facing the door", nor "by the door"."""
    free: list[Phrase] = []
    for before, phrase in zip([None, *phrases], phrases, strict=False):
        adjoins = before is not None and before.head.i == phrase.first.i - 2
        if before and adjoins and (phrase.lead in ("and", "or") or _is_portion(before)):
            is_free = before in free
        elif before and adjoins and phrase.lead == "'s" and phrase.first.text not in english.DETERMINERS:
            is_free = before in free  # "the teacher's desk" is a desk
            free = [other for other in free if other != before]
        elif phrase.first.i == 2 and word_at(phrase.first, -2) in english.COMMANDS:
            is_free = True  # "go to the door"
        elif phrase.lead == "for":
            is_free = word_at(phrase.first, -2) in ("look", "looking", "search", "searching")
        else:
            after_participle = bool(phrase.lead) and phrase.first.nbor(-1).tag_ == "VBG"
            is_free = phrase.lead not in _GOVERNING | {"not", "no"} and not after_participle
        if is_free:
            free.append(phrase)
    return free
