"""The occupied voxels of a batch of point clouds, at several resolutions.

A voxel's *key* is its scene's number followed by the interleaved bits of its z, y and x (Morton order).
Sorted keys keep near voxels near in memory. Dropping a key's last three bits gives the voxel of twice the
size that holds it, and those bits, its *corner*, say where in that parent it lies: x + 2 y + 4 z.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from mcln_sparse.errors import UserError

AXIS_BITS = 16
REACH = 1 << (AXIS_BITS - 1)
"""Voxel coordinates lie in [-REACH, REACH)."""
MAX_SCENES = 1 << (63 - 3 * AXIS_BITS)

# Each step halves the groups of bits and moves them apart, until two zeros follow every bit.
_SHIFTS = (16, 8, 4, 2)
_MASKS = (0xFFFF, 0xFF0000FF, 0xF00F00F00F, 0xC30C30C30C3, 0x249249249249)


@dataclass(frozen=True)
class Pyramid:
    """Level 0 is the finest; each later level has voxels of twice the size. Rows are sorted by key."""

    keys: list[Tensor]
    """For each level, [voxels] int64."""
    parents: list[Tensor]
    """For each level but the last, [voxels] int64: the row that holds the voxel on the next level."""
    point_rows: Tensor
    """[B, N] int64: each point's row on level 0."""

    def scenes(self, level: int) -> Tensor:
        """[voxels] int64: the scene of each row."""
        return self.keys[level] >> 3 * (AXIS_BITS - level)

    def cells(self, level: int) -> Tensor:
        """[voxels, 3] int64: x, y and z of each row, counted in that level's voxels."""
        keys = self.keys[level] << 3 * level
        bits = (keys[:, None] >> torch.arange(3, device=keys.device)) & _MASKS[-1]
        for shift, mask in zip(reversed(_SHIFTS), reversed(_MASKS[:-1]), strict=True):
            bits = (bits | bits >> shift) & mask
        return (bits - REACH) >> level

    def find(self, level: int, scenes: Tensor, cells: Tensor) -> Tensor:
        """[...] int64: the row of each of `cells` [..., 3] in `scenes` [...], or -1 where it is empty."""
        keys, cells = self.keys[level], cells << level
        wanted = _encode(scenes, cells) >> 3 * level
        rows = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
        in_reach = ((cells >= -REACH) & (cells < REACH)).all(-1)
        return torch.where(in_reach & (keys[rows] == wanted), rows, -1)


def in_voxels(xyz: Tensor, voxel_size: float) -> Tensor:
    """xyz / voxel_size, rounded alike on every device: torch divides by a number differently on CUDA."""
    return xyz * (1 / voxel_size)


def voxelise(xyz: Tensor, voxel_size: float, levels: int) -> Pyramid:
    """xyz: [B, N, 3], in the unit of `voxel_size`. A point lies in the voxel floor(xyz / voxel_size)."""
    cells = in_voxels(xyz, voxel_size).floor_()
    if not cells.abs().max() < REACH:
        raise UserError(
            f"A point is not finite, or lies more than {REACH * voxel_size:g} m from the origin, the limit "
            f"for voxels of {voxel_size:g} m. Give the scan in metres and near the origin."
        )
    if len(xyz) > MAX_SCENES:
        raise UserError(f"A batch holds {len(xyz)} point clouds; lower the batch size to fit {MAX_SCENES}.")
    scenes = torch.arange(len(xyz), device=xyz.device)[:, None]
    finest, point_rows = torch.unique(_encode(scenes, cells.long()), return_inverse=True)
    keys, parents = [finest], []
    for _ in range(levels - 1):
        coarser, rows = torch.unique_consecutive(keys[-1] >> 3, return_inverse=True)
        keys.append(coarser)
        parents.append(rows)
    return Pyramid(keys, parents, point_rows)


def _encode(scenes: Tensor, cells: Tensor) -> Tensor:
    bits = cells + REACH
    for shift, mask in zip(_SHIFTS, _MASKS[1:], strict=True):
        bits = (bits | bits << shift) & mask
    return scenes << 3 * AXIS_BITS | bits[..., 0] | bits[..., 1] << 1 | bits[..., 2] << 2
