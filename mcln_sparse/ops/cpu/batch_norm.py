"""Batch norm and ReLU on rows of channels, optionally followed by the maximum over groups of rows.

`affine` is [4, padded width]: the scale and shift that the norm amounts to, the mean, and 1 / the deviation.
The maximum is taken first, so the full-size output and its gradient never exist.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from mcln_sparse.ops.cpu import simd
from mcln_sparse.ops.cpu.blocks import fill, rounded_up
from mcln_sparse.ops.cpu.launch import ELEMENTS_A_THREAD, helper, kernel, row_chunks
from mcln_sparse.ops.cpu.lowering import LANES
from mcln_sparse.ops.cpu.simd import Pointer, Vector, fma, load, store, where

_ROWS_AT_ONCE = 8
_ROWS_AHEAD = 32


@helper()
def _stream(pointer: Pointer, count: int, ahead: int) -> Vector:
    """`load` for loops that walk down columns, which the processor's own prefetching cannot follow."""
    simd.prefetch(pointer + ahead)
    return load(pointer, count)


@kernel
def _sum_moments(
    begin: int,
    end: int,
    partials: Pointer,
    origin: Pointer,
    x: Pointer,
    rows: int,
    chunk_rows: int,
    width: int,
) -> None:
    """Each chunk's sum and sum of squares. Measuring from the first row, `origin`, avoids cancellation."""
    padded = rounded_up(width, LANES)
    if begin == 0:
        for column in range(0, width, LANES):
            store(origin + column, load(x + column, width - column))
    for chunk in range(begin, end):
        own, last = partials + 2 * chunk * padded, min(rows, (chunk + 1) * chunk_rows)
        fill(own, 2 * padded, 0.0)
        for first in range(chunk * chunk_rows, last, _ROWS_AT_ONCE):
            for column in range(0, width, LANES):
                sums, squares, base = simd.full(0.0), simd.full(0.0), load(x + column, width - column)
                for row in range(first, min(last, first + _ROWS_AT_ONCE)):
                    values = _stream(x + row * width + column, width - column, _ROWS_AHEAD * width) - base
                    sums, squares = sums + values, fma(values, values, squares)
                store(own + column, load(own + column) + sums)
                store(own + padded + column, load(own + padded + column) + squares)


@helper()
def _totals(partials: Pointer, chunks: int, padded: int, channel: int) -> tuple[float, float]:
    first = second = 0.0
    for chunk in range(chunks):
        first += partials[2 * chunk * padded + channel]
        second += partials[(2 * chunk + 1) * padded + channel]
    return first, second


@kernel
def _finalise_affine(
    _begin: int, _end: int, affine: Pointer, partials: Pointer, chunks: int, rows: int, width: int,
    weight: Pointer, bias: Pointer, means: Pointer, variances: Pointer, batches: Pointer,
    momentum: float, eps: float,
) -> None:  # fmt: skip
    """From the batch's moments, which update the running ones; or, without chunks, from the running ones."""
    padded = rounded_up(width, LANES)
    if chunks:
        batches[0] += 1
    for channel in range(width):
        mean, variance = means[channel], variances[channel]
        if chunks:
            sums, squares = _totals(partials, chunks, padded, channel)
            mean, variance = affine[channel] + sums / rows, abs(squares / rows - (sums / rows) ** 2)
            means[channel] += momentum * (mean - means[channel])
            variances[channel] += momentum * (variance * rows / (rows - 1) - variances[channel])
        inverse = 1 / math.sqrt(variance + eps)
        scale = weight[channel] * inverse
        affine[channel], affine[padded + channel] = scale, bias[channel] - mean * scale
        affine[2 * padded + channel], affine[3 * padded + channel] = mean, inverse


@kernel
def _pick(
    begin: int, end: int, picked: Pointer, slots: Pointer, x: Pointer, affine: Pointer, group: int, width: int
) -> None:
    """For each group and channel, the first input that will give the largest output, and its row."""
    for task in range(begin, end):
        for column in range(0, width, LANES):
            present, source = width - column, x + task * group * width + column
            sign = where(load(affine + column) < 0.0, simd.full(-1.0), 1.0)
            best, slot, counter = load(source, present) * sign, simd.count_from(0) & 0, simd.count_from(0) & 0
            for row in range(1, group):
                values, counter = _stream(source + row * width, present, group * width) * sign, counter + 1
                slot, best = where(values > best, counter, slot), simd.maximum(best, values)
            store(picked + task * width + column, best * sign, present)
            store(slots + task * width + column, slot, present)


@kernel
def _activate(begin: int, end: int, output: Pointer, x: Pointer, affine: Pointer, width: int) -> None:
    shift = affine + rounded_up(width, LANES)
    for row in range(begin, end):
        for column in range(0, width, LANES):
            cell, present = row * width + column, width - column
            result = fma(load(x + cell, present), load(affine + column), load(shift + column))
            store(output + cell, simd.maximum(result, 0.0), present)


@kernel
def _sum_gradients(
    begin: int, end: int, partials: Pointer, upstream: Pointer, x: Pointer, affine: Pointer,
    rows: int, chunk_rows: int, width: int,
) -> None:  # fmt: skip
    """Each chunk's sum of the gradient before the ReLU, and of its product with the centred input."""
    padded = rounded_up(width, LANES)
    for chunk in range(begin, end):
        own, last = partials + 2 * chunk * padded, min(rows, (chunk + 1) * chunk_rows)
        fill(own, 2 * padded, 0.0)
        for first in range(chunk * chunk_rows, last, _ROWS_AT_ONCE):
            for column in range(0, width, LANES):
                scale, shift = load(affine + column), load(affine + padded + column)
                sums, products, mean = simd.full(0.0), simd.full(0.0), load(affine + 2 * padded + column)
                for row in range(first, min(last, first + _ROWS_AT_ONCE)):
                    cell, present = row * width + column, width - column
                    values = _stream(x + cell, present, _ROWS_AHEAD * width)
                    gradient = _stream(upstream + cell, present, _ROWS_AHEAD * width)
                    gradient = where(fma(values, scale, shift) > 0.0, gradient, 0.0)
                    sums, products = sums + gradient, fma(gradient, values - mean, products)
                store(own + column, load(own + column) + sums)
                store(own + padded + column, load(own + padded + column) + products)


@kernel
def _finalise_gradients(
    _begin: int, _end: int, d_weight: Pointer, d_bias: Pointer, partials: Pointer, affine: Pointer,
    chunks: int, share: float, width: int,
) -> None:  # fmt: skip
    """Leaves in the first chunk the slope and offset, in x, of the gradient through the batch's moments."""
    padded = rounded_up(width, LANES)
    for channel in range(width):
        sums, products = _totals(partials, chunks, padded, channel)
        scale, mean, inverse = affine[channel], affine[2 * padded + channel], affine[3 * padded + channel]
        d_weight[channel], d_bias[channel] = products * inverse, sums
        slope = -share * scale * products * inverse * inverse
        partials[channel], partials[padded + channel] = slope, -share * scale * sums - slope * mean


@kernel
def _spread_gradients(
    begin: int, end: int, dx: Pointer, upstream: Pointer, x: Pointer, picked: Pointer, slots: Pointer,
    affine: Pointer, line: Pointer, group: int, width: int,
) -> None:  # fmt: skip
    padded = rounded_up(width, LANES)
    for task in range(begin, end):
        for column in range(0, width, LANES):
            cell, present, scale = task * width + column, width - column, load(affine + column)
            values, slope, offset = (
                load(picked + cell, present),
                load(line + column),
                load(line + padded + column),
            )
            active = fma(values, scale, load(affine + padded + column)) > 0.0
            direct = where(active, load(upstream + cell, present) * scale, 0.0)
            if group == 1:
                store(dx + cell, fma(values, slope, offset) + direct, present)
                continue
            slot = load(slots + cell, present)
            for row in range(group):
                cell = (task * group + row) * width + column
                simd.prefetch(dx + cell + group * width)
                values = _stream(x + cell, present, group * width)
                store(
                    dx + cell,
                    fma(values, slope, offset) + where(slot == row, direct, 0.0),
                    present,
                )


class BatchNormRelu(torch.autograd.Function):
    """x is contiguous. With `pool`, the maximum is over its last dimension but one."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: nn.BatchNorm1d, pool: bool
    ) -> Tensor:
        width = x.shape[-1]
        rows, group = x.numel() // width, x.shape[-2] if pool else 1
        affine = partials = weight.new_zeros(4, width + -width % LANES)
        chunks, grain = 0, ELEMENTS_A_THREAD // width + 1
        if norm.training:
            chunks, chunk_rows = row_chunks(rows, width)
            partials = weight.new_empty(chunks, 2, affine.shape[1])
            _sum_moments(chunks, partials, affine, x, rows, chunk_rows, width)
        running: tuple = norm.running_mean, norm.running_var, norm.num_batches_tracked, norm.momentum
        _finalise_affine(1, affine, partials, chunks, rows, width, weight, bias, *running, norm.eps)
        picked, slots = x, x.new_empty(0, dtype=torch.int32)
        if pool:
            picked = x.new_empty(*x.shape[:-2], width)
            slots = torch.empty_like(picked, dtype=torch.int32)
            _pick(rows // group, picked, slots, x, affine, group, width, grain=grain // group + 1)
        output = torch.empty_like(picked)
        _activate(rows // group, output, picked, affine, width, grain=grain)
        ctx.save_for_backward(x, picked, slots, affine)
        ctx.share = 1 / rows if norm.training else 0.0
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple:
        x, picked, slots, affine = ctx.saved_tensors
        upstream, width = upstream.contiguous(), x.shape[-1]
        rows, group = picked.numel() // width, x.numel() // picked.numel()
        chunks, chunk_rows = row_chunks(rows, width)
        partials = affine.new_empty(chunks, 2, affine.shape[1])
        dx, d_weight, d_bias = torch.empty_like(x), affine.new_empty(width), affine.new_empty(width)
        _sum_gradients(chunks, partials, upstream, picked, affine, rows, chunk_rows, width)
        _finalise_gradients(1, d_weight, d_bias, partials, affine, chunks, ctx.share, width)
        grain = ELEMENTS_A_THREAD // (group * width) + 1
        _spread_gradients(rows, dx, upstream, x, picked, slots, affine, partials, group, width, grain=grain)
        return dx, d_weight, d_bias, None, None


def batch_norm_relu(x: Tensor, norm: nn.BatchNorm1d, pool: bool) -> Tensor:
    return BatchNormRelu.apply(x.contiguous(), norm.weight, norm.bias, norm, pool)
