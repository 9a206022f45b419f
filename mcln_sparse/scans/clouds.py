"""Geometry of unordered points, in any unit."""

from typing import NamedTuple

import numpy as np
from numba import njit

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


def distinct_rows(points: np.ndarray) -> np.ndarray:
    """[n], ascending: where each distinct one of the finite points [N, d] first occurs."""
    # Adding zero turns -0 into 0, so that equal points have equal bits.
    return _first_rows(np.add(points, 0.0, dtype=np.float64, order="C").view(np.uint64))


@njit(cache=True, nogil=True)
def _first_rows(bits: np.ndarray) -> np.ndarray:
    """By a hash table, since NumPy sorts whole rows very slowly."""
    width = int(np.log2(len(bits) + 1)) + 2
    table = np.full(1 << width, -1, np.int32)
    is_first = np.zeros(len(bits), np.bool_)
    for row in range(len(bits)):
        key = np.uint64(0)
        for column in range(bits.shape[1]):
            key ^= bits[row, column]
            key = (key ^ key >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
        slot = np.int64(key >> np.uint64(64 - width))
        while table[slot] >= 0:
            is_copy = True
            for column in range(bits.shape[1]):
                is_copy &= bits[table[slot], column] == bits[row, column]
            if is_copy:
                break
            slot = (slot + 1) % len(table)
        if table[slot] < 0:
            table[slot], is_first[row] = row, True
    return np.flatnonzero(is_first)


def robust_bounds(points: np.ndarray, ignored: float = 0.005) -> np.ndarray:
    """[2, d]: lower and upper bounds of finite points [N, d], but for a share of them on each side."""
    return quantiles(points, ignored, 1 - ignored)


def quantiles(points: np.ndarray, *shares: float) -> np.ndarray:
    """[shares, d] float64: `np.quantile` of finite points [N, d], or [shares] of values [N].

    NumPy's own selects several ranks at once, which is much slower than its SIMD code for one rank.
    """
    columns = np.array(points.T, np.float64, order="C")
    found = []
    for share in shares:
        position = share * (len(points) - 1)
        rank = int(position)
        columns.partition(rank)
        lower = columns[..., rank]
        upper = columns[..., min(rank + 1, len(points) - 1) :].min(axis=-1)
        found.append(lower + (position - rank) * (upper - lower))
    return np.array(found)
