"""Which way a room stands. Nothing here depends on the scan's unit."""

from typing import NamedTuple

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.scans.clouds import grid_cells, group_means, linked_groups, neighbourhoods, robust_bounds

UP_AXES = {
    "x": (1, 0, 0),
    "y": (0, 1, 0),
    "z": (0, 0, 1),
    "-x": (-1, 0, 0),
    "-y": (0, -1, 0),
    "-z": (0, 0, -1),
}

_CELLS_ACROSS = 130
_PARALLEL = np.cos(np.radians(10))
_NOISE = np.cos(np.radians(0.5))
_MOST_TILT = np.cos(np.radians(30))
"""A named up axis is levelled by the floor only within this angle."""


class Sketch(NamedTuple):
    """A room as some ten thousand evenly spread points."""

    points: np.ndarray
    """[n, 3], in cells."""
    normals: np.ndarray
    """[n, 3], zero where the surface is not flat."""
    cell: float
    """In the scan's unit."""


def sketch_room(xyz: np.ndarray) -> Sketch:
    points = xyz
    for _ in range(2):  # the second size is not biased towards where the scanner stood
        cell = float(np.linalg.norm(np.ptp(robust_bounds(points), axis=0))) / _CELLS_ACROSS
        points = group_means(xyz, grid_cells(xyz, cell))
    around = neighbourhoods(points / cell, 16)
    return Sketch(points / cell, around.normals * (around.roughness < 0.03)[:, None], cell)


def upright_rotation(sketch: Sketch, up: str | None, favour_z: float = 1.25) -> np.ndarray:
    """[3, 3], with rows x, y and z: the least turn that puts the floor below and the walls along the axes.

    Without `up`, z stays up unless another direction scores `favour_z` times as well.
    """
    axes = _room_axes(sketch.normals)
    directions = np.concatenate([axes, -axes])
    if up is None:
        vertical = _likeliest_up(sketch, directions, favour_z)
    else:
        named = np.array(UP_AXES[up], float)
        vertical = directions[np.argmax(directions @ named)]
        vertical = vertical if vertical @ named > _MOST_TILT else named
    vertical = _snapped(vertical)
    x = _wall_normal(sketch.normals, vertical)
    if _snapped(x) @ vertical == 0:
        x = _snapped(x)
    return np.array([x, np.cross(vertical, x), vertical])


def floor_level(heights: np.ndarray, is_level: np.ndarray) -> float:
    """The height, in cells, of the largest level surface near the bottom; or else of the bottom."""
    low, high = robust_bounds(heights)
    candidates = np.sort(heights[is_level & (heights < low + 0.15 * (high - low) + 1)])
    if len(candidates) < 0.005 * len(heights):
        return float(low)
    starts, ends = np.searchsorted(candidates, [candidates - 1, candidates + 1])
    best = np.argmax(ends - starts)
    return float(np.median(candidates[starts[best] : ends[best] + 1]))


def nearest_axis(direction: np.ndarray) -> str:
    return max(UP_AXES, key=lambda axis: direction @ UP_AXES[axis])


def _snapped(direction: np.ndarray) -> np.ndarray:
    """The file's own axis, if `direction` differs from it by no more than noise."""
    return np.rint(direction) if np.abs(direction).max() > _NOISE else direction


def _room_axes(normals: np.ndarray) -> np.ndarray:
    """[3, 3]: the commonest normal, the commonest at right angles to it, and the third."""
    flat = normals[normals.any(axis=1)]
    if not len(flat):
        return np.eye(3)
    trials = flat[:: len(flat) // 200 + 1]
    first = _settle(flat, trials[np.argmax((np.abs(flat @ trials.T) > _PARALLEL).sum(axis=0))])
    second = _wall_normal(flat, first)
    return np.array([first, second, np.cross(first, second)])


def _settle(normals: np.ndarray, direction: np.ndarray) -> np.ndarray:
    for _ in range(3):
        agreement = normals @ direction
        direction = (np.sign(agreement) * (np.abs(agreement) > _PARALLEL)) @ normals
        direction /= np.linalg.norm(direction)
    return direction


def _wall_normal(normals: np.ndarray, vertical: np.ndarray) -> np.ndarray:
    """The commonest normal at right angles to `vertical`, up to quarter turns: the one nearest to file x."""
    x = np.eye(3)[0 if abs(vertical[0]) < 0.8 else 1]
    x = x - (x @ vertical) * vertical
    x /= np.linalg.norm(x)
    y = np.cross(vertical, x)
    walls = normals[normals.any(axis=1) & (np.abs(normals @ vertical) < 0.2)]
    # Four times the angle is the same for all four walls.
    turns = np.exp(4j * np.arctan2(walls @ y, walls @ x))
    trials = np.exp(2j * np.pi * np.arange(45) / 45)
    near = np.cos(4 * np.radians(6))
    mode = trials[np.argmax(((turns[:, None] / trials).real > near).sum(axis=0))]
    for _ in range(3):
        mode = np.exp(1j * np.angle(turns[(turns / mode).real > near].sum()))
    angle = np.angle(mode) / 4
    return np.cos(angle) * x + np.sin(angle) * y


def _likeliest_up(sketch: Sketch, directions: np.ndarray, favour_z: float) -> np.ndarray:
    scores = _floor_scores(sketch, directions)
    best, second = np.argsort(-scores)[:2]
    z = np.argmax(directions[:, 2])
    z_score = scores[z] if directions[z, 2] > _MOST_TILT else 0
    if favour_z * z_score >= scores[best]:
        return directions[z]
    if scores[best] < max(2.5 * z_score, 1.5 * scores[second]):
        name = nearest_axis(directions[best])
        raise UserError(
            f"The scan may be lying on its side or upside down: {name} looks more like up than z does. "
            f"Say which axis is up, with --up={name} or --up=z."
        )
    return directions[best]


def _floor_scores(sketch: Sketch, directions: np.ndarray) -> np.ndarray:
    """[6]: how much the side of the room below each direction looks like its floor.

    A floor covers the room's outline, furniture stands on it and stays low, and rooms are wider than high.
    """
    from scipy.spatial import KDTree

    heights = directions @ sketch.points.T
    is_level = np.abs(directions @ sketch.normals.T) > 0.9
    heights -= np.array([floor_level(*side) for side in zip(heights, is_level, strict=True)])[:, None]
    room_heights = np.maximum(robust_bounds(heights.T)[1], 1)
    covered = np.zeros(6)
    for side in range(6):
        columns = grid_cells(np.delete(heights[:3], side % 3, axis=0).T, 4)
        on_floor = is_level[side] & (np.abs(heights[side]) < 2)
        covered[side] = len(np.unique(columns[on_floor])) / (columns.max() + 1)

    is_furniture = (heights[covered > 0.15] > 1.5).all(axis=0)
    scores = np.sqrt((covered + 0.01) * room_heights.min() / room_heights)
    if is_furniture.sum() < 0.02 * len(is_furniture):
        return scores
    furniture = sketch.points[is_furniture]
    pieces = linked_groups(len(furniture), KDTree(furniture).query_pairs(1.8, output_type="ndarray"))
    for side, height in enumerate(heights[:, is_furniture]):
        standing = np.isin(pieces, pieces[height < 4]).mean()
        # Walls inside the outline are as high as they are low, so tops and rounded things count for more.
        is_wall = sketch.normals[is_furniture].any(axis=1) & ~is_level[side, is_furniture]
        lowness = 1 - np.average(
            np.clip(height / room_heights[side], 0, 1), weights=np.where(is_wall, 0.2, 1)
        )
        scores[side] *= (standing + 0.1) * (lowness + 0.01) ** 2
    return scores
