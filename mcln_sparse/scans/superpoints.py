"""Superpoints: the over-segmentation of ScanNet's Segmentator, a Felzenszwalb merge on normals.

Arithmetic is float32 as in that tool, since nearly flat surfaces are cut where rounding says.
"""

import numpy as np
from numba import njit

from mcln_sparse.scans.components import checked_indices, find_root, join_roots, number_components

THRESHOLD = 0.01
MIN_VERTICES = 20


def mesh_superpoints(xyz: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """[V] int32, numbered from 0, for vertices [V, 3] and triangles [F, 3]."""
    xyz = np.ascontiguousarray(xyz, dtype=np.float32)
    faces = checked_indices(faces, len(xyz)).reshape(-1, 3)
    edges = np.take(faces, [0, 1, 0, 2, 2, 1], axis=1).reshape(-1, 2)
    return merge_graph(len(xyz), edges, edge_weights(xyz, _vertex_normals(xyz, faces), edges))


def merge_graph(
    vertex_count: int,
    edges: np.ndarray,
    weights: np.ndarray,
    threshold: float = THRESHOLD,
    min_vertices: int = MIN_VERTICES,
) -> np.ndarray:
    """Cut a graph with `edges` [E, 2] and `weights` [E] into components: [V] int32, numbered from 0.

    From the lightest edge up, two components merge if the edge weighs no more than the last edge of
    either plus `threshold` over its size. Then those below `min_vertices` join a neighbour.
    """
    edges = checked_indices(edges, vertex_count)
    weights = np.ascontiguousarray(weights, dtype=np.float32)
    order = _ascending(weights)
    return _merge(
        vertex_count, np.take(edges, order, axis=0), weights[order], np.float32(threshold), min_vertices
    )


@njit(cache=True, nogil=True)
def edge_weights(xyz: np.ndarray, normals: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """[E] float32: one minus the dot product of an edge's normals, squared where the surface is convex."""
    weights = np.empty(len(edges), np.float32)
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        agreement = outwards = np.float32(0)
        for axis in range(3):
            agreement += normals[a, axis] * normals[b, axis]
            outwards += normals[b, axis] * (xyz[b, axis] - xyz[a, axis])
        weight = np.float32(1) - agreement
        weights[edge] = weight * weight if outwards > 0 else weight
    return weights


def _ascending(weights: np.ndarray) -> np.ndarray:
    """A stable argsort of float32, as a much faster plain sort of (weight, index) packed into integers."""
    bits = weights.view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)  # negative floats count backwards
    keys <<= 32
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


@njit(cache=True, nogil=True)
def _vertex_normals(xyz: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """[V, 3]: the running mean of the unit normals of each vertex's faces, not renormalised."""
    normals = np.zeros((len(xyz), 3), np.float32)
    counts = np.zeros(len(xyz), np.int32)
    for face in range(len(faces)):
        i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
        ux, uy, uz = xyz[j, 0] - xyz[i, 0], xyz[j, 1] - xyz[i, 1], xyz[j, 2] - xyz[i, 2]
        vx, vy, vz = xyz[k, 0] - xyz[i, 0], xyz[k, 1] - xyz[i, 1], xyz[k, 2] - xyz[i, 2]
        x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        length = np.sqrt(x * x + y * y + z * z)
        if not 0 < length < np.inf:  # a face without area has no normal
            continue
        normal = (x / length, y / length, z / length)
        for vertex in (i, j, k):
            counts[vertex] += 1
            share = np.float32(1) / np.float32(counts[vertex])
            for axis in range(3):
                normals[vertex, axis] = share * normal[axis] + (np.float32(1) - share) * normals[vertex, axis]
    return normals


@njit(cache=True, nogil=True)
def _merge(
    vertex_count: int, edges: np.ndarray, weights: np.ndarray, threshold: np.float32, min_vertices: int
) -> np.ndarray:
    """Overwrites `edges`."""
    parent = np.arange(vertex_count, dtype=np.int32)
    size = np.ones(vertex_count, np.int32)
    limit = np.full(vertex_count, threshold, np.float32)
    refused = 0
    for edge in range(len(edges)):
        a, b = find_root(parent, edges[edge, 0]), find_root(parent, edges[edge, 1])
        if a == b:
            continue
        if weights[edge] <= min(limit[a], limit[b]):
            joined = join_roots(parent, size, a, b)
            limit[joined] = weights[edge] + threshold / np.float32(size[joined])
        else:
            edges[refused, 0], edges[refused, 1] = a, b
            refused += 1
    for edge in range(refused):
        a, b = find_root(parent, edges[edge, 0]), find_root(parent, edges[edge, 1])
        if a != b and min(size[a], size[b]) < min_vertices:
            join_roots(parent, size, a, b)
    return number_components(parent)
