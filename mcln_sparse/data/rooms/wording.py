"""A description put into words as people type them, with the role of each word."""

import re
from random import Random

from mcln_sparse.data.rooms.catalogue import KINDS
from mcln_sparse.data.rooms.descriptions import Description
from mcln_sparse.data.rooms.layout import Item
from mcln_sparse.structures import ROLE_NAMES, Roles, Span

Word = tuple[str, str]
"""A word or mark, and its role or ""."""

# Capitals are slots. TARGET is the noun with its adjectives; NOUN lacks the colour, which COLOUR gives.
# IT and WHICH refer to the target. No frame has a word that implies a point of view, such as "looking".
_OPENINGS = (
    "",
    "",
    "",
    "",
    "find",
    "pick",
    "choose",
    "select",
    "go to",
    "it's",
    "this is",
    "show me",
    "I want",
)
_PLAIN = (
    "OPENING the TARGET",
    "OPENING the TARGET",
    "OPENING the TARGET in the room",
    "TARGET",
    "there is A TARGET in this room",
)
_PLAIN_WITH_COLOUR = (
    "OPENING the NOUN that is COLOUR",
    "this is A NOUN . IT is COLOUR",
    "the NOUN is COLOUR",
)
_RELATED = (
    "OPENING the TARGET RELATION ANCHORS",
    "OPENING the TARGET RELATION ANCHORS",
    "OPENING the TARGET that is RELATION ANCHORS",
    "OPENING the TARGET WHICH is RELATION ANCHORS",
    "TARGET RELATION ANCHORS",
    "the TARGET is RELATION ANCHORS",
    "this is A TARGET . IT is RELATION ANCHORS",
    "there is A TARGET , and IT is RELATION ANCHORS",
)
_RELATED_WITH_COLOUR = ("the NOUN is COLOUR . IT is RELATION ANCHORS",)
_ONE_ANCHOR_FIRST = (
    "find ANCHORS , then pick the TARGET RELATION it",
    "see ANCHORS ? I mean the TARGET RELATION it",
)
_PLACE_FIRST = ("RELATION ANCHORS , there is A TARGET", "RELATION ANCHORS is A TARGET")

_RELATIONS = {
    "closest": ("closest to", "closest to", "nearest to", "nearest"),
    "farthest": ("farthest from", "farthest from", "furthest from", "farthest away from"),
    "next to": ("next to", "next to", "beside", "near", "by", "close to"),
    "between": ("between", "between", "in between"),
}
_RELATIONS_OF_TWO = {"closest": ("closer to", "nearer to"), "farthest": ("farther from", "further away from")}
_SIZES = {
    "large": (("large", "larger", "largest"), ("big", "bigger", "biggest")),
    "small": (("small", "smaller", "smallest"),),
    "tall": (("tall", "taller", "tallest"),),
    "short": (("short", "shorter", "shortest"),),
}


def put_into_words(description: Description, items: list[Item], rng: Random) -> tuple[str, Roles]:
    slots = _fill_slots(description, items, rng)
    frame = rng.choice(_frames(description))
    words = [word for slot in frame.split() for word in slots.get(slot, [(slot, "")])]
    if rng.random() < 0.65:
        words.append((".", ""))

    text = ""
    spans: dict[str, list[Span]] = {role: [] for role in (*ROLE_NAMES, "auxiliary")}
    capitals, spaced_marks = rng.choices(((True, False), (False, False), (False, True)), (5, 4, 1))[0]
    for word, role in words:
        if not capitals:
            word = word.lower()
        elif not text or text[-1] in ".?":
            word = word.capitalize()
        if text and (word[0].isalpha() or spaced_marks):
            text += " "
        if role:
            spans[role].append((len(text), len(text) + len(word)))
        text += word
    spans["other"] = spans["auxiliary"] + spans["other"]
    lemma = " ".join(word for word, role in words if role == "auxiliary")
    return text, Roles(**spans, auxiliary_lemma=lemma)


def split_tokens(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"'?\w+|\S", text.lower()))


def _frames(description: Description) -> tuple[str, ...]:
    colour_can_follow = description.with_colour and not description.size
    if description.relation is None:
        return _PLAIN + (_PLAIN_WITH_COLOUR if colour_can_follow else ())
    return (
        _RELATED
        + (_RELATED_WITH_COLOUR if colour_can_follow else ())
        + (_ONE_ANCHOR_FIRST if len(description.relation.anchors) == 1 else ())
        + (_PLACE_FIRST if description.relation.name in ("next to", "between") else ())
    )


def _tagged(phrase: str, role: str = "") -> list[Word]:
    return [(word, role) for word in phrase.split()]


def _noun(item: Item, rng: Random) -> str:
    synonyms = KINDS[item.name].synonyms
    return rng.choice(synonyms) if synonyms and rng.random() < 0.25 else item.name


def _colour(item: Item, rng: Random) -> str:
    return rng.choice(("gray", "grey")) if item.colour == "gray" else item.colour


def _fill_slots(description: Description, items: list[Item], rng: Random) -> dict[str, list[Word]]:
    target, one_of_two = items[description.target], len(description.rivals) == 1
    noun = _tagged(_noun(target, rng), "main")
    colour = _tagged(_colour(target, rng), "attribute") if description.with_colour else []
    size, degree = [], 0
    if description.size:
        degree = rng.choice((0, 1)) if one_of_two else 2
        size = _tagged(rng.choice(_SIZES[description.size])[degree], "attribute")
    slots = {
        "OPENING": _tagged(rng.choice(_OPENINGS)),
        "A": _tagged("the" if degree else "a"),
        "TARGET": size + colour + noun,
        "NOUN": noun,
        "COLOUR": colour,
        "IT": _tagged("it", "pronoun"),
        "WHICH": _tagged("which", "pronoun"),
    }
    if relation := description.relation:
        phrases = _RELATIONS[relation.name] + (_RELATIONS_OF_TWO.get(relation.name, ()) if one_of_two else ())
        slots["RELATION"] = _tagged(rng.choice(phrases), "relation")
        slots["ANCHORS"] = []
        for place, anchor in enumerate(items[index] for index in relation.anchors):
            needs_colour = sum(item.name == anchor.name for item in items) > 1
            slots["ANCHORS"] += [
                *_tagged("and the" if place else "the"),
                *_tagged(_colour(anchor, rng) if needs_colour else ""),
                *_tagged(_noun(anchor, rng), "other" if place else "auxiliary"),
            ]
    return slots
