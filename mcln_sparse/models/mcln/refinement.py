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

    If the mask outlines no object at the box, one of them is wrong, and both stay as they are. A mask from
    segmentation is surer than the box, so there the whole mask counts, wherever the box is.
    """
    near = outlined = mask & extents.any(1)
    if not config.segmentation:
        beyond = np.abs(extents[:, :3] - box[:3]) - box[3:] / 2
        near = near & (beyond <= MARGIN).all(1)
        outlined = near & (beyond + extents[:, 3:] / 2 <= STRAY_REACH).all(1)
    if not outlined.any():
        return box, mask
    of_mask = box_around(box_corners(extents[outlined]).reshape(-1, 3))
    if not config.segmentation and ops.box_iou(torch.from_numpy(box), torch.from_numpy(of_mask)) < AGREEMENT:
        return box, mask
    return box + config.box_from_mask * (of_mask - box), near if config.trim_mask else mask
