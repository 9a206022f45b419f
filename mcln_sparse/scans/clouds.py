"""Geometry of unordered points, in any unit."""

from typing import NamedTuple

import numpy as np

from mcln_sparse.scans.neighbours import nearest_neighbours
from mcln_sparse.scans.planes import fit_planes


class Neighbourhoods(NamedTuple):
    neighbours: np.ndarray
    """[N, k] indices, nearest first, each point itself included."""
    normals: np.ndarray
    """[N, 3] unit vectors of either sign."""
    roughness: np.ndarray
    """[N]: the share of the neighbours' variance along the normal, 0 on a plane and at most 1/3."""


def neighbourhoods(xyz: np.ndarray, k: int) -> Neighbourhoods:
    """Of finite points [N, 3]."""
    neighbours = nearest_neighbours(xyz, k)
    return Neighbourhoods(neighbours, *fit_planes(np.ascontiguousarray(xyz, np.float64), neighbours))


def grid_cells(points: np.ndarray, size: float) -> np.ndarray:
    """[N]: which cube of side `size` holds each of the points [N, d]. Occupied cubes are numbered from 0."""
    keys = np.zeros(len(points), np.int64)
    for values in points.T:
        steps = np.rint(values / size).astype(np.int64)  # rounding keeps a floor at 0 in one layer
        steps -= steps.min(initial=0)
        keys *= steps.max(initial=0) + 1
        keys += steps
    if keys.max(initial=0) > 16 * len(keys):
        return np.unique(keys, return_inverse=True)[1]
    occupied = np.zeros(keys.max(initial=0) + 1, bool)
    occupied[keys] = True
    return np.cumsum(occupied, dtype=np.int32)[keys] - 1


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[G, d] float64 means of values [N, d] over `groups` [N], which are numbered from 0 without gaps."""
    sums = np.stack([np.bincount(groups, column) for column in values.T], axis=1)
    return sums / np.bincount(groups)[:, None]


def some_of(points: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rows, the same on every call. A stride would beat against a scanner's lines."""
    if len(points) <= count:
        return points
    return points[np.sort(np.random.default_rng(0).integers(len(points), size=count))]


def robust_bounds(points: np.ndarray, ignored: float = 0.005) -> np.ndarray:
    """[2, d]: lower and upper bounds, but for a share of the points on each side."""
    return np.quantile(points, [ignored, 1 - ignored], axis=0)


def linked_groups(count: int, pairs: np.ndarray) -> np.ndarray:
    """[count]: the connected components, numbered from 0, of the graph with edges `pairs` [E, 2]."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), shape=(count, count))
    return connected_components(graph, directed=False)[1]
