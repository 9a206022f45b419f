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
        return with_compounds(_choose(objects, _topics(phrases)).head)
    nouns = [phrase.head for phrase in phrases] or [token for token in doc if is_word(token.text)][-1:]
    return with_compounds(nouns[0]) if nouns else []


def _choose(objects: list[Phrase], topics: list[Phrase]) -> Phrase:
    """Pick among the phrases that name an object. `topics` may also hold other phrases."""
    vague = english.SURROUNDINGS | english.GENERIC
    candidates = [phrase for phrase in objects if not is_among(phrase.head, vague)] or objects
    # "Face the door and pick the lamp."
    if asked := [phrase for phrase in candidates if phrase in topics and _is_asked_for(phrase)]:
        return asked[-1]
    # "There is a lamp on this desk", but not "the lamp on this desk".
    shown = next((phrase for phrase in candidates if _is_demonstrative(phrase)), None)
    if shown and (shown in topics or candidates[0].first.text != "the"):
        return shown
    # "The object is a lamp" names it later; "the object on the desk" does not.
    named = any(phrase in topics for phrase in candidates)
    for phrase in topics:
        if phrase in candidates or (phrase in objects and phrase is topics[0] and not named):
            return phrase
        earlier = [other for other in candidates if other.head.i < phrase.head.i]
        if earlier and is_among(phrase.head, english.NOUN_SUBSTITUTES):
            # "On the desk with three monitors, the one on the left."
            return next((other for other in earlier if other.head.tag_ == "NNS"), earlier[0])
    return candidates[0]


def _is_asked_for(phrase: Phrase) -> bool:
    is_negated = word_at(phrase.first, -2) == "not"
    return phrase.previous_word in english.CHOOSING | {"for"} and not is_negated


def _is_demonstrative(phrase: Phrase) -> bool:
    earlier = [token.text for token in phrase.head.doc[: phrase.first.i]]
    return phrase.first.text == "this" and "." not in earlier and "this" not in earlier


def _is_portion(phrase: Phrase) -> bool:
    """Whether the phrase stands for what follows its "of": "a pile of books", "the taller of the lamps"."""
    is_partitive = (
        is_among(phrase.head, english.PORTIONS | english.NOUN_SUBSTITUTES) or phrase.head.pos_ == "ADJ"
    )
    return is_partitive and word_at(phrase.head, 1) == "of"


def _topics(phrases: list[Phrase]) -> list[Phrase]:
    """The phrases that no preposition or verb makes a landmark: not "facing the door", nor "by the door"."""
    topics: list[Phrase] = []
    for before, phrase in zip([None, *phrases], phrases, strict=False):
        adjoins = before is not None and before.head.i == phrase.first.i - 2
        if before and adjoins and (phrase.previous_word in ("and", "or") or _is_portion(before)):
            is_topic = before in topics
        elif (
            before
            and adjoins
            and phrase.previous_word == "'s"
            and phrase.first.text not in english.DETERMINERS
        ):
            is_topic = before in topics  # "the teacher's desk" is a desk
            topics = [other for other in topics if other != before]
        elif phrase.first.i == 2 and word_at(phrase.first, -2) in english.COMMANDS:
            is_topic = True  # "go to the door"
        elif phrase.previous_word == "for":
            is_topic = word_at(phrase.first, -2) in ("look", "looking", "search", "searching")
        else:
            after_participle = bool(phrase.previous_word) and phrase.first.nbor(-1).tag_ == "VBG"
            is_topic = phrase.previous_word not in _GOVERNING | {"not", "no"} and not after_participle
        if is_topic:
            topics.append(phrase)
    return topics
