"""Solids fused into one surface through a grid of signed distances, as a depth scanner's software does."""

import math
from typing import NamedTuple

import numba
import numpy as np

VOXEL = 0.05
_BAND = 2 * VOXEL


class Solid(NamedTuple):
    """A `Part` in the room's frame: its centre, half its size, and its turn about z."""

    x: float
    y: float
    z: float
    half_x: float
    half_y: float
    half_z: float
    yaw: float = 0.0
    corner: float = 0.0
    rim: float = 0.0
    taper: float = 0.0
    hollow: bool = False
    """Cut from the solids before it."""


class Surface(NamedTuple):
    xyz: np.ndarray
    """[V, 3] float32."""
    normals: np.ndarray
    """[V, 3] float32, unit length, outwards."""
    solids: np.ndarray
    """[V] int16: the nearest solid."""
    faces: np.ndarray
    """[F, 3] int32, anticlockwise from outside."""


def fuse(solids: list[Solid], low: np.ndarray, high: np.ndarray) -> Surface:
    """The surface of the solids' union between the corners `low` and `high` ([3] each)."""
    shape = np.ceil((high - low) / VOXEL).astype(int) + 1
    distance = np.full(shape, _BAND, np.float32)
    nearest = np.zeros(shape, np.int16)
    _sample_distances(np.array(solids, np.float64), low, distance, nearest)

    corners_inside = (distance < 0).view(np.uint8)
    corners_inside = corners_inside[1:] + corners_inside[:-1]
    corners_inside = corners_inside[:, 1:] + corners_inside[:, :-1]
    corners_inside = corners_inside[:, :, 1:] + corners_inside[:, :, :-1]
    crossed = np.flatnonzero((corners_inside & 7) != 0)
    cells = np.stack(np.unravel_index(crossed, corners_inside.shape), axis=1)

    position, normals, owners = _place_vertices(cells, distance, nearest)
    return Surface(
        position * VOXEL + low.astype(np.float32), normals, owners, _join_vertices(cells, distance)
    )


@numba.njit(cache=True)
def _rounded_corner(a: float, b: float, radius: float) -> float:
    """Signed distance to the quadrant a, b < 0 with its corner rounded."""
    a, b = a + radius, b + radius
    return (math.sqrt(a * a + b * b) if a > 0 and b > 0 else max(a, b)) - radius


@numba.njit(cache=True)
def _samples_near(centre: float, reach: float, count: int) -> tuple[int, int]:
    return max(0, int((centre - reach - _BAND) / VOXEL) + 1), min(
        count, int((centre + reach + _BAND) / VOXEL) + 1
    )


@numba.njit(cache=True)
def _sample_distances(solids: np.ndarray, low: np.ndarray, distance: np.ndarray, nearest: np.ndarray) -> None:
    for index in range(len(solids)):
        x, y, z, half_x, half_y, half_z, yaw, corner, rim, taper, hollow = solids[index]
        x, y, z = x - low[0], y - low[1], z - low[2]
        cos, sin = math.cos(yaw), math.sin(yaw)
        i0, i1 = _samples_near(x, abs(cos) * half_x + abs(sin) * half_y, distance.shape[0])
        j0, j1 = _samples_near(y, abs(sin) * half_x + abs(cos) * half_y, distance.shape[1])
        k0, k1 = _samples_near(z, half_z, distance.shape[2])
        rim = min(rim, half_x, half_y, half_z)
        for k in range(k0, k1):
            up = k * VOXEL - z
            rise = min(max(0.5 + up / (2 * half_z), 0.0), 1.0)
            shrink = 1 - taper * rise if taper > 0 else 1 + taper * (1 - rise)
            radius = min(corner, half_x, half_y) * shrink
            for i in range(i0, i1):
                for j in range(j0, j1):
                    dx, dy = i * VOXEL - x, j * VOXEL - y
                    across = abs(cos * dx + sin * dy) - half_x * shrink
                    along = abs(cos * dy - sin * dx) - half_y * shrink
                    value = _rounded_corner(_rounded_corner(across, along, radius), abs(up) - half_z, rim)
                    if hollow:
                        distance[i, j, k] = max(distance[i, j, k], -value)
                    elif value < distance[i, j, k]:
                        distance[i, j, k] = value
                        nearest[i, j, k] = index


@numba.njit(cache=True)
def _place_vertices(
    cells: np.ndarray, distance: np.ndarray, nearest: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Surface nets: a vertex in each crossed cell, at the mean of its edges' crossings, in grid units."""
    position = np.zeros((len(cells), 3), np.float32)
    normals = np.zeros((len(cells), 3), np.float32)
    owners = np.zeros(len(cells), np.int16)
    values = np.zeros(8, np.float32)
    for vertex in range(len(cells)):
        closest = np.inf
        for corner in range(8):
            i = cells[vertex, 0] + (corner & 1)
            j = cells[vertex, 1] + (corner >> 1 & 1)
            k = cells[vertex, 2] + (corner >> 2)
            values[corner] = distance[i, j, k]
            if 0 <= values[corner] < closest:
                closest = values[corner]
                owners[vertex] = nearest[i, j, k]
        crossings = 0
        for axis in range(3):
            for corner in range(8):
                if corner >> axis & 1:
                    continue
                start, end = values[corner], values[corner | 1 << axis]
                normals[vertex, axis] += end - start
                if (start < 0) != (end < 0):
                    crossings += 1
                    position[vertex, axis] += start / (start - end)
                    for other in range(3):
                        position[vertex, other] += corner >> other & 1
        length = math.sqrt(normals[vertex, 0] ** 2 + normals[vertex, 1] ** 2 + normals[vertex, 2] ** 2) + 1e-9
        for axis in range(3):
            position[vertex, axis] = cells[vertex, axis] + position[vertex, axis] / crossings
            normals[vertex, axis] /= length
    return position, normals, owners


@numba.njit(cache=True)
def _join_vertices(cells: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Two triangles for each crossed grid edge, between the four cells round it. `cells` is sorted."""
    vertex_in = np.empty(distance.shape, np.int32)
    faces = np.empty((6 * len(cells), 3), np.int32)
    count = 0
    for vertex in range(len(cells)):
        i, j, k = cells[vertex, 0], cells[vertex, 1], cells[vertex, 2]
        vertex_in[i, j, k] = vertex
        inside = distance[i, j, k] < 0
        for x, y, z in ((1, 0, 0), (0, 1, 0), (0, 0, 1)):
            # (z, x, y) and (y, z, x) are the next two axes in right-handed order.
            if inside == (distance[i + x, j + y, k + z] < 0) or min(i + x, j + y, k + z) == 0:
                continue
            first, second = vertex_in[i - z, j - x, k - y], vertex_in[i - y, j - z, k - x]
            opposite = vertex_in[i + x - 1, j + y - 1, k + z - 1]
            if not inside:
                first, second = second, first
            faces[count, 0], faces[count, 1], faces[count, 2] = vertex, first, opposite
            faces[count + 1, 0], faces[count + 1, 1], faces[count + 1, 2] = vertex, opposite, second
            count += 2
    return faces[:count]
