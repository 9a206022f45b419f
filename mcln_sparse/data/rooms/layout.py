"""Which objects a room holds, and where they stand."""

import math
from dataclasses import dataclass, replace
from random import Random

from mcln_sparse.data.rooms.catalogue import FURNITURE, KINDS, LANDMARKS, ROOM_TYPES
from mcln_sparse.data.rooms.shapes import Part

# Objects that are alone in their class, groups of identical objects, and objects that colour or size
# tells apart. The proportions follow those of the sentences, so every object is a target about equally often.
_MIXES = (
    (2, (2,), 3),
    (2, (3,), 3),
    (2, (3,), 4),
    (2, (2,), 4),
    (3, (3,), 4),
    (2, (2, 2), 4),
    (3, (2, 2), 4),
    (3, (3,), 5),
)
_SIDES = (3.5, 5.5)
_CLEARANCE = 0.14
_TRIES = 60


@dataclass(frozen=True)
class Item:
    """One object. Its parts are scaled, turned by `yaw` (radians) about z, then moved to `x`, `y`."""

    name: str
    colour: str
    parts: list[Part]
    finish: int
    """Seeds the exact shades, which identical objects share."""
    scale: float = 1.0
    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0

    def reach(self) -> tuple[float, float]:
        """Half its width and depth, before it is turned."""
        solid = [part for part in self.parts if part.paint != "hollow"]
        return (
            self.scale * max(abs(part.x) + part.width / 2 for part in solid),
            self.scale * max(abs(part.y) + part.depth / 2 for part in solid),
        )


@dataclass(frozen=True)
class Layout:
    """A room centred on the origin. An object's id is its place in `items`."""

    width: float
    depth: float
    items: list[Item]


def draw_layout(rng: Random) -> Layout:
    while True:
        items = _draw_furniture(rng) + [_draw_item(rng, name) for name in LANDMARKS]
        for _ in range(3):
            width, depth = rng.uniform(*_SIDES), rng.uniform(*_SIDES)
            if placed := _arrange(rng, items, width, depth):
                rng.shuffle(placed)
                return Layout(width, depth, placed)


def _draw_item(rng: Random, name: str, unlike: tuple[str, ...] = ()) -> Item:
    kind = KINDS[name]
    colour = rng.choice([colour for colour in kind.colours if colour not in unlike])
    return Item(name, colour, kind.design(rng), rng.getrandbits(32))


def _draw_furniture(rng: Random) -> list[Item]:
    room_type = rng.choice(list(ROOM_TYPES.values()))
    singles, identical_groups, distinct = rng.choice(_MIXES)
    names = rng.sample(room_type.repeatable, len(room_type.repeatable))
    items = []
    for count in identical_groups:
        items += [_draw_item(rng, names.pop())] * count
    for _ in range(distinct // 2):
        items += _draw_pair(rng, names.pop())
    if distinct % 2:
        name = rng.choice([item.name for item in items if _has_many_colours(item.name)])
        items.append(_draw_item(rng, name, unlike=tuple(item.colour for item in items if item.name == name)))
    return items + [_draw_item(rng, name) for name in [*room_type.single, *names][:singles]]


def _has_many_colours(name: str) -> bool:
    return len(set(FURNITURE[name].colours)) > 2


def _draw_pair(rng: Random, name: str) -> list[Item]:
    """Two objects of a class that differ in colour, or else in size alone."""
    first = _draw_item(rng, name)
    if _has_many_colours(name) and rng.random() < 0.75:
        return [first, _draw_item(rng, name, unlike=(first.colour,))]
    return [replace(first, scale=rng.uniform(0.78, 0.82)), replace(first, scale=rng.uniform(1.1, 1.16))]


def _arrange(rng: Random, items: list[Item], width: float, depth: float) -> list[Item] | None:
    """Place landmarks and large objects first, bounding rectangles apart. None if they do not fit."""
    placed = []
    taken: list[tuple[float, float, float, float]] = []
    for item in sorted(items, key=lambda item: (item.name not in LANDMARKS, -math.prod(item.reach()))):
        reach = item.reach()
        for _ in range(_TRIES):
            x, y, yaw = _draw_pose(rng, item.name, reach, width, depth)
            reach_x, reach_y = _turned(reach, yaw)
            if item.name == "door":
                reach_x, reach_y = _turned((reach[0], 0.6), yaw)
            if all(
                abs(x - other_x) > reach_x + other_reach_x + _CLEARANCE
                or abs(y - other_y) > reach_y + other_reach_y + _CLEARANCE
                for other_x, other_y, other_reach_x, other_reach_y in taken
            ):
                taken.append((x, y, reach_x, reach_y))
                placed.append(replace(item, x=x, y=y, yaw=yaw))
                break
        else:
            return None
    return placed


def _turned(reach: tuple[float, float], yaw: float) -> tuple[float, float]:
    cos, sin = abs(math.cos(yaw)), abs(math.sin(yaw))
    return cos * reach[0] + sin * reach[1], sin * reach[0] + cos * reach[1]


def _draw_pose(
    rng: Random, name: str, reach: tuple[float, float], width: float, depth: float
) -> tuple[float, float, float]:
    wall = rng.randrange(4)
    against_wall = rng.random() < KINDS[name].against_wall
    yaw = wall * math.pi / 2
    if name not in LANDMARKS:
        is_light = max(reach) < 0.4 and not against_wall
        yaw += rng.uniform(-0.8, 0.8) if is_light else rng.gauss(0, 0.03)
    reach_x, reach_y = _turned(reach, yaw)
    free_x, free_y = width / 2 - reach_x, depth / 2 - reach_y
    inset = 0.08 if against_wall else 0.35
    x, y = rng.uniform(inset - free_x, free_x - inset), rng.uniform(inset - free_y, free_y - inset)
    if against_wall:
        gap = 0 if name in LANDMARKS else rng.uniform(0.03, 0.14)
        x, y = ((x, free_y - gap), (gap - free_x, y), (x, gap - free_y), (free_x - gap, y))[wall]
    return x, y, yaw
