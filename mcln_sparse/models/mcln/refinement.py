"""Let the box and the mask of an answer correct each other. Neither is part of MCLN."""

import numpy as np
import torch

from mcln_sparse import ops
from mcln_sparse.models.mcln.config import AdditionsConfig
from mcln_sparse.scans.points import box_around, box_corners

MARGIN = 0.1
"""Metres beyond the box within which a superpoint's centre counts as part of the object."""
AGREEMENT = 0.15
"""The IoU below which the box and the mask's extent are taken to mean different things."""
STRAY_REACH = 0.3
"""Metres beyond the box past which a superpoint's extent belongs to something else, such as the floor."""


def refine(
    box: np.ndarray, mask: np.ndarray, extents: np.ndarray, config: AdditionsConfig
) -> tuple[np.ndarray, np.ndarray]:
    """box: [6]. mask: [S] bool. extents: [S, 6], each superpoint's box; zeros if it has no point.

    If the mask outlines no object at the box, one of them is wrong, and both stay as they are.
    """
    beyond = np.abs(extents[:, :3] - box[:3]) - box[3:] / 2
    near = mask & extents.any(1) & (beyond <= MARGIN).all(1)
    outline = extents[near & (beyond + extents[:, 3:] / 2 <= STRAY_REACH).all(1)]
    if not len(outline):
        return box, mask
    of_mask = box_around(box_corners(outline).reshape(-1, 3))
    if ops.box_iou(torch.from_numpy(box), torch.from_numpy(of_mask)) < AGREEMENT:
        return box, mask
    return box + config.box_from_mask * (of_mask - box), near if config.trim_mask else mask


def follow_mask(box: np.ndarray, mask: np.ndarray, extents: np.ndarray, share: float) -> np.ndarray:
    """Move the box, by `share`, to the extent of a mask that is surer than the box, as segmentation's are."""
    outline = extents[mask & extents.any(1)]
    return box + share * (box_around(box_corners(outline).reshape(-1, 3)) - box) if len(outline) else box
