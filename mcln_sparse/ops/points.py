"""Sampling points and finding their neighbours. Positions are float32 metres, and get no gradient."""

import torch
from torch import Tensor

from mcln_sparse.ops import plain


def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    """[B, N, 3] -> [B, count] int64: point 0, then always the point farthest from those chosen.

    Ties go to the lowest index. As in PointNet++'s CUDA operator, points with ‖p‖² ≤ 1e-3 are passed over.
    """
    return plain.farthest_point_sample(xyz.detach(), count)


def ball_query(xyz: Tensor, centres: Tensor, radius: float, count: int) -> Tensor:
    """[B, N, 3], [B, M, 3] -> [B, M, count] int64: the first points, by index, nearer than `radius`.

    Spare slots repeat the first hit. With no hit, every slot is 0.
    """
    return plain.ball_query(xyz.detach(), centres.detach(), radius, count)


def nearest_neighbours(xyz: Tensor, centres: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """[B, N, 3], [B, M, 3] -> distances and int64 indices, both [B, M, count], nearest first."""
    return plain.nearest_neighbours(xyz.detach(), centres.detach(), count)


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """[B, N, C], [B, ...] -> [B, ..., C]: each scene's rows at that scene's indices."""
    scenes, rows, channels = values.shape
    first_rows = torch.arange(0, scenes * rows, rows, device=indices.device)
    flat = (indices + first_rows.view(-1, *[1] * (indices.dim() - 1))).flatten()
    return values.reshape(-1, channels).index_select(0, flat).view(*indices.shape, channels)
