"""What can truly be said of each object, judged on the boxes of the finished scan.

Every comparison has a margin that outlasts augmentation, and none depends on a point of view.
"""

from collections.abc import Iterator
from itertools import combinations
from random import Random
from typing import NamedTuple

import numpy as np

from mcln_sparse.data.rooms.catalogue import FURNITURE
from mcln_sparse.data.rooms.layout import Item

CLASS_DECIDES = "class decides"
ATTRIBUTE_DECIDES = "attribute decides"
RELATION_DECIDES = "relation decides"
SENTENCE_COUNTS = {CLASS_DECIDES: 7, ATTRIBUTE_DECIDES: 11, RELATION_DECIDES: 9}

_MARGIN = 0.5
_NEXT_TO = 0.5
_NOT_NEXT_TO = 1.0
_CLOSE = 2.0
_TALLER = 1.3
_LARGER = 1.8


class Relation(NamedTuple):
    name: str
    """`closest`, `farthest`, `next to` or `between`."""
    anchors: tuple[int, ...]


class Description(NamedTuple):
    target: int
    subset: str
    with_colour: bool = False
    size: str = ""
    """`large`, `small`, `tall` or `short`, compared with the rivals."""
    relation: Relation | None = None
    rivals: tuple[int, ...] = ()
    """The other objects that fit the noun and the colour, if that is given."""


def describe_room(items: list[Item], boxes: np.ndarray, rng: Random) -> list[Description] | None:
    """Descriptions spread evenly over the furniture, or None if some piece cannot be singled out.

    `boxes` is [items, 6].
    """
    geometry = _RoomGeometry(items, boxes)
    options = {
        target: geometry.options(target) for target, item in enumerate(items) if item.name in FURNITURE
    }
    if not all(options.values()):
        return None
    descriptions = []
    for subset, count in SENTENCE_COUNTS.items():
        targets = [target for target in options if options[target][0].subset == subset]
        for place, target in enumerate(rng.sample(targets, len(targets))):
            for description in _varied(options[target], len(range(place, count, len(targets))), rng):
                if description.relation is None and rng.random() < 0.5:
                    description = description._replace(
                        relation=rng.choice(geometry.extra_relations(target) or [None])
                    )
                descriptions.append(description)
    return rng.sample(descriptions, len(descriptions))


def _varied(options: list[Description], count: int, rng: Random) -> Iterator[Description]:
    """Draw the relation first, so that one with many possible anchors is no more common than the others."""
    by_relation: dict[str, list[Description]] = {}
    for option in options:
        by_relation.setdefault(option.relation.name if option.relation else "", []).append(option)
    groups = rng.sample(list(by_relation.values()), len(by_relation))
    return (rng.choice(groups[draw % len(groups)]) for draw in range(count))


class _RoomGeometry:
    def __init__(self, items: list[Item], boxes: np.ndarray) -> None:
        self.items = items
        centres, sizes = boxes[:, :3].astype(float), boxes[:, 3:].astype(float)
        offsets = np.abs(centres[:, None] - centres)
        gaps = np.maximum(offsets - (sizes[:, None] + sizes) / 2, 0)
        self.gaps = np.linalg.norm(gaps, axis=2).tolist()
        # People may mean any of these by "distance", so a comparison must hold under all three.
        self.distances = [self.gaps, *(np.linalg.norm(offsets[..., :n], axis=2).tolist() for n in (2, 3))]
        self.places = [complex(x, y) for x, y, _ in centres]
        self.heights = sizes[:, 2].tolist()
        self.volumes = sizes.prod(axis=1).tolist()
        self.nameable = [index for index in range(len(items)) if not self.rivals(index, with_colour=True)]

    def rivals(self, target: int, with_colour: bool) -> tuple[int, ...]:
        name, colour = self.items[target].name, self.items[target].colour
        return tuple(
            index
            for index, item in enumerate(self.items)
            if index != target and item.name == name and (item.colour == colour or not with_colour)
        )

    def options(self, target: int) -> list[Description]:
        """Descriptions that fit the target alone. All are of one subset."""
        classmates, lookalikes = self.rivals(target, with_colour=False), self.rivals(target, with_colour=True)
        if not classmates:
            return [Description(target, CLASS_DECIDES, with_colour) for with_colour in (False, True)]
        readings = ((False, classmates), (True, lookalikes))
        if any(self.items[other].scale == self.items[target].scale for other in lookalikes):
            return [
                Description(target, RELATION_DECIDES, with_colour, "", relation, rivals)
                for with_colour, rivals in readings
                for relation in self._relations(target, rivals)
            ]
        by_size = [
            Description(target, ATTRIBUTE_DECIDES, with_colour, size, None, rivals)
            for with_colour, rivals in readings
            if rivals
            for size in self._sizes(target, rivals)
        ]
        return by_size if lookalikes else [Description(target, ATTRIBUTE_DECIDES, True)] * 3 + by_size

    def extra_relations(self, target: int) -> list[Relation | None]:
        """True remarks on where the target is, for sentences that do not need them."""
        return [
            relation for relation in self._relations(target, ()) if relation.name in ("next to", "between")
        ]

    def _sizes(self, target: int, rivals: tuple[int, ...]) -> Iterator[str]:
        is_upright = self.heights[target] ** 3 > self.volumes[target]
        for big, high, power in (("large", "tall", 1), ("small", "short", -1)):
            height = min((self.heights[target] / self.heights[rival]) ** power for rival in rivals)
            volume = min((self.volumes[target] / self.volumes[rival]) ** power for rival in rivals)
            if volume >= _LARGER and height >= 1.15:
                yield big
            if height >= _TALLER and is_upright:
                yield high

    def _relations(self, target: int, rivals: tuple[int, ...]) -> Iterator[Relation]:
        anchors = [index for index in self.nameable if self.items[index].name != self.items[target].name]
        for anchor in anchors:
            gaps = self.gaps[anchor]
            leads = [
                table[anchor][rival] - table[anchor][target] for table in self.distances for rival in rivals
            ]
            if gaps[target] <= _CLOSE and all(lead >= _MARGIN for lead in leads):
                yield Relation("closest", (anchor,))
                if gaps[target] <= _NEXT_TO and all(gaps[rival] >= _NOT_NEXT_TO for rival in rivals):
                    yield Relation("next to", (anchor,))
            if all(lead <= -_MARGIN for lead in leads):
                yield Relation("farthest", (anchor,))
        for pair in combinations([anchor for anchor in anchors if self.gaps[anchor][target] <= 1.2], 2):
            if self._is_between(target, pair, 0.25, 0.35) and not any(
                self._is_between(rival, pair, -0.1, 1.0) for rival in rivals
            ):
                yield Relation("between", pair)

    def _is_between(self, index: int, pair: tuple[int, int], inset: float, offset: float) -> bool:
        """Within `offset` metres of the line that joins the pair, less the fraction `inset` at each end."""
        start, line = self.places[pair[0]], self.places[pair[1]] - self.places[pair[0]]
        relative = (self.places[index] - start) / line
        return inset <= relative.real <= 1 - inset and abs(relative.imag * line) <= offset
