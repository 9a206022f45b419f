"""A layout as a hand-held scanner would record it: fused, noisy, unevenly lit and incomplete."""

import math
from random import Random
from typing import NamedTuple

import numpy as np

from mcln_sparse.data.rooms.catalogue import COLOURS, LANDMARKS
from mcln_sparse.data.rooms.layout import Item, Layout
from mcln_sparse.data.rooms.meshing import VOXEL, Solid, Surface, fuse

_HEIGHT = 2.2
_FLOORS = ((150, 115, 80), (105, 80, 60), (165, 160, 150), (110, 112, 118), (185, 165, 130), (120, 105, 100))
_WALLS = (
    (215, 210, 198),
    (200, 190, 165),
    (180, 192, 200),
    (190, 198, 180),
    (205, 185, 175),
    (175, 172, 168),
)
_TRIMS = ((45, 44, 46), (150, 150, 155), (110, 75, 48), (190, 160, 115), (215, 213, 208))
_GLASS = (170, 200, 222)
_HOLES = 14
_NOISE = 0.003
_DRIFT = 0.006

Colour = tuple[float, ...]


class Scan(NamedTuple):
    xyz: np.ndarray
    """[V, 3] float32, aligned frame."""
    rgb: np.ndarray
    """[V, 3] uint8."""
    instances: np.ndarray
    """[V] int32, into `labels`."""
    faces: np.ndarray
    """[F, 3] int32."""
    labels: tuple[str, ...]
    """The layout's items, then the floor and four walls."""


def scan_layout(layout: Layout, rng: np.random.Generator) -> Scan:
    shell = _shell(layout, rng)
    objects = [*map(_painted_solids, layout.items), *([piece] for piece in shell)]
    solids, colours = zip(*(piece for pieces in objects for piece in pieces), strict=True)
    object_of = np.repeat(np.arange(len(objects), dtype=np.int32), [len(pieces) for pieces in objects])

    half = np.array([layout.width / 2, layout.depth / 2, 0])
    low = -half - VOXEL * rng.uniform(1.1, 1.9, 3)
    surface = fuse(list(solids), low, half + np.array([VOXEL, VOXEL, _HEIGHT]))
    instances = object_of[surface.solids]
    seen = _seen(surface, instances, layout, rng)
    faces = surface.faces[seen[surface.faces[:, 0]] & seen[surface.faces[:, 1]] & seen[surface.faces[:, 2]]]

    kept = rng.permutation(np.flatnonzero(np.bincount(faces.ravel())))
    renumbered = np.zeros(len(seen), np.int32)
    renumbered[kept] = np.arange(len(kept))
    xyz = surface.xyz.take(kept, axis=0)
    paint = np.array(colours, np.float32).take(surface.solids[kept], axis=0)
    rgb = _lit(paint, xyz, surface.normals.take(kept, axis=0), rng)
    xyz += _DRIFT * _waves(xyz, 3, 1.5, rng) + _NOISE * rng.standard_normal(xyz.shape, np.float32)
    labels = (*(item.name for item in layout.items), "floor", *["wall"] * 4)
    return Scan(xyz, rgb, instances[kept], renumbered.take(faces), labels)


def _shade(colour: Colour, rng: Random) -> Colour:
    brightness = rng.uniform(0.9, 1.08)
    return tuple(channel * brightness + rng.uniform(-5, 5) for channel in colour)


def _painted_solids(item: Item) -> list[tuple[Solid, Colour]]:
    rng = Random(item.finish)
    paints = {
        "main": _shade(COLOURS[item.colour], rng),
        "trim": _shade(rng.choice(_TRIMS), rng),
        "white": COLOURS["white"],
        "glass": _GLASS,
    }
    scale = item.scale
    cos, sin = scale * math.cos(item.yaw), scale * math.sin(item.yaw)
    pieces = []
    for part in item.parts:
        solid = Solid(
            x=item.x + cos * part.x - sin * part.y,
            y=item.y + sin * part.x + cos * part.y,
            z=scale * (part.bottom + part.top) / 2,
            # Parts of a scaled-down object stay thick enough to be sampled.
            half_x=max(scale * part.width, min(part.width, 1.3 * VOXEL)) / 2,
            half_y=max(scale * part.depth, min(part.depth, 1.3 * VOXEL)) / 2,
            half_z=max(scale * (part.top - part.bottom), 1.1 * VOXEL) / 2,
            yaw=item.yaw,
            corner=scale * part.corner,
            rim=scale * part.rim,
            taper=part.taper,
            hollow=part.paint == "hollow",
        )
        pieces.append((solid, paints.get(part.paint) or _shade(rng.choice(list(COLOURS.values())), rng)))
    return pieces


def _shell(layout: Layout, rng: np.random.Generator) -> list[tuple[Solid, Colour]]:
    """The floor and the walls, as blocks that reach well past the scanned volume."""
    floor, wall = (tuple(rng.choice(colours) + rng.uniform(-8, 8, 3)) for colours in (_FLOORS, _WALLS))
    return [
        (Solid(0, 0, -1, 9, 9, 1), floor),
        *((Solid(side * (layout.width / 2 + 1), 0, 0, 1, 9, 9), wall) for side in (-1, 1)),
        *((Solid(0, side * (layout.depth / 2 + 1), 0, 9, 1, 9), wall) for side in (-1, 1)),
    ]


def _waves(xyz: np.ndarray, count: int, wavelength: float, rng: np.random.Generator) -> np.ndarray:
    """[V, count] float32: smooth random fields between -1 and 1."""
    directions = rng.standard_normal((3, count), np.float32)
    directions *= 2 * math.pi / wavelength / np.linalg.norm(directions, axis=0)
    return np.sin(xyz @ directions + 2 * math.pi * rng.random(count, np.float32))


def _seen(surface: Surface, instances: np.ndarray, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """[V] bool: all but undersides, backs close to a wall, the upper walls and some holes."""
    x, y, z = np.ascontiguousarray(surface.xyz.T)
    normal_x, normal_y, normal_z = surface.normals.T
    seen = (normal_z > -0.8) | (z > 1.5)
    seen &= (normal_x * np.sign(x) < 0.8) | (np.abs(x) < layout.width / 2 - 0.2)
    seen &= (normal_y * np.sign(y) < 0.8) | (np.abs(y) < layout.depth / 2 - 0.2)

    swept = rng.uniform(0.8, 1.2) + _waves(surface.xyz, 3, 4.0, rng) @ np.array([0.3, 0.2, 0.1], np.float32)
    for item in layout.items:
        if item.name in LANDMARKS:
            swept = np.maximum(swept, _HEIGHT - np.square((x - item.x) ** 2 + (y - item.y) ** 2))
    is_wall = instances > len(layout.items)
    seen &= ~is_wall | (z < swept)

    for centre in rng.choice(np.flatnonzero(seen), _HOLES):
        radius = rng.uniform(0.06, 0.13) if instances[centre] < len(layout.items) else rng.uniform(0.1, 0.35)
        in_hole = (x - x[centre]) ** 2 + (y - y[centre]) ** 2 + (z - z[centre]) ** 2 < radius**2
        seen &= ~(in_hole & (instances == instances[centre]))
    return seen


def _lit(paint: np.ndarray, xyz: np.ndarray, normals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[V, 3] uint8: `paint` under a light from above, with blotches and sensor noise."""
    light = np.array([*rng.uniform(-0.06, 0.06, 2), 0.09], np.float32)
    blotches = _waves(xyz, 2, 3.0, rng) + 0.6 * _waves(xyz, 2, 0.4, rng)
    brightness = 0.92 + normals @ light + 0.03 * (blotches[:, 0] + blotches[:, 1])
    noise = rng.integers(-6, 7, paint.shape, np.int8)
    return np.clip(paint * brightness[:, None] + noise, 0, 255).astype(np.uint8)
