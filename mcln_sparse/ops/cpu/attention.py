"""Attention, forward and backward, a tile of scores at a time: no [queries, keys] matrix is ever stored."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mcln_sparse.ops.cpu import simd
from mcln_sparse.ops.cpu.blocks import (
    fill,
    read_paired,
    read_rows,
    read_transposed,
    rounded_up,
    write_rows,
    write_transposed,
)
from mcln_sparse.ops.cpu.launch import helper, kernel
from mcln_sparse.ops.cpu.lowering import LANES
from mcln_sparse.ops.cpu.matmul import matmul, operand_like
from mcln_sparse.ops.cpu.simd import Pointer, load, on_stack, store
from mcln_sparse.ops.cpu.softmax import (
    GATE_TERMS,
    LOG2_E,
    NO_SCORE,
    QUERIES,
    differentiate_scores,
    hide_keys,
    weigh_scores,
)
from mcln_sparse.ops.cpu.vector_math import dropout_arguments

KEYS = 48
"""With QUERIES, the tile: it and its companions fit the first-level cache."""
_TILE = KEYS * QUERIES
_PLACE = (3 + LANES) * QUERIES


@helper()
def _keys_in_use(mask: Pointer, masked: bool, keys: int) -> int:
    while masked and keys > 0 and not mask[keys - 1]:
        keys -= 1
    return keys


@helper()
def _read_place(
    place: Pointer, xyz: Pointer, gate: Pointer, row: int, head: int, heads: int, rows: int
) -> None:
    read_transposed(place, QUERIES, xyz + 3 * row, 3, rows, 3)
    gate = gate + (row * heads + head) * GATE_TERMS
    read_transposed(place + 3 * QUERIES, QUERIES, gate, heads * GATE_TERMS, rows, GATE_TERMS)


@kernel
def _forward(
    begin: int, end: int, output: Pointer, statistics: Pointer,
    query: Pointer, query_stride: int, key: Pointer, key_stride: int, value: Pointer, value_stride: int,
    mask: Pointer, masked: bool, xyz: Pointer, gate: Pointer, spatial: bool,
    queries: int, keys: int, heads: int, depth: int, scale: float,
    seed: int, threshold: int, keep_scale: float,
) -> None:  # fmt: skip
    """A task is one block of queries of one head of one sample."""
    width, even_depth, even_keys = rounded_up(depth, LANES), rounded_up(depth, 2), rounded_up(keys, 2)
    blocks = rounded_up(queries, QUERIES) // QUERIES
    operand, real = operand_like(query), simd.float32()
    key_rows = simd.allocate(operand, 2 * even_keys * width)
    value_pairs = key_rows + even_keys * width
    query_pairs, weights = on_stack(operand, width * QUERIES), on_stack(operand, _TILE)
    sums, scores, place = on_stack(real, width * QUERIES), on_stack(real, _TILE), on_stack(real, _PLACE)
    for task in range(begin, end):
        unit, block = divmod(task, blocks)
        sample, head = divmod(unit, heads)
        first_key, row, column = sample * keys, sample * queries + block * QUERIES, head * depth
        used, rows = _keys_in_use(mask + first_key, masked, keys), min(QUERIES, queries - block * QUERIES)
        lanes, running = rounded_up(rows, LANES), statistics + task * 2 * QUERIES
        if task == begin or block == 0:
            read_rows(key_rows, width, key + first_key * key_stride + column, key_stride, used, depth)
            read_paired(
                value_pairs, width, value + first_key * value_stride + column, value_stride, used, depth
            )
        read_transposed(sums, QUERIES, query + row * query_stride + column, query_stride, rows, depth)
        read_paired(query_pairs, QUERIES, sums, QUERIES, depth, lanes)
        if spatial:
            _read_place(place, xyz, gate, row, head, heads, rows)
        fill(sums, depth * QUERIES, 0.0)
        fill(running, QUERIES, NO_SCORE)
        fill(running + QUERIES, QUERIES, 0.0)
        for start in range(0, used, KEYS):
            count = min(KEYS, used - start)
            even_count, at = rounded_up(count, 2), start * width
            matmul(
                scores,
                QUERIES,
                key_rows + at,
                width,
                False,
                query_pairs,
                QUERIES,
                count,
                lanes,
                even_depth,
                False,
            )
            hide_keys(scores, count, mask + first_key + start, masked)
            dropout = (seed, threshold, (task * even_keys + start) // 2 * QUERIES)
            key_xyz = xyz + 3 * (first_key + start)
            weigh_scores(
                weights, sums, depth, running, scores, count, rows, scale, spatial, place, key_xyz, dropout
            )
            matmul(
                sums, QUERIES, value_pairs + at, width, True, weights, QUERIES, depth, lanes, even_count, True
            )
        for lane in range(0, rows, LANES):
            normaliser = load(running + QUERIES + lane)
            share = simd.where(normaliser == 0.0, 0.0, 1.0 / normaliser)
            store(running + QUERIES + lane, share)
            for cell in range(lane, depth * QUERIES, QUERIES):
                store(sums + cell, load(sums + cell) * (share * keep_scale))
        write_transposed(output + row * heads * depth + column, heads * depth, sums, QUERIES, rows, depth)
    simd.free(key_rows)


@kernel
def _backward(
    begin: int, end: int, d_query: Pointer, d_key: Pointer, d_value: Pointer, d_gate: Pointer,
    d_output: Pointer, output: Pointer, statistics: Pointer,
    query: Pointer, query_stride: int, key: Pointer, key_stride: int, value: Pointer, value_stride: int,
    mask: Pointer, masked: bool, xyz: Pointer, gate: Pointer, spatial: bool,
    queries: int, keys: int, heads: int, depth: int, scale: float,
    seed: int, threshold: int, keep_scale: float,
) -> None:  # fmt: skip
    """A task is one head of one sample, so no two threads add to the same key."""
    width, even_depth, even_keys = rounded_up(depth, LANES), rounded_up(depth, 2), rounded_up(keys, 2)
    blocks, stride = rounded_up(queries, QUERIES) // QUERIES, heads * depth
    operand, real, per_keys, per_block = (
        operand_like(query),
        simd.float32(),
        even_keys * width,
        width * QUERIES,
    )
    key_rows, key_sums = simd.allocate(operand, 3 * per_keys), simd.allocate(real, 2 * per_keys)
    key_pairs, value_rows, value_sums = key_rows + per_keys, key_rows + 2 * per_keys, key_sums + per_keys
    # "Across" operands are [depth, queries], "down" ones [queries, depth].
    query_across, query_down = on_stack(operand, per_block), on_stack(operand, per_block)
    upstream_across, upstream_down = on_stack(operand, per_block), on_stack(operand, per_block)
    weights, score_rows, score_pairs = (
        on_stack(operand, _TILE),
        on_stack(operand, _TILE),
        on_stack(operand, _TILE),
    )
    scores, weight_gradients, place = on_stack(real, _TILE), on_stack(real, _TILE), on_stack(real, _PLACE)
    sums, outputs = on_stack(real, per_block), on_stack(real, per_block)
    gate_sums, means = on_stack(real, LANES * QUERIES), on_stack(real, QUERIES)
    for unit in range(begin, end):
        sample, head = divmod(unit, heads)
        first_key, column = sample * keys, head * depth
        used = _keys_in_use(mask + first_key, masked, keys)
        read_rows(key_rows, width, key + first_key * key_stride + column, key_stride, used, depth)
        read_paired(key_pairs, width, key + first_key * key_stride + column, key_stride, used, depth)
        read_rows(value_rows, width, value + first_key * value_stride + column, value_stride, used, depth)
        fill(key_sums, 2 * per_keys, 0.0)
        for block in range(blocks):
            task, row = unit * blocks + block, sample * queries + block * QUERIES
            rows, own = min(QUERIES, queries - block * QUERIES), row * stride + column
            lanes, even_rows = rounded_up(rows, LANES), rounded_up(rows, 2)
            read_paired(query_down, width, query + row * query_stride + column, query_stride, rows, depth)
            read_transposed(sums, QUERIES, query + row * query_stride + column, query_stride, rows, depth)
            read_paired(query_across, QUERIES, sums, QUERIES, depth, lanes)
            read_paired(upstream_down, width, d_output + own, stride, rows, depth)
            read_transposed(sums, QUERIES, d_output + own, stride, rows, depth)
            read_paired(upstream_across, QUERIES, sums, QUERIES, depth, lanes)
            read_transposed(outputs, QUERIES, output + own, stride, rows, depth)
            for lane in range(0, rows, LANES):
                mean = simd.full(0.0)
                for cell in range(lane, depth * QUERIES, QUERIES):
                    mean = simd.fma(load(sums + cell), load(outputs + cell), mean)
                store(means + lane, mean)
            fill(sums, depth * QUERIES, 0.0)
            if spatial:
                _read_place(place, xyz, gate, row, head, heads, rows)
                fill(gate_sums, GATE_TERMS * QUERIES, 0.0)
            for start in range(0, used, KEYS):
                count = min(KEYS, used - start)
                even, at = rounded_up(count, 2), start * width
                for target, left, right in (
                    (scores, key_rows, query_across),
                    (weight_gradients, value_rows, upstream_across),
                ):
                    matmul(
                        target,
                        QUERIES,
                        left + at,
                        width,
                        False,
                        right,
                        QUERIES,
                        even,
                        lanes,
                        even_depth,
                        False,
                    )
                hide_keys(scores, count, mask + first_key + start, masked)
                differentiate_scores(
                    weights, score_rows, score_pairs, gate_sums, scores, weight_gradients,
                    statistics + task * 2 * QUERIES, means, count, rows, scale,
                    spatial, place, xyz + 3 * (first_key + start),
                    (seed, threshold, (task * even_keys + start) // 2 * QUERIES), keep_scale,
                )  # fmt: skip
                for target, left, right in (
                    (value_sums, weights, upstream_down),
                    (key_sums, score_rows, query_down),
                ):
                    matmul(
                        target + at, width, left, QUERIES, False, right, width, count, width, even_rows, True
                    )
                matmul(
                    sums, QUERIES, key_pairs + at, width, True, score_pairs, QUERIES, depth, lanes, even, True
                )
            write_transposed(d_query + own, stride, sums, QUERIES, rows, depth)
            if spatial:
                own_gate = d_gate + (row * heads + head) * GATE_TERMS
                write_transposed(own_gate, heads * GATE_TERMS, gate_sums, QUERIES, rows, GATE_TERMS)
        write_rows(d_key + first_key * stride + column, stride, key_sums, width, keys, depth)
        write_rows(d_value + first_key * stride + column, stride, value_sums, width, keys, depth)
    simd.free(key_rows)
    simd.free(key_sums)


def _as_rows(tensor: Tensor) -> Tensor:
    """The tensor itself if its [heads, depth] rows are dense and evenly spaced, as in a packed projection."""
    batch, length, _, depth = tensor.shape
    per_sample, per_row, per_head, per_channel = tensor.stride()
    evenly_spaced = batch == 1 or per_sample == length * per_row
    if evenly_spaced and (per_head, per_channel) == (depth, 1):
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def _arguments(query: Tensor, key: Tensor, value: Tensor, gate: Tensor, xyz: Tensor, mask: Tensor) -> tuple:
    _, queries, heads, depth = query.shape
    return (
        *(query, query.stride(1), key, key.stride(1), value, value.stride(1)),
        *(mask, mask.numel() > 0, xyz, gate, gate.numel() > 0),
        *(queries, key.shape[1], heads, depth, LOG2_E * depth**-0.5),
    )


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dropout: float, *inputs: Tensor) -> Tensor:
        batch, queries, heads, _ = inputs[0].shape
        tasks = batch * heads * -(-queries // QUERIES)
        output = inputs[0].new_empty(inputs[0].shape)
        statistics = output.new_empty(tasks, 2, QUERIES, dtype=torch.float32)
        ctx.dropout = dropout_arguments(dropout)
        _forward(tasks, output, statistics, *_arguments(*inputs), *ctx.dropout)
        ctx.save_for_backward(output, statistics, *inputs)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple:
        output, statistics, *inputs = ctx.saved_tensors
        gradients = [tensor.new_empty(tensor.shape) for tensor in inputs[:4]]
        batch, _, heads, _ = output.shape
        upstream = d_output.contiguous()
        _backward(batch * heads, *gradients, upstream, output, statistics, *_arguments(*inputs), *ctx.dropout)
        return None, *gradients, None, None


def attention(query: Tensor, key: Tensor, value: Tensor, key_mask: Tensor | None, dropout: float) -> Tensor:
    absent = query.new_empty(0, dtype=torch.float32)
    mask = absent.bool() if key_mask is None else key_mask.contiguous()
    return _Attention.apply(dropout, *map(_as_rows, (query, key, value)), absent, absent, mask)


def spatial_attention(query: Tensor, key: Tensor, value: Tensor, xyz: Tensor, gate: Tensor) -> Tensor:
    geometry = gate.float().contiguous(), xyz.float().contiguous()
    return _Attention.apply(
        0.0, *map(_as_rows, (query, key, value)), *geometry, xyz.new_empty(0, dtype=torch.bool)
    )
