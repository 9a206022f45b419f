"""Whether boxes from elsewhere belong to a scan."""

import numpy as np

from mcln_sparse.scans.clouds import some_of

_MARGIN = 0.05
"""Metres."""


def misplaced_boxes(boxes: np.ndarray, xyz: np.ndarray) -> str | None:
    """What shows that boxes [n, 6] are not in the frame of points [N, 3], if anything does. Metres."""
    columns = np.ascontiguousarray(some_of(xyz, 20_000).T)
    empty = sum(
        not (np.abs(columns - box[:3, None]) < box[3:, None] / 2 + _MARGIN).all(axis=0).any() for box in boxes
    )
    if 2 * empty > len(boxes):
        return f"{empty} of the {len(boxes)} boxes hold none of the scan's points"
    return None
