"""Overlap of axis-aligned boxes: [..., 6], centre then size. Leading dimensions broadcast."""

import torch
from torch import Tensor

SMALLEST_SIZE = 1e-6


def _corners(boxes: Tensor) -> tuple[Tensor, Tensor]:
    half = boxes[..., 3:].clamp(min=SMALLEST_SIZE) / 2
    return boxes[..., :3] - half, boxes[..., :3] + half


def _volume(sizes: Tensor) -> Tensor:
    # Cheaper to differentiate than `prod`, which looks for zeros.
    x, y, z = sizes.unbind(-1)
    return x * y * z


def _iou_and_union(a: tuple[Tensor, Tensor], b: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    shared = _volume((torch.minimum(a[1], b[1]) - torch.maximum(a[0], b[0])).clamp(min=0))
    # Far from the origin, the corners of the smallest box round to one point.
    union = (_volume(a[1] - a[0]) + _volume(b[1] - b[0]) - shared).clamp(min=SMALLEST_SIZE**3 / 8)
    return shared / union, union


def box_iou(a: Tensor, b: Tensor) -> Tensor:
    """[...]: intersection over union."""
    return _iou_and_union(_corners(a), _corners(b))[0]


def generalized_box_iou(a: Tensor, b: Tensor) -> Tensor:
    """[...]: IoU less the share of the enclosing box that neither box fills."""
    (a_low, a_high), (b_low, b_high) = _corners(a), _corners(b)
    iou, union = _iou_and_union((a_low, a_high), (b_low, b_high))
    hull = torch.maximum(_volume(torch.maximum(a_high, b_high) - torch.minimum(a_low, b_low)), union)
    return iou - (hull - union) / hull
