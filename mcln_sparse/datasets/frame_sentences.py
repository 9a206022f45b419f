"""Template sentences that are true of a labelled frame, as its camera sees it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcln_sparse.datasets.source import UNLABELLED

Row = dict[str, object]
"""A line of a sentences.jsonl, without its scene."""

_NOT_DESCRIBED = ("wall", "floor", "ceiling", UNLABELLED)
_LEAST_POINTS = 100
_MARGIN = 0.3
"""Metres by which a target must beat every other object of its class."""
_OPENINGS = ("the {}", "The {}.", "Find the {}.")
_ANCHORS = 2
"""For each class with several objects."""


@dataclass(frozen=True, eq=False)
class SeenObject:
    object_id: int
    name: str
    xyz: np.ndarray
    """[n, 3] metres, in the camera's frame. It may be empty."""

    @property
    def is_describable(self) -> bool:
        return len(self.xyz) >= _LEAST_POINTS and self.name not in _NOT_DESCRIBED

    @cached_property
    def centre(self) -> np.ndarray:
        return np.median(self.xyz, axis=0)


def single_sentences(objects: Sequence[SeenObject], rng: np.random.Generator) -> Iterator[Row]:
    """The subsets `class`, for the only object of its class, and `relation`, for one of several."""
    classes = _by_class(objects)
    alone = [members[0] for members in classes if len(members) == 1]

    def row(target: SeenObject, phrase: str, subset: str) -> Row:
        return {"object_id": target.object_id, "text": rng.choice(_OPENINGS).format(phrase), "subset": subset}

    yield from (row(target, target.name, "class") for target in alone)
    for members in (members for members in classes if len(members) > 1):
        name, centres = members[0].name, np.array([each.centre for each in members])
        # Left in the room must also be left in the picture.
        in_picture = centres[:, 0] / centres[:, 2]
        for side, sign in (("left", 1), ("right", -1)):
            if (first := _clearly_least(sign * centres[:, 0])) == np.argmin(sign * in_picture):
                yield row(members[first], f"{side}most {name}", "relation")
        for index in rng.permutation(len(alone))[:_ANCHORS]:
            anchor = alone[index]
            distances = np.linalg.norm(centres - anchor.centre, axis=1)
            for relation, sign in (("closest to", 1), ("farthest from", -1)):
                if (first := _clearly_least(sign * distances)) >= 0:
                    phrase = f"{name} {relation} the {anchor.name}"
                    yield row(members[first], phrase, "relation") | {"anchor_ids": [anchor.object_id]}


def group_sentences(
    objects: Sequence[SeenObject], names: Sequence[str], rng: np.random.Generator
) -> Iterator[Row]:
    """The subsets `several`, for all objects of a class, and `absent`, for one of `names` that has none."""
    for members in _by_class(objects):
        if len(members) > 1:
            ids = [each.object_id for each in members]
            yield {"object_ids": ids, "text": f"every {members[0].name}", "subset": "several"}
    # A "coffee table" is a table, and "books" hold a book.
    words = {word.removesuffix("s") for each in objects for word in each.name.split()}
    for name in dict.fromkeys(names[index] for index in rng.permutation(len(names))[:2]):
        if words.isdisjoint(word.removesuffix("s") for word in name.split()):
            yield {"object_ids": [], "text": rng.choice(_OPENINGS).format(name), "subset": "absent"}


def _by_class(objects: Sequence[SeenObject]) -> list[list[SeenObject]]:
    """Only classes whose objects can all be placed: a glimpse of one more could make a sentence false."""
    classes: dict[str, list[SeenObject]] = {}
    for each in objects:
        classes.setdefault(each.name, []).append(each)
    return [members for members in classes.values() if all(each.is_describable for each in members)]


def _clearly_least(values: np.ndarray) -> int:
    """Its index, or -1 if the next comes close."""
    first, second = np.argsort(values)[:2]
    return int(first) if values[second] - values[first] > _MARGIN else -1
