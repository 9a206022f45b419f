"""Let the box and the mask of an answer correct each other. Neither is part of MCLN."""

import numpy as np

from mcln_sparse.models.mcln.config import AdditionsConfig

MARGIN = 0.1
"""Metres beyond the box within which a superpoint's centre counts as part of the object."""
STRAY_REACH = 0.3
"""Metres beyond the box past which a superpoint's extent belongs to something else, such as the floor."""


def refine(
    box: np.ndarray, mask: np.ndarray, extents: np.ndarray, config: AdditionsConfig
) -> tuple[np.ndarray, np.ndarray]:
    """box: [6]. mask: [S] bool. extents: [S, 6], each superpoint's box; zeros if it has no point.

    A mask with nothing near the box says nothing about it, and both stay as they are.
    """
    beyond = np.abs(extents[:, :3] - box[:3]) - box[3:] / 2
    near = mask & extents.any(1) & (beyond <= MARGIN).all(1)
    outline = extents[near & (beyond + extents[:, 3:] / 2 <= STRAY_REACH).all(1)]
    if len(outline):
        low, high = (outline[:, :3] - outline[:, 3:] / 2).min(0), (outline[:, :3] + outline[:, 3:] / 2).max(0)
        box = box + config.box_from_mask * (np.concatenate([(low + high) / 2, high - low]) - box)
    return box, near if config.trim_mask and near.any() else mask
