"""Ball query, nearest neighbours, and the gradient of gathering them."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mcln_sparse.ops.cpu import simd
from mcln_sparse.ops.cpu.blocks import rounded_up
from mcln_sparse.ops.cpu.launch import helper, kernel
from mcln_sparse.ops.cpu.lowering import LANES
from mcln_sparse.ops.cpu.simd import Pointer, load, store
from mcln_sparse.ops.cpu.vector_math import squared_distances

_BLOCK = 1024 + 4 * LANES
"""Points that every centre is tested against while they sit in the first-level cache."""
_STRETCH = 4 * LANES
"""Points tested for each branch."""


@helper()
def _read_planes(planes: Pointer, xyz: Pointer, points: int) -> None:
    for point in range(points):
        for axis in range(3):
            planes[axis * _BLOCK + point] = xyz[3 * point + axis]
    for point in range(points, rounded_up(points, _STRETCH)):
        for axis in range(3):
            planes[axis * _BLOCK + point] = math.inf


@kernel
def _query_balls(
    begin: int, end: int, members: Pointer, xyz: Pointer, centres: Pointer,
    points: int, balls: int, count: int, radius_squared: float,
) -> None:  # fmt: skip
    planes, filled = simd.on_stack(xyz, 3 * _BLOCK), simd.allocate(members, end - begin)
    for ball in range(begin, end):
        filled[ball - begin] = members[ball * count] = 0
    for scene in range(begin // balls, (end - 1) // balls + 1):
        for block in range(0, points, _BLOCK):
            size = min(_BLOCK, points - block)
            _read_planes(planes, xyz + 3 * (scene * points + block), size)
            for ball in range(max(begin, scene * balls), min(end, (scene + 1) * balls)):
                found, start = filled[ball - begin], 0
                centre = centres[3 * ball], centres[3 * ball + 1], centres[3 * ball + 2]
                while start < size and found < count:
                    hits = 0
                    for lane in range(0, _STRETCH, LANES):
                        inside = squared_distances(planes + start + lane, _BLOCK, centre) < radius_squared
                        hits |= simd.bits(inside) << lane
                    while hits and found < count:
                        members[ball * count + found] = block + start + simd.lowest_bit(hits)
                        hits &= hits - 1
                        found += 1
                    start += _STRETCH
                filled[ball - begin] = found
    for ball in range(begin, end):
        for slot in range(filled[ball - begin], count):
            members[ball * count + slot] = members[ball * count]
    simd.free(filled)


def ball_query(xyz: Tensor, centres: Tensor, radius: float, count: int) -> Tensor:
    scenes, balls, _ = centres.shape
    members = xyz.new_empty(scenes, balls, count, dtype=torch.int64)
    positions = xyz.contiguous(), centres.contiguous()
    _query_balls(
        scenes * balls, members, *positions, xyz.shape[1], balls, count, float(radius * radius), grain=32
    )
    return members


@kernel
def _find_nearest(
    begin: int, end: int, squared: Pointer, indices: Pointer, xyz: Pointer, centres: Pointer,
    points: int, queries: int, count: int,
) -> None:  # fmt: skip
    planes, candidates = simd.on_stack(xyz, 3 * _BLOCK), simd.on_stack(xyz, LANES)
    for slot in range(begin * count, end * count):
        squared[slot], indices[slot] = math.inf, 0
    for scene in range(begin // queries, (end - 1) // queries + 1):
        for block in range(0, points, _BLOCK):
            size = min(_BLOCK, points - block)
            _read_planes(planes, xyz + 3 * (scene * points + block), size)
            for query in range(max(begin, scene * queries), min(end, (scene + 1) * queries)):
                first, last = query * count, (query + 1) * count - 1
                for start in range(0, size, LANES):
                    distances = squared_distances(planes + start, _BLOCK, centres + 3 * query)
                    nearer = simd.bits(distances < squared[last])
                    store(candidates, distances)
                    while nearer:
                        lane, slot = simd.lowest_bit(nearer), last
                        while slot > first and candidates[lane] < squared[slot - 1]:
                            squared[slot], indices[slot] = squared[slot - 1], indices[slot - 1]
                            slot -= 1
                        squared[slot], indices[slot] = candidates[lane], block + start + lane
                        nearer &= (nearer - 1) & simd.bits(distances < squared[last])


def nearest_neighbours(xyz: Tensor, centres: Tensor, count: int) -> tuple[Tensor, Tensor]:
    scenes, queries, _ = centres.shape
    squared = xyz.new_empty(scenes, queries, count)
    indices = torch.empty_like(squared, dtype=torch.int64)
    positions = xyz.contiguous(), centres.contiguous()
    _find_nearest(scenes * queries, squared, indices, *positions, xyz.shape[1], queries, count, grain=32)
    return squared.sqrt_(), indices


@kernel
def _add_rows(
    begin: int, end: int, sums: Pointer, rows: Pointer, index: Pointer, count: int, width: int
) -> None:
    """A task is a row of `sums`, so the order of additions does not depend on the threads."""
    for row in range(count):
        if begin <= index[row] < end:
            for column in range(0, width, LANES):
                cell, present = sums + index[row] * width + column, width - column
                store(cell, load(cell, present) + load(rows + row * width + column, present), present)


class SelectRows(torch.autograd.Function):
    """`index_select` on the rows of a matrix, with gradients summed in float32."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor) -> Tensor:
        ctx.shape = values.shape
        ctx.save_for_backward(index)
        return values.index_select(0, index)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        sums = upstream.new_zeros(ctx.shape, dtype=torch.float32)
        _add_rows(len(sums), sums, upstream.contiguous(), ctx.saved_tensors[0], *upstream.shape, grain=64)
        return sums.to(upstream.dtype), None


def select_rows(matrix: Tensor, rows: Tensor) -> Tensor:
    return SelectRows.apply(matrix, rows)
