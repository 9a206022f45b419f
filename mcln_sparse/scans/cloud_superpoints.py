"""Superpoints for points without a mesh: the same graph merge, over nearest neighbours."""

import numpy as np

from mcln_sparse.scans.clouds import neighbourhoods
from mcln_sparse.scans.superpoints import merge_graph

_NORMAL_NEIGHBOURS = 10
_GRAPH_NEIGHBOURS = 6


def cloud_superpoints(xyz: np.ndarray, rgb: np.ndarray | None = None) -> np.ndarray:
    """[V] int32, numbered from 0, for evenly spread points [V, 3] and their colours [V, 3] in 0-255.

    Normals from neighbours have no sign, so they cannot tell a convex edge from the concave one where two
    objects meet, as a mesh's do. Colour makes up for that.
    """
    around = neighbourhoods(np.asarray(xyz, np.float64), _NORMAL_NEIGHBOURS)
    ends = around.neighbours[:, 1 : _GRAPH_NEIGHBOURS + 1]
    weights = 1 - np.abs(np.einsum("nd,nkd->nk", around.normals, around.normals[ends]))
    if rgb is not None:
        colours = rgb.astype(np.float32) / 255
        weights += np.square(colours[:, None] - colours[ends]).mean(axis=2)
    starts = np.broadcast_to(np.arange(len(xyz))[:, None], ends.shape)
    edges = np.stack([starts.ravel(), ends.ravel()], axis=1)
    return merge_graph(len(xyz), edges, weights.ravel())
