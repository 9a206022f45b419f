"""Dropout, alone or fused with a residual connection and layer norm. No mask is stored."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from mcln_sparse.ops.cpu import simd
from mcln_sparse.ops.cpu.blocks import fill, rounded_up
from mcln_sparse.ops.cpu.launch import ELEMENTS_A_THREAD, helper, kernel, row_chunks
from mcln_sparse.ops.cpu.lowering import LANES
from mcln_sparse.ops.cpu.simd import Pointer, fma, load, store, where
from mcln_sparse.ops.cpu.vector_math import dropout_arguments, kept

_PAIR = 2 * LANES


@helper()
def _drop(target: Pointer, source: Pointer, count: int, position: int, dropout: tuple) -> None:
    """`position` is where these elements start in the random stream."""
    seed, threshold, keep_scale = dropout
    for start in range(0, count, _PAIR):
        first, second = (
            load(source + start, count - start),
            load(source + start + LANES, count - start - LANES),
        )
        if threshold:
            keep_first, keep_second = kept(seed, position + start, threshold)
            first *= where(keep_first, simd.full(keep_scale), 0.0)
            second *= where(keep_second, simd.full(keep_scale), 0.0)
        store(target + start, first, count - start)
        store(target + start + LANES, second, count - start - LANES)


@kernel
def _drop_all(
    begin: int,
    end: int,
    target: Pointer,
    source: Pointer,
    count: int,
    seed: int,
    threshold: int,
    scale: float,
) -> None:
    for task in range(begin, end):
        start = task * ELEMENTS_A_THREAD
        _drop(
            target + start,
            source + start,
            min(ELEMENTS_A_THREAD, count - start),
            start,
            (seed, threshold, scale),
        )


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, p: float) -> Tensor:
        ctx.dropout = dropout_arguments(p)
        return Dropout._drop(ctx, x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return Dropout._drop(ctx, upstream), None

    @staticmethod
    def _drop(ctx: Any, x: Tensor) -> Tensor:
        result = x.new_empty(x.shape)
        _drop_all(-(-x.numel() // ELEMENTS_A_THREAD), result, x.contiguous(), x.numel(), *ctx.dropout)
        return result


@helper()
def _centre_row(
    centred: Pointer, x: Pointer, y: Pointer, row: int, width: int, eps: float, dropout: tuple
) -> float:
    """Writes x + dropout(y) less its mean, zero-padded to whole vectors. Returns 1 / its deviation."""
    fill(centred + width // LANES * LANES, 1, 0.0)
    _drop(centred, y + row * width, width, row * rounded_up(width, _PAIR), dropout)
    sums, squares = simd.full(0.0), simd.full(0.0)
    for column in range(0, width, LANES):
        values = load(centred + column) + load(x + row * width + column, width - column)
        store(centred + column, values)
        sums += values
    mean = simd.full(simd.total(sums)) / width
    for column in range(0, width, LANES):
        values = where(simd.count_from(column) < width, load(centred + column) - mean, 0.0)
        store(centred + column, values)
        squares = fma(values, values, squares)
    return 1 / math.sqrt(simd.total(squares) / width + eps)


@kernel
def _forward(
    begin: int, end: int, output: Pointer, x: Pointer, y: Pointer, weight: Pointer, bias: Pointer,
    width: int, eps: float, seed: int, threshold: int, scale: float,
) -> None:  # fmt: skip
    centred = simd.allocate(weight, width + _PAIR)
    for row in range(begin, end):
        inverse = _centre_row(centred, x, y, row, width, eps, (seed, threshold, scale))
        for column in range(0, width, LANES):
            present, normal = width - column, load(centred + column) * inverse
            result = fma(normal, load(weight + column, present), load(bias + column, present))
            store(output + row * width + column, result, present)
    simd.free(centred)


@kernel
def _backward(
    begin: int, end: int, dx: Pointer, dy: Pointer, partials: Pointer, upstream: Pointer,
    x: Pointer, y: Pointer, weight: Pointer, rows: int, chunk_rows: int,
    width: int, eps: float, seed: int, threshold: int, scale: float,
) -> None:  # fmt: skip
    """A task is a chunk of rows, with its own sums in `partials` [chunks, 2, padded width]."""
    centred, padded = simd.allocate(weight, width + _PAIR), rounded_up(width, LANES)
    for chunk in range(begin, end):
        d_weight, d_bias = partials + 2 * chunk * padded, partials + (2 * chunk + 1) * padded
        fill(d_weight, 2 * padded, 0.0)
        for row in range(chunk * chunk_rows, min(rows, (chunk + 1) * chunk_rows)):
            inverse = _centre_row(centred, x, y, row, width, eps, (seed, threshold, scale))
            sums, projections = simd.full(0.0), simd.full(0.0)
            for column in range(0, width, LANES):
                normal = load(centred + column) * inverse
                gradient = load(upstream + row * width + column, width - column)
                store(d_weight + column, fma(gradient, normal, load(d_weight + column)))
                store(d_bias + column, gradient + load(d_bias + column))
                gradient *= load(weight + column, width - column)
                sums, projections = sums + gradient, fma(gradient, normal, projections)
            mean, slope = simd.total(sums) / width, simd.total(projections) / width * inverse
            for column in range(0, width, LANES):
                present = width - column
                gradient = load(upstream + row * width + column, present) * load(weight + column, present)
                gradient = (gradient - mean - load(centred + column) * slope) * inverse
                store(centred + column, gradient)
                store(dx + row * width + column, gradient, present)
            _drop(dy + row * width, centred, width, row * rounded_up(width, _PAIR), (seed, threshold, scale))
    simd.free(centred)


class AddDropoutNorm(torch.autograd.Function):
    """x and y are contiguous and of one shape."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, weight: Tensor, bias: Tensor, eps: float, p: float) -> Tensor:
        output, width = torch.empty_like(y), y.shape[-1]
        ctx.settings = (width, eps, *dropout_arguments(p))
        ctx.save_for_backward(x, y, weight)
        _forward(
            y.numel() // width,
            output,
            x,
            y,
            weight,
            bias,
            *ctx.settings,
            grain=ELEMENTS_A_THREAD // width + 1,
        )
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple:
        x, y, weight = ctx.saved_tensors
        width = y.shape[-1]
        rows = y.numel() // width
        chunks, chunk_rows = row_chunks(rows, width)
        dx, dy = torch.empty_like(x), torch.empty_like(y)
        partials = weight.new_empty(chunks, 2, width + -width % LANES)
        _backward(
            chunks, dx, dy, partials, upstream.contiguous(), x, y, weight, rows, chunk_rows, *ctx.settings
        )
        return dx, dy, *partials[..., :width].sum(0), None, None


def dropout(x: Tensor, p: float) -> Tensor:
    return Dropout.apply(x, p)


def add_dropout_norm(x: Tensor, y: Tensor, norm: nn.LayerNorm, p: float) -> Tensor:
    return AddDropoutNorm.apply(x.contiguous(), y.contiguous(), norm.weight, norm.bias, norm.eps, p)
