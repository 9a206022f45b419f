"""Furniture as lists of rounded solids.

Every design stands on z = 0, is centred on x = y = 0 and has its back towards +y. Lengths are metres.
Nothing is much thinner than 6 cm, since thinner parts fall between the samples of a scan.
"""

from random import Random
from typing import Literal, NamedTuple

Paint = Literal["main", "trim", "any", "white", "glass", "hollow"]
"""The object's named colour, its second colour, a colour of the part's own, two fixed ones, or a cavity."""

THIN = 0.06
ROUND = 9.0


class Part(NamedTuple):
    """An upright box with rounded edges, which also makes cylinders, cones and balls."""

    width: float
    depth: float
    bottom: float
    top: float
    x: float = 0.0
    y: float = 0.0
    paint: Paint = "main"
    corner: float = 0.0
    """Radius of the upright edges; `ROUND` gives a cylinder."""
    rim: float = 0.0
    """Radius of the level edges; `ROUND` in both gives a ball."""
    taper: float = 0.0
    """How much narrower the top is than the bottom, as a fraction; negative narrows the bottom."""


def _legs(width: float, depth: float, top: float, paint: Paint) -> list[Part]:
    x, y = (width - THIN) / 2, (depth - THIN) / 2
    return [Part(THIN, THIN, 0, top, i * x, j * y, paint) for i in (-1, 1) for j in (-1, 1)]


def _pedestal(foot: float, top: float, paint: Paint) -> list[Part]:
    return [Part(foot, foot, 0, THIN, paint=paint, corner=ROUND), Part(0.07, 0.07, 0, top, paint=paint)]


def _sides(
    width: float, thickness: float, depth: float, bottom: float, top: float, rim: float = 0
) -> list[Part]:
    offset = (width - thickness) / 2
    return [Part(thickness, depth, bottom, top, side * offset, rim=rim, corner=rim) for side in (-1, 1)]


def _handles(depth: float, height: float, count: int) -> list[Part]:
    levels = [height * (row + 0.6) / count for row in range(count)]
    return [Part(0.16, THIN, z - 0.03, z + 0.03, 0, -depth / 2, "trim") for z in levels]


def _slots(length: float, count: int) -> list[float]:
    """The centres of `count` equal pieces of a length that is centred on 0."""
    return [length * ((slot + 0.5) / count - 0.5) for slot in range(count)]


def chair(rng: Random) -> list[Part]:
    width, depth = rng.uniform(0.44, 0.58), rng.uniform(0.44, 0.56)
    seat, height, padding = rng.uniform(0.43, 0.5), rng.uniform(0.8, 1.05), rng.uniform(0.07, 0.12)
    back = (depth - 0.07) / 2
    parts = [
        Part(width, depth, seat - padding, seat, corner=rng.uniform(0, 0.12), rim=0.02),
        Part(width, 0.07, seat - 0.05, height, 0, back, rim=0.03, taper=rng.uniform(0, 0.15)),
    ]
    if rng.random() < 0.35:
        parts += _sides(width + THIN, THIN, depth, seat - 0.05, seat + 0.2)
    if rng.random() < 0.3:
        return parts + _pedestal(0.4, seat - padding, "trim")
    return parts + _legs(width, depth, seat - padding, rng.choice(("main", "trim")))


def stool(rng: Random) -> list[Part]:
    width, height = rng.uniform(0.38, 0.48), rng.uniform(0.45, 0.72)
    seat = Part(
        width, width, height - rng.uniform(0.08, 0.14), height, corner=rng.choice((0.05, ROUND)), rim=0.03
    )
    if rng.random() < 0.4:
        return [seat, *_pedestal(0.8 * width, seat.bottom, "main")]
    return [seat, *_legs(0.8 * width, 0.8 * width, height - 0.04, "main")]


def table(rng: Random) -> list[Part]:
    height = rng.choice((rng.uniform(0.42, 0.5), rng.uniform(0.7, 0.78), rng.uniform(0.7, 0.78)))
    paint: Paint = rng.choice(("main", "trim"))
    if rng.random() < 0.35:
        width = rng.uniform(0.75, 1.05)
        return [
            Part(width, width, height - THIN, height, corner=ROUND),
            *_pedestal(0.4, height - THIN, paint),
        ]
    width, depth = rng.uniform(0.85, 1.4), rng.uniform(0.6, 0.85)
    top = Part(width, depth, height - THIN, height, corner=rng.uniform(0, 0.1))
    return [top, *_legs(width - 0.1, depth - 0.1, height - THIN, paint)]


def desk(rng: Random) -> list[Part]:
    width, depth, height = rng.uniform(1.05, 1.5), rng.uniform(0.55, 0.72), rng.uniform(0.72, 0.78)
    drawers = rng.choice((-1, 1)) * (width - 0.4) / 2
    parts = [
        Part(width, depth, height - THIN, height),
        Part(0.4, depth, rng.choice((0, 0.3)), height, drawers),
        *_sides(width, THIN, depth, 0, height),
        *(handle._replace(x=drawers, bottom=0.52, top=0.58) for handle in _handles(depth, height, 1)),
    ]
    if rng.random() < 0.5:
        parts.append(Part(width, THIN, 0.3, height, 0, (depth - THIN) / 2))
    return parts


def bed(rng: Random) -> list[Part]:
    width, length, height = rng.uniform(0.95, 1.6), rng.uniform(1.9, 2.1), rng.uniform(0.45, 0.6)
    pillows = 1 if width < 1.25 else 2
    return [
        Part(width - 0.08, length - 0.04, 0, 0.2, paint="trim"),
        Part(width, length, 0.15, height, corner=0.08, rim=0.07),
        Part(
            width, 0.08, 0, height + rng.uniform(0.2, 0.5), 0, length / 2 - 0.04, rng.choice(("main", "trim"))
        ),
        *(
            Part(0.52, 0.34, height - 0.04, height + 0.12, x, length / 2 - 0.32, "white", 0.1, 0.07)
            for x in _slots(width, pillows)
        ),
    ]


def couch(rng: Random) -> list[Part]:
    width, depth, height = rng.uniform(1.35, 2.0), rng.uniform(0.78, 0.95), rng.uniform(0.75, 0.92)
    arm, seats = rng.uniform(0.12, 0.22), 2 if width < 1.7 else 3
    inner = width - 2 * arm
    parts = [
        Part(width, depth - 0.05, 0, 0.3, 0, 0.025),
        Part(width, 0.22, 0, height, 0, depth / 2 - 0.11, corner=0.06, rim=0.08),
        *_sides(width, arm, depth, 0, rng.uniform(0.55, 0.68), rim=0.05),
        *(Part(inner / seats, depth, 0.25, 0.45, x, corner=0.06, rim=0.06) for x in _slots(inner, seats)),
    ]
    if rng.random() < 0.5:
        parts.append(Part(0.36, 0.16, 0.42, 0.72, rng.uniform(-0.3, 0.3), depth / 2 - 0.3, "any", 0.07, 0.07))
    return parts


def cabinet(rng: Random) -> list[Part]:
    width, depth, height = rng.uniform(0.6, 1.05), rng.uniform(0.4, 0.56), rng.uniform(0.85, 1.55)
    return [
        Part(width - 0.08, depth - 0.08, 0, 0.1, paint="trim"),
        Part(width, depth, rng.choice((0, 0.1)), height - 0.03),
        Part(width + 0.04, depth + 0.04, height - THIN, height),
        *_handles(depth, height, rng.randint(2, 4)),
    ]


def nightstand(rng: Random) -> list[Part]:
    width, depth, height = rng.uniform(0.42, 0.56), rng.uniform(0.38, 0.46), rng.uniform(0.48, 0.62)
    clearance = rng.choice((0, 0.18))
    parts = [Part(width, depth, clearance, height), *_legs(width, depth, 0.2, "main")]
    if not clearance and rng.random() < 0.6:
        parts.append(Part(width - 2 * THIN, depth, 0.08, height - 0.22, 0, -THIN, "hollow"))
    return parts + _handles(depth, 1.4 * height, 1)


def bookshelf(rng: Random) -> list[Part]:
    width, depth, height = rng.uniform(0.65, 1.05), rng.uniform(0.3, 0.38), rng.uniform(1.2, 1.8)
    shelves = round(height / 0.4)
    pitch, inner = (height - THIN) / shelves, width - 2 * THIN
    parts = [Part(width, depth, 0, height)]
    for shelf in range(shelves):
        level = THIN + shelf * pitch
        parts.append(Part(inner, depth, level, level + pitch - THIN, 0, -THIN, "hollow"))
        parts += [
            Part(inner / 3, depth - 0.1, level, level + rng.uniform(0.16, 0.26), x, 0, "any")
            for x in rng.sample(_slots(inner, 3), rng.randint(0, 2))
        ]
    return parts


def lamp(rng: Random) -> list[Part]:
    width, height = rng.uniform(0.38, 0.5), rng.uniform(1.25, 1.7)
    shade = rng.choice(
        (
            Part(
                width, width, height - rng.uniform(0.3, 0.4), height, corner=ROUND, taper=rng.uniform(0, 0.45)
            ),
            Part(width, width, height - width, height, corner=ROUND, rim=ROUND),
            Part(width - 0.06, width - 0.06, height - 0.4, height, corner=0.03),
        )
    )
    foot, pole = _pedestal(0.3, height - 0.2, "main")
    return [shade, pole, foot._replace(paint=rng.choice(("main", "trim")))]


def trash_can(rng: Random) -> list[Part]:
    width, height = rng.uniform(0.34, 0.46), rng.uniform(0.42, 0.68)
    corner, depth = rng.choice(((ROUND, width), (0.06, 0.85 * width)))
    body = Part(width, depth, 0, height, corner=corner, taper=-rng.uniform(0.05, 0.25))
    if rng.random() < 0.3:
        return [body, Part(width, depth, height - 0.05, height + 0.06, paint="trim", corner=corner, rim=0.05)]
    return [
        body,
        body._replace(width=width - 0.12, depth=depth - 0.12, bottom=0.2, top=1.2 * height, paint="hollow"),
    ]


def plant(rng: Random) -> list[Part]:
    pot, height, spread = rng.uniform(0.24, 0.32), rng.uniform(0.8, 1.35), rng.uniform(0.12, 0.2)
    parts = [
        Part(pot, pot, 0, pot, paint="trim", corner=ROUND, taper=-0.25),
        Part(0.07, 0.07, pot, height - 0.1),
        Part(0.3, 0.3, height - 0.3, height, corner=ROUND, rim=ROUND),
    ]
    for _ in range(rng.randint(6, 9)):
        size, z = rng.uniform(0.22, 0.34), rng.uniform(pot + 0.2, height - 0.15)
        x, y = rng.uniform(-spread, spread), rng.uniform(-spread, spread)
        parts.append(Part(size, size, z - size / 2.5, z + size / 2.5, x, y, corner=ROUND, rim=ROUND))
    return parts


def refrigerator(rng: Random) -> list[Part]:
    width, depth, height = rng.uniform(0.58, 0.85), rng.uniform(0.6, 0.72), rng.uniform(1.45, 1.85)
    seam, handle = height * rng.choice((0.35, 0.68)), rng.choice((-1, 1)) * (width / 2 - 0.1)
    return [
        Part(width, depth, 0, height, corner=rng.uniform(0.02, 0.08), rim=0.02),
        Part(width, 0.1, seam - 0.025, seam + 0.025, 0, -depth / 2, "hollow"),
        Part(THIN, 0.1, seam + 0.08, seam + 0.4, handle, -depth / 2, "trim"),
        Part(THIN, 0.1, seam - 0.4, seam - 0.08, handle, -depth / 2, "trim"),
    ]


def toilet(rng: Random) -> list[Part]:
    width, depth, seat = rng.uniform(0.38, 0.44), rng.uniform(0.66, 0.76), rng.uniform(0.4, 0.46)
    bowl = Part(width, depth - 0.14, 0, seat, 0, -0.07, corner=ROUND, rim=0.03, taper=-0.35)
    parts = [
        bowl,
        Part(width + 0.04, 0.2, 0.3, rng.uniform(0.72, 0.85), 0, depth / 2 - 0.1, corner=0.04, rim=0.02),
    ]
    if rng.random() < 0.6:
        parts.append(Part(width - 0.15, depth - 0.38, 0.25, 0.6, 0, -0.11, "hollow", ROUND, 0.08))
    return parts


def bathtub(rng: Random) -> list[Part]:
    length, depth, height = rng.uniform(1.45, 1.75), rng.uniform(0.7, 0.82), rng.uniform(0.5, 0.6)
    return [
        Part(length, depth, 0, height, corner=rng.choice((0.03, 0.3)), rim=0.02),
        Part(length - 0.16, depth - 0.16, 0.14, height + 0.2, paint="hollow", corner=0.26, rim=0.12),
        Part(0.16, THIN, height - 0.02, height + 0.1, rng.choice((-1, 1)) * (length / 2 - 0.09), 0, "trim"),
    ]


def sink(rng: Random) -> list[Part]:
    width, depth, height = rng.uniform(0.52, 0.72), rng.uniform(0.44, 0.52), rng.uniform(0.82, 0.9)
    return [
        Part(0.22, 0.2, 0, height - 0.1, 0, 0.08, corner=ROUND),
        Part(width, depth, height - 0.22, height, corner=rng.uniform(0.04, 0.18), rim=0.03, taper=-0.15),
        Part(width - 0.16, depth - 0.2, height - 0.13, height + 0.2, 0, -0.03, "hollow", 0.12, 0.08),
        Part(THIN, 0.1, height - 0.02, height + 0.14, 0, depth / 2 - 0.07, "trim"),
    ]


def door(rng: Random) -> list[Part]:
    width, height = rng.uniform(0.8, 0.95), rng.uniform(1.95, 2.05)
    return [
        Part(width, 0.05, 0, height, 0, 0.025),
        *_sides(width + 0.1, 0.08, 0.1, 0, height),
        Part(width + 0.1, 0.1, height - 0.04, height + 0.04),
        Part(0.14, 0.08, 0.97, 1.04, rng.choice((-1, 1)) * (width / 2 - 0.15), -0.01, "trim"),
    ]


def window(rng: Random) -> list[Part]:
    width, sill, top, panes = (
        rng.uniform(0.8, 1.3),
        rng.uniform(0.8, 1.0),
        rng.uniform(1.8, 2.0),
        rng.randint(1, 2),
    )
    return [
        Part(width, 0.04, sill, top, 0, 0.03, "glass"),
        *(Part(0.07, 0.1, sill, top, width * (bar / panes - 0.5)) for bar in range(panes + 1)),
        *(Part(width + 0.07, 0.1, z - 0.035, z + 0.035) for z in (sill, top)),
    ]
