"""Exact farthest-point sampling that visits only the points which a new sample can affect.

Points are sorted along a Morton curve into buckets. A bucket whose bounding box is farther from the new
sample than its own farthest point is from the earlier ones cannot change.
"""

import math

import numpy as np
import torch
from torch import Tensor

from mcln_sparse.ops.cpu import simd
from mcln_sparse.ops.cpu.blocks import fill, rounded_up
from mcln_sparse.ops.cpu.launch import helper, kernel
from mcln_sparse.ops.cpu.lowering import LANES
from mcln_sparse.ops.cpu.simd import Pointer, Vector, load, maximum, store
from mcln_sparse.ops.cpu.vector_math import squared_distances
from mcln_sparse.ops.plain import ORIGIN_RADIUS_SQUARED

_BUCKET = 8 * LANES
_MOST_CELLS_A_SIDE = 64
_ORIGIN = np.float32(ORIGIN_RADIUS_SQUARED)


@helper()
def _spaced_bits(number: int) -> int:
    """Moves bit i of a byte to bit 3i."""
    number = (number | number << 8) & 0xF00F
    number = (number | number << 4) & 0xC30C3
    return (number | number << 2) & 0x249249


@helper(inline=False)
def _sort_along_curve(order: Pointer, xyz: Pointer, points: int) -> int:
    """Lists the points that may be sampled in `order`, neighbours together. Returns their number."""
    side = 2
    while side < _MOST_CELLS_A_SIDE and 8 * side**3 <= points:
        side *= 2
    low, high = simd.full(math.inf), simd.full(-math.inf)
    for point in range(points):
        low, high = simd.minimum(low, load(xyz + 3 * point, 3)), maximum(high, load(xyz + 3 * point, 3))
    per_metre = side / simd.largest(high - low)
    place, cells = simd.on_stack(xyz, LANES), side**3
    cell_of = simd.allocate(order, points + cells + 1)
    starts = cell_of + points
    for cell in range(cells + 1):
        starts[cell] = 0
    for point in range(points):
        x, y, z = xyz[3 * point], xyz[3 * point + 1], xyz[3 * point + 2]
        cell = cells
        if x * x + y * y + z * z > _ORIGIN:
            scaled = (load(xyz + 3 * point, 3) - low) * per_metre
            store(place, simd.minimum(maximum(0.0, scaled), side - 1))
            cell = (
                _spaced_bits(int(place[0]))
                | _spaced_bits(int(place[1])) << 1
                | _spaced_bits(int(place[2])) << 2
            )
        cell_of[point] = cell
        starts[cell] += 1
    eligible, start = points - starts[cells], 0
    for cell in range(cells + 1):
        starts[cell], start = start, start + starts[cell]
    for point in range(points):
        order[starts[cell_of[point]]] = point
        starts[cell_of[point]] += 1
    simd.free(cell_of)
    return eligible


@helper()
def _squared_gaps(bounds: Pointer, stride: int, point: Pointer) -> Vector:
    """From 16 boxes to a point. Rounding is monotonic, so this never exceeds a distance from inside a box."""
    total = simd.full(0.0)
    for axis in range(3):
        below, above = (
            load(bounds + axis * stride) - point[axis],
            point[axis] - load(bounds + (3 + axis) * stride),
        )
        gap = maximum(maximum(below, above), 0.0)
        total += gap * gap
    return total


@helper()
def _first_at(distance: float, reach: Pointer, buckets: int, nearest: Pointer, order: Pointer) -> int:
    """The lowest index among the points at this distance."""
    first = 1 << 31
    for group in range(0, buckets, LANES):
        tied = simd.bits(load(reach + group) == distance)
        while tied:
            start = (group + simd.lowest_bit(tied)) * _BUCKET
            tied &= tied - 1
            for slot in range(start, start + _BUCKET, LANES):
                found = simd.bits(load(nearest + slot) == distance)
                while found:
                    first = min(first, order[slot + simd.lowest_bit(found)])
                    found &= found - 1
    return first


@helper(inline=False)
def _sample(chosen: Pointer, count: int, xyz: Pointer, order: Pointer, points: int) -> None:
    slots = rounded_up(points, _BUCKET)
    buckets = rounded_up(slots // _BUCKET, LANES)
    planes = simd.allocate(xyz, 4 * slots + 7 * buckets)
    nearest, bounds = planes + 3 * slots, planes + 4 * slots
    reach = bounds + 6 * buckets
    for slot in range(slots):
        for axis in range(3):
            planes[axis * slots + slot] = xyz[3 * order[min(slot, points - 1)] + axis]
        nearest[slot] = math.inf if slot < points else -1.0
    fill(bounds, 7 * buckets, -1.0)
    for bucket in range(slots // _BUCKET):
        reach[bucket] = math.inf
        for axis in range(3):
            high = negated_low = simd.full(-math.inf)
            for slot in range(bucket * _BUCKET, (bucket + 1) * _BUCKET, LANES):
                values = load(planes + axis * slots + slot)
                high, negated_low = maximum(high, values), maximum(negated_low, 0.0 - values)
            bounds[axis * buckets + bucket] = -simd.largest(negated_low)
            bounds[(3 + axis) * buckets + bucket] = simd.largest(high)
    for step in range(1, count):
        latest = xyz + 3 * chosen[step - 1]
        for group in range(0, buckets, LANES):
            affected = simd.bits(_squared_gaps(bounds + group, buckets, latest) < load(reach + group))
            while affected:
                bucket, top = group + simd.lowest_bit(affected), simd.full(-1.0)
                affected &= affected - 1
                for slot in range(bucket * _BUCKET, (bucket + 1) * _BUCKET, LANES):
                    distances = simd.minimum(
                        load(nearest + slot), squared_distances(planes + slot, slots, latest)
                    )
                    store(nearest + slot, distances)
                    top = maximum(top, distances)
                reach[bucket] = simd.largest(top)
        top = simd.full(-1.0)
        for group in range(0, buckets, LANES):
            top = maximum(top, load(reach + group))
        chosen[step] = _first_at(simd.largest(top), reach, buckets, nearest, order)
    simd.free(planes)


@kernel
def _sample_scenes(begin: int, end: int, chosen: Pointer, xyz: Pointer, points: int, count: int) -> None:
    order = simd.allocate(simd.int32(), points)
    for scene in range(begin, end):
        eligible = _sort_along_curve(order, xyz + scene * points * 3, points)
        if eligible:
            _sample(chosen + scene * count, count, xyz + scene * points * 3, order, eligible)
    simd.free(order)


def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    scenes, points, _ = xyz.shape
    chosen = xyz.new_zeros(scenes, count, dtype=torch.int64)
    _sample_scenes(scenes, chosen, xyz.contiguous(), points, count)
    return chosen
