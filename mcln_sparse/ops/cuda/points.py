"""Farthest-point sampling and ball query in Triton.

Multiplications and additions stay unfused, so that distances round as on the CPU and the indices are equal.
"""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from mcln_sparse.ops.plain import ORIGIN_RADIUS_SQUARED, squared_norm

_LARGEST_BLOCK = 8192
_BALLS, _BALL_BLOCK = 8, 256


@triton.jit
def _sample(
    chosen: tl.tensor, planes: tl.tensor, nearest: tl.tensor, points: int, count: int, BLOCK: tl.constexpr
) -> None:
    """One program a scene. `points` is a multiple of BLOCK; `nearest` is -1 for those passed over."""
    scene = tl.program_id(0).to(tl.int64)
    chosen += scene * count
    planes += scene * 3 * points
    nearest += scene * points
    latest, step = 0, 1
    while step < count:
        x, y, z = (
            tl.load(planes + latest),
            tl.load(planes + points + latest),
            tl.load(planes + 2 * points + latest),
        )
        best, best_index = tl.full([BLOCK], -2.0, tl.float32), tl.zeros([BLOCK], tl.int32)
        block = 0
        while block * BLOCK < points:
            index = block * BLOCK + tl.arange(0, BLOCK)
            dx = tl.load(planes + index) - x
            dy = tl.load(planes + points + index) - y
            dz = tl.load(planes + 2 * points + index) - z
            distance = tl.minimum(tl.load(nearest + index), dx * dx + dy * dy + dz * dz)
            tl.store(nearest + index, distance)
            best_index = tl.where(distance > best, index, best_index)
            best = tl.maximum(best, distance)
            block += 1
        latest = tl.min(tl.where(best == tl.max(best, 0), best_index, points - 1), 0)
        tl.store(chosen + step, latest)
        tl.debug_barrier()
        step += 1


def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    scenes, points, _ = xyz.shape
    block = min(_LARGEST_BLOCK, max(128, triton.next_power_of_2(points)))
    padded = F.pad(xyz, (0, 0, 0, -points % block))
    nearest = torch.where(squared_norm(padded) > ORIGIN_RADIUS_SQUARED, torch.inf, -1.0).float().contiguous()
    chosen = xyz.new_zeros(scenes, count, dtype=torch.int64)
    options = {"BLOCK": block, "num_warps": max(1, block // 512), "enable_fp_fusion": False}
    _sample[(scenes,)](chosen, padded.mT.contiguous(), nearest, padded.shape[1], count, **options)
    return chosen


@triton.jit
def _query_balls(
    members: tl.tensor, planes: tl.tensor, centres: tl.tensor, points: int, balls: int, count: int,
    radius_squared: float, BALLS: tl.constexpr, BLOCK: tl.constexpr, SLOTS: tl.constexpr,
) -> None:  # fmt: skip
    """A program scans the points in order for a few balls, until all of them are full."""
    groups = tl.cdiv(balls, BALLS)
    scene = (tl.program_id(0) // groups).to(tl.int64)
    ball = tl.program_id(0) % groups * BALLS + tl.arange(0, BALLS)
    real = ball < balls
    planes += scene * 3 * points
    centre = centres + (scene * balls + ball) * 3
    x, y, z = tl.load(centre, real, 0.0), tl.load(centre + 1, real, 0.0), tl.load(centre + 2, real, 0.0)
    row = members + (scene * balls + ball)[:, None] * count
    found, first = tl.where(real, 0, count), tl.zeros([BALLS], tl.int32) + points
    block, emptiest = 0, 0
    while (block * BLOCK < points) & (emptiest < count):
        index = block * BLOCK + tl.arange(0, BLOCK)
        present = index < points
        dx = tl.load(planes + index, present, 0.0)[None, :] - x[:, None]
        dy = tl.load(planes + points + index, present, 0.0)[None, :] - y[:, None]
        dz = tl.load(planes + 2 * points + index, present, 0.0)[None, :] - z[:, None]
        inside = (dx * dx + dy * dy + dz * dz < radius_squared) & present[None, :]
        slot = found[:, None] + tl.cumsum(inside.to(tl.int32), 1) - 1
        tl.store(row + slot, index[None, :], inside & (slot < count))
        first = tl.minimum(first, tl.min(tl.where(inside, index[None, :], points), 1))
        found += tl.sum(inside.to(tl.int32), 1)
        emptiest = tl.min(found, 0)
        block += 1
    spare = tl.arange(0, SLOTS)[None, :]
    tl.store(row + spare, (first % points)[:, None], (spare >= found[:, None]) & (spare < count))


def ball_query(xyz: Tensor, centres: Tensor, radius: float, count: int) -> Tensor:
    scenes, balls, _ = centres.shape
    members = xyz.new_empty(scenes, balls, count, dtype=torch.int64)
    _query_balls[(scenes * triton.cdiv(balls, _BALLS),)](
        *(
            members,
            xyz.mT.contiguous(),
            centres.contiguous(),
            xyz.shape[1],
            balls,
            count,
            float(radius * radius),
        ),
        BALLS=_BALLS,
        BLOCK=_BALL_BLOCK,
        SLOTS=triton.next_power_of_2(count),
        enable_fp_fusion=False,
    )
    return members
