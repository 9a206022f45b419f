"""Measure and change how densely points cover surfaces. Points are in metres, near the origin."""

from typing import NamedTuple

import numpy as np

from mcln_sparse.scans.clouds import grid_cells, group_means
from mcln_sparse.scans.components import linked_groups
from mcln_sparse.scans.scan import Scan

_CELL = 0.2


class Density(NamedTuple):
    spacing: float
    """The distance between neighbours around the median point."""
    crowding: float
    """Points a square metre around the average point, so that a dense patch raises it sharply."""


def measure_density(xyz: np.ndarray) -> Density:
    counts = np.sort(np.bincount(grid_cells(xyz, _CELL)))
    median = counts[np.searchsorted(np.cumsum(counts), len(xyz) / 2)]
    return Density(float(_CELL / np.sqrt(median)), float(np.average(counts, weights=counts) / _CELL**2))


def even_groups(xyz: np.ndarray, spacing: float) -> np.ndarray:
    """[N]: groups, numbered from 0, whose means lie about `spacing` apart."""
    from scipy.spatial import KDTree

    cells = grid_cells(xyz, spacing)
    means = group_means(xyz, cells)
    # A surface that runs along the border of two layers of cells would come out twice as dense.
    twins = KDTree(means, balanced_tree=False).query_pairs(spacing / 2, output_type="ndarray")
    return linked_groups(len(means), twins)[cells]


def face_areas(xyz: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """[F]; 0 for a face with a corner that is not finite."""
    areas = []
    for block in np.array_split(faces, len(faces) // 200_000 + 1):
        a, b, c = xyz[block.T]
        with np.errstate(invalid="ignore", over="ignore"):
            areas.append(np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2)
    return np.nan_to_num(np.concatenate(areas), posinf=0)


def sample_surface(scan: Scan, areas: np.ndarray, count: int) -> tuple[Scan, np.ndarray]:
    """`count` points spread over the faces by their `areas`, and the vertex nearest to each on its face."""
    assert scan.faces is not None
    rng = np.random.default_rng(0)
    ends = np.cumsum(areas)
    chosen = np.searchsorted(ends, (np.arange(count) + rng.random(count)) / count * ends[-1], side="right")
    chosen = np.minimum(chosen, np.flatnonzero(areas)[-1])
    corners, weights = scan.faces[chosen], rng.dirichlet(np.ones(3), count)

    def blend(corner_values: np.ndarray) -> np.ndarray:
        return np.einsum("nc,ncd->nd", weights, corner_values)

    rgb = None
    if scan.texture is not None:
        rgb = scan.texture.look_up(chosen, blend(scan.texture.uv[chosen]))
    elif scan.rgb is not None:
        rgb = np.rint(blend(scan.rgb[corners])).astype(np.uint8)
    return Scan(blend(scan.xyz[corners]), rgb), corners[np.arange(count), weights.argmax(axis=1)]
