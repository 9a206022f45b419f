"""Tell a room from stray points: reflections, views through windows and sensor errors. Any unit will do."""

from collections.abc import Callable

import numpy as np

from mcln_sparse.scans.clouds import robust_bounds

_CELLS_ACROSS = 8
_REACH = 3
"""Room sizes, on each side of the room, within which anything more of it is looked for."""


def room_points(sample: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From distinct, finite points [n, 3] of a scan, a test of whether any points [N, 3] belong to the room.

    The room is every large, connected body of well-filled cells, and the cells that touch one.
    """
    from scipy import ndimage

    low, high = robust_bounds(sample, ignored=0.05)
    cell = (high - low).max() / _CELLS_ACROSS
    side = (2 * _REACH + 1) * _CELLS_ACROSS
    corner = (low + high) / 2 - cell * side / 2

    def cell_of(points: np.ndarray) -> np.ndarray:
        index = np.zeros(len(points), np.int32)
        for values, start in zip(points.T, corner, strict=True):
            # fmax turns NaN into a border cell too.
            index = index * side + np.fmin(np.fmax((values - start) / cell, 0), side - 1).astype(np.int32)
        return index

    counts = np.bincount(cell_of(sample), minlength=side**3).reshape(side, side, side)
    counts = np.pad(counts[1:-1, 1:-1, 1:-1], 1)
    touching = np.ones((3, 3, 3), bool)
    bodies = ndimage.label(counts > len(sample) // 10_000, touching)[0]
    filled = np.flatnonzero(bodies)
    body_of = bodies.ravel()[filled]
    sizes = np.bincount(body_of, counts.ravel()[filled])
    large = filled[sizes[body_of] > 0.03 * sizes.max(initial=0)]
    # Few cells are filled, so marking their neighbours is quicker than dilating the whole grid.
    marked = np.zeros((side, side, side), bool)
    marked.flat[large[:, None] + (np.argwhere(touching) - 1) @ [side**2, side, 1]] = True
    in_room = np.pad(marked[1:-1, 1:-1, 1:-1], 1).ravel()
    return lambda points: in_room[cell_of(points)]
