"""Superpoints for points without a mesh: the same graph merge, over nearest neighbours."""

import numpy as np
from numba import njit

from mcln_sparse.scans.clouds import neighbourhoods
from mcln_sparse.scans.superpoints import merge_graph

_NORMAL_NEIGHBOURS = 10
_GRAPH_NEIGHBOURS = 6


def cloud_superpoints(xyz: np.ndarray, rgb: np.ndarray | None = None) -> np.ndarray:
    """[V] int32, numbered from 0, for evenly spread points [V, 3] and their colours [V, 3] in 0-255.

    Normals from neighbours have no sign, so they cannot tell a convex edge from the concave one where two
    objects meet, as a mesh's do. Colour makes up for that.
    """
    if rgb is not None and rgb.shape != xyz.shape:
        raise ValueError(f"colours {list(rgb.shape)} do not match points {list(xyz.shape)}")
    around = neighbourhoods(xyz, _NORMAL_NEIGHBOURS)
    colours = np.zeros(xyz.shape, np.float32) if rgb is None else rgb.astype(np.float32, order="C") / 255
    return merge_graph(len(xyz), *_weighted_edges(around.neighbours, around.normals, colours))


@njit(cache=True, nogil=True)
def _weighted_edges(
    neighbours: np.ndarray, normals: np.ndarray, colours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Edges [E, 2] int32 to each point's nearest neighbours, and their weights [E] float32."""
    columns = min(_GRAPH_NEIGHBOURS + 1, neighbours.shape[1])
    edges = np.empty((len(neighbours) * columns, 2), np.int32)
    count = 0
    for a in range(len(neighbours)):
        for column in range(1, columns):
            b = np.uint32(neighbours[a, column])
            # Most neighbours are mutual, and a second copy of an edge would merge nothing more.
            is_mutual = False
            for back in range(1, _GRAPH_NEIGHBOURS + 1):
                is_mutual |= neighbours[b, min(back, columns - 1)] == a
            edges[count, 0], edges[count, 1] = a, b
            count += bool(a < b) | (not is_mutual)

    weights = np.empty(count, np.float32)
    for edge in range(count):
        start, end = np.uint32(edges[edge, 0]), np.uint32(edges[edge, 1])
        agreement = contrast = 0.0
        for axis in range(3):
            agreement += normals[start, axis] * normals[end, axis]
            contrast += (colours[start, axis] - colours[end, axis]) ** 2
        weights[edge] = 1 - abs(agreement) + contrast / 3
    return edges[:count], weights
