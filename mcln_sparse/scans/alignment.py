"""From a file's own frame and unit to the aligned frame that a model was trained in, and back."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.scans.clouds import grid_cells, quantiles, robust_bounds, some_of
from mcln_sparse.scans.density import measure_density
from mcln_sparse.scans.orientation import UP_AXES, floor_level, sketch_room, upright_rotation
from mcln_sparse.structures import Scene

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}
"""In metres."""

_ROOM_HEIGHTS = {"m": (0.4, 6.0), "cm": (1.4, 5.0), "mm": (0.9, 5.0)}
"""Metres. Centimetres get a narrow range, since a room in inches would pass for one 1 m high."""
_ORIGIN_STEPS = np.array([0.1, 0.1, 0.02])
"""Metres. A round origin exactly undoes a round shift along the walls, as survey software applies."""
_ALIGNED_YAW = np.cos(np.radians(5))
_ALIGNED_TILT = np.cos(np.radians(2.5))


@dataclass(frozen=True, kw_only=True)
class SceneStatistics:
    """The scenes that a model was trained on. Lengths are metres."""

    centre_offset: float
    """How far from the origin, along x or y, the middle of a scene lies; for 99% of them."""
    floor_offset: float
    """The same, for the floor and z = 0."""
    largest_side: float
    largest_area: float
    """Square metres of floor plan."""
    spacing: float
    """The typical distance between neighbouring vertices."""
    least_density: float
    """Of any scene, in vertices a square metre: see `measure_density`."""
    most_density: float


SCANNET_STATISTICS = SceneStatistics(
    centre_offset=1.0,
    floor_offset=0.3,
    largest_side=18.0,
    largest_area=150.0,
    spacing=0.022,
    least_density=1000.0,
    most_density=8000.0,
)
"""Nominal values, not measured ones, for checkpoints that record none."""


def measure_scenes(scenes: Iterable[Scene]) -> SceneStatistics:
    rows = []
    for scene in scenes:
        low, high = robust_bounds(some_of(scene.xyz, 20_000))
        offset, side = np.abs(low + high)[:2].max() / 2, (high - low)[:2].max()
        rows.append((offset, abs(low[2]), side, floor_area(scene.xyz), *measure_density(scene.xyz)))
    offsets, floors, sides, areas, spacings, densities = np.array(rows, np.float64).T
    return SceneStatistics(
        centre_offset=float(np.quantile(offsets, 0.99)),
        floor_offset=float(np.quantile(floors, 0.99)),
        largest_side=float(sides.max()),
        largest_area=float(areas.max()),
        spacing=float(np.median(spacings)),
        least_density=float(densities.min()),
        most_density=float(densities.max()),
    )


def floor_area(xyz: np.ndarray) -> float:
    """Square metres of floor plan that hold points; `xyz` is in the aligned frame."""
    return float(grid_cells(xyz[:, :2], 0.25).max() + 1) * 0.25**2


@dataclass(frozen=True)
class Alignment:
    """Where the aligned frame lies in a file's coordinates. All arithmetic is float64."""

    origin: np.ndarray
    """[3], in the file's frame and unit."""
    rotation: np.ndarray
    """[3, 3]: each row is an aligned axis, in the file's frame."""
    scale: float
    """Metres in one of the file's units."""

    @property
    def is_identity(self) -> bool:
        return self.scale == 1 and not self.origin.any() and bool((self.rotation == np.eye(3)).all())

    def to_aligned(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ (self.scale * self.rotation.T)

    def to_file(self, points: np.ndarray) -> np.ndarray:
        return points @ (self.rotation / self.scale) + self.origin

    def size_to_file(self, size: np.ndarray) -> np.ndarray:
        """A box's sides [3] in the file's unit, each listed under the file axis that it runs closest to."""
        from scipy.optimize import linear_sum_assignment

        sides = linear_sum_assignment(np.abs(self.rotation.T), maximize=True)[1]
        return size[sides].astype(np.float64) / self.scale


def find_alignment(
    xyz: np.ndarray, statistics: SceneStatistics, up: str | None = None, unit: str | None = None
) -> Alignment:
    """For finite points [N, 3] without strays. What is not given is worked out, or asked for if unclear.

    A scan that already lies as the training scenes do stays exactly where it is.
    """
    if up is not None and up not in UP_AXES:
        raise UserError(f"--up is one of {', '.join(UP_AXES)}, not {up!r}.")
    if unit is not None and unit not in UNITS:
        raise UserError(f"--unit is one of {', '.join(UNITS)}, not {unit!r}.")
    xyz = some_of(xyz, 300_000)
    middle = quantiles(xyz, 0.5)[0]
    sketch = sketch_room(xyz - middle)
    in_place = _lies_in_place(xyz, statistics)
    rotation = upright_rotation(sketch, up, favour_z=3 if in_place else 1.25)

    points = sketch.points @ rotation.T
    low, high = robust_bounds(points)
    low[2] = floor_level(points[:, 2], np.abs(sketch.normals @ rotation[2]) > 0.9)
    scale = UNITS[unit or _guess_unit((high[2] - low[2]) * sketch.cell)]
    if in_place and scale == 1 and rotation[0, 0] > _ALIGNED_YAW and rotation[2, 2] > _ALIGNED_TILT:
        return Alignment(np.zeros(3), np.eye(3), 1.0)
    floor_centre = rotation @ middle + sketch.cell * np.append((low + high)[:2] / 2, low[2])
    step = _ORIGIN_STEPS / scale
    return Alignment(np.rint(floor_centre / step) * step @ rotation, rotation, scale)


def _lies_in_place(xyz: np.ndarray, statistics: SceneStatistics) -> bool:
    """With a margin of half the shift that training applies at random."""
    low, high = robust_bounds(xyz)
    centred = np.abs(low + high)[:2].max() / 2 < statistics.centre_offset + 0.25
    return bool(centred and abs(low[2]) < statistics.floor_offset + 0.25)


def _guess_unit(height: float) -> str:
    for unit, (lowest, highest) in _ROOM_HEIGHTS.items():
        if lowest <= height * UNITS[unit] <= highest:
            return unit
    raise UserError(
        f"The scan is {height:.4g} units high, which is not a room's height in m, cm or mm. "
        f"Name its unit with --unit ({', '.join(UNITS)}); if it is a whole building, crop it to one room."
    )
