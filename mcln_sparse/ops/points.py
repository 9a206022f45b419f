"""Sampling points and finding their neighbours. Positions are float32 metres, and get no gradient."""

import torch
from torch import Tensor

from mcln_sparse.ops import plain
from mcln_sparse.ops.dispatch import checked_on_cuda, kernel_device, on_cpu


def _device_for(count: int, *positions: Tensor) -> str | None:
    """Kernels read raw memory, so whatever is not exactly their input is left to torch."""
    first = positions[0]
    expected = (torch.float32, first.device, 3, len(first), 3)
    fits = all((x.dtype, x.device, x.dim(), len(x), x.shape[-1]) == expected and x.numel() for x in positions)
    return kernel_device(first) if fits and count > 0 else None


def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    """[B, N, 3] -> [B, count] int64: point 0, then always the point farthest from those chosen.

    Ties go to the lowest index. As in PointNet++'s CUDA operator, points with ‖p‖² ≤ 1e-3 are passed over.
    """
    device, xyz = _device_for(count, xyz), xyz.detach()
    if device == "cpu":
        return on_cpu("cpu.sampling", "farthest_point_sample")(xyz, count)
    if device == "cuda":
        return checked_on_cuda("cuda.points", "farthest_point_sample")(xyz, count)
    return plain.farthest_point_sample(xyz, count)


def ball_query(xyz: Tensor, centres: Tensor, radius: float, count: int) -> Tensor:
    """[B, N, 3], [B, M, 3] -> [B, M, count] int64: the first points, by index, nearer than `radius`.

    Spare slots repeat the first hit. With no hit, every slot is 0.
    """
    device, arguments = _device_for(count, xyz, centres), (xyz.detach(), centres.detach(), radius, count)
    if device == "cpu":
        return on_cpu("cpu.neighbours", "ball_query")(*arguments)
    if device == "cuda":
        return checked_on_cuda("cuda.points", "ball_query")(*arguments)
    return plain.ball_query(*arguments)


def nearest_neighbours(xyz: Tensor, centres: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """[B, N, 3], [B, M, 3] -> distances and int64 indices, both [B, M, count], nearest first."""
    if _device_for(count, xyz, centres) == "cpu" and count <= xyz.shape[1]:
        return on_cpu("cpu.neighbours", "nearest_neighbours")(xyz.detach(), centres.detach(), count)
    return plain.nearest_neighbours(xyz.detach(), centres.detach(), count)


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """[B, N, C], [B, ...] -> [B, ..., C]: each scene's rows at that scene's indices."""
    scenes, rows, channels = values.shape
    first_rows = torch.arange(0, scenes * rows, rows, device=indices.device)
    flat = (indices + first_rows.view(-1, *[1] * (indices.dim() - 1))).flatten()
    matrix = values.reshape(-1, channels)
    if matrix.requires_grad and kernel_device(matrix) == "cpu":
        return on_cpu("cpu.neighbours", "select_rows")(matrix, flat).view(*indices.shape, channels)
    return plain.select_rows(matrix, flat).view(*indices.shape, channels)
