"""Which way a room stands. Nothing here depends on the scan's unit."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mcln_sparse.errors import UserError
from mcln_sparse.scans.clouds import grid_cells, group_means, neighbourhoods, robust_bounds
from mcln_sparse.scans.components import linked_groups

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
_SAME_WALL = np.radians(6)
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
    points = points / cell
    around = neighbourhoods(points, 16)
    return Sketch(points, around.normals * (around.roughness < 0.03)[:, None], cell)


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
    flat = normals.compress(_is_flat(normals), axis=0)
    if not len(flat):
        return np.eye(3)
    trials = flat[:: len(flat) // 200 + 1]
    first = _refine_direction(flat, trials[_most_parallel(flat, trials, _PARALLEL)])
    second = _wall_normal(flat, first)
    return np.array([first, second, np.cross(first, second)])


def _is_flat(normals: np.ndarray) -> np.ndarray:
    return np.einsum("nd,nd->n", normals, normals) > 0


@njit(cache=True, nogil=True)
def _most_parallel(directions: np.ndarray, trials: np.ndarray, least_cosine: float) -> int:
    """Which of the unit `trials` [T, 3] has the most of the unit `directions` [n, 3] along it, either way."""
    x, y, z = directions[:, 0].copy(), directions[:, 1].copy(), directions[:, 2].copy()
    votes = np.empty(len(trials), np.int64)
    for trial in range(len(trials)):
        a, b, c = trials[trial]
        count = 0
        for i in range(len(x)):
            count += abs(a * x[i] + b * y[i] + c * z[i]) > least_cosine
        votes[trial] = count
    return int(np.argmax(votes))


def _refine_direction(normals: np.ndarray, direction: np.ndarray) -> np.ndarray:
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
    walls = normals.compress(_is_flat(normals) & (np.abs(normals @ vertical) < 0.2), axis=0)
    # Twice the angle puts all four walls on one line, and four times the angle in one direction.
    doubled = np.square(walls @ x + 1j * (walls @ y))
    doubled /= np.abs(doubled)
    trials = np.exp(1j * np.pi * np.arange(45) / 45)
    lines = [np.column_stack([each.real, each.imag, np.zeros(len(each))]) for each in (doubled, trials)]
    mode = trials[_most_parallel(lines[0], lines[1], np.cos(2 * _SAME_WALL))] ** 2
    turns = np.square(doubled)
    for _ in range(3):
        mode = np.exp(1j * np.angle(turns[(turns * mode.conjugate()).real > np.cos(4 * _SAME_WALL)].sum()))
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
    for axis in range(3):
        columns = grid_cells(np.delete(heights[:3], axis, axis=0).T, 4)
        for side in (axis, axis + 3):
            on_floor = is_level[side] & (np.abs(heights[side]) < 2)
            covered[side] = np.count_nonzero(np.bincount(columns[on_floor])) / (columns.max() + 1)

    is_furniture = (heights[covered > 0.15] > 1.5).all(axis=0)
    scores = np.sqrt((covered + 0.01) * room_heights.min() / room_heights)
    if is_furniture.sum() < 0.02 * len(is_furniture):
        return scores
    furniture = KDTree(sketch.points[is_furniture], balanced_tree=False, compact_nodes=False)
    pieces = linked_groups(furniture.n, furniture.query_pairs(1.8, output_type="ndarray"))
    sizes, is_flat = np.bincount(pieces), _is_flat(sketch.normals)[is_furniture]
    for side, height in enumerate(heights.compress(is_furniture, axis=1)):
        standing = sizes[np.unique(pieces[height < 4])].sum() / len(pieces)
        # Walls inside the outline are as high as they are low, so tops and rounded things count for more.
        is_wall = is_flat & ~is_level[side][is_furniture]
        lowness = 1 - np.average(
            np.clip(height / room_heights[side], 0, 1), weights=np.where(is_wall, 0.2, 1)
        )
        scores[side] *= (standing + 0.1) * (lowness + 0.01) ** 2
    return scores
