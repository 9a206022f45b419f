"""Spatial attention in Triton, after FlashAttention: scores and gates exist only as tiles in registers.

Tensors are contiguous [B, LENGTH, HEADS, channels]. A program has one block of rows of one head. The
backward pass runs once by queries and once by keys, so it needs no atomics and is repeatable.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from mcln_sparse.ops.plain import DISTANCE_EPSILON, GATE_FLOOR

_EPSILON = tl.constexpr(DISTANCE_EPSILON)
_CLOSED = tl.constexpr(math.log(1 / GATE_FLOOR - 1))
_OWN, _OTHER = tl.constexpr(64), tl.constexpr(32)
"""The rows that a program owns, and those of the other side that it meets in each step."""


@triton.jit
def _rows(start: int, SIZE: tl.constexpr, LENGTH: tl.constexpr, HEADS: tl.constexpr) -> tl.tuple:
    """Flat indices of some points and of this program's head at each, and which of them exist."""
    local = start + tl.arange(0, SIZE)
    point = (tl.program_id(0) // HEADS).to(tl.int64) * LENGTH + local
    return point, point * HEADS + tl.program_id(0) % HEADS, local < LENGTH


@triton.jit
def _cells(row: tl.tensor, real: tl.tensor, DEPTH: tl.constexpr, PADDED: tl.constexpr) -> tl.tuple:
    channel = tl.arange(0, PADDED)[None, :]
    return row[:, None] * DEPTH + channel, real[:, None] & (channel < DEPTH)


@triton.jit
def _three(pointers: tl.tensor, real: tl.tensor) -> tl.tuple:
    return tl.load(pointers, real, 0.0), tl.load(pointers + 1, real, 0.0), tl.load(pointers + 2, real, 0.0)


@triton.jit
def _dot(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.dot(a.to(b.dtype), b, input_precision="tf32x3")


@triton.jit
def _gate(own_xyz: tl.tuple, key_xyz: tl.tuple, first: tl.tuple, rest: tl.tuple) -> tl.tuple:
    """[queries, keys] each: the floored sigmoid, the slope of its logarithm, and the five relations."""
    dx = own_xyz[0][:, None] - key_xyz[0][None, :]
    dy = own_xyz[1][:, None] - key_xyz[1][None, :]
    dz = own_xyz[2][:, None] - key_xyz[2][None, :]
    flat_squared = dx * dx + dy * dy + _EPSILON
    squared = flat_squared + dz * dz
    per_flat, per_distance = tl.rsqrt(flat_squared), tl.rsqrt(squared)
    f0, f1, f2 = squared * per_distance, dz * per_distance, flat_squared * per_flat * per_distance
    f3, f4 = dy * per_flat, dx * per_flat
    logit = first[0][:, None] + first[1][:, None] * f0 + first[2][:, None] * f1
    logit += rest[0][:, None] * f2 + rest[1][:, None] * f3 + rest[2][:, None] * f4
    odds = tl.exp(tl.where(logit < -_CLOSED, _CLOSED, -logit))
    sigmoid = 1 / (1 + odds)
    return sigmoid, tl.where(logit < -_CLOSED, 0.0, odds * sigmoid), (f0, f1, f2, f3, f4)


@triton.jit
def _scores(q: tl.tensor, k: tl.tensor, real_key: tl.tensor, scale: float) -> tl.tensor:
    return tl.where(real_key[None, :], _dot(q, tl.trans(k)) * scale, float("-inf"))


@triton.jit
def _forward(
    output: tl.tensor, log_sums: tl.tensor,
    query: tl.tensor, key: tl.tensor, value: tl.tensor, gate: tl.tensor, xyz: tl.tensor, scale: float,
    LENGTH: tl.constexpr, HEADS: tl.constexpr, DEPTH: tl.constexpr, PADDED: tl.constexpr,
) -> None:  # fmt: skip
    point, row, real = _rows(tl.program_id(1) * _OWN, _OWN, LENGTH, HEADS)
    cells, filled = _cells(row, real, DEPTH, PADDED)
    q, own_xyz = tl.load(query + cells, filled, 0.0), _three(xyz + 3 * point, real)
    first, rest = _three(gate + 6 * row, real), _three(gate + 6 * row + 3, real)
    top, normaliser = tl.full([_OWN], float("-inf"), tl.float32), tl.zeros([_OWN], tl.float32)
    sums = tl.zeros([_OWN, PADDED], tl.float32)
    for start in range(0, LENGTH, _OTHER):
        key_point, key_row, real_key = _rows(start, _OTHER, LENGTH, HEADS)
        key_cells, key_filled = _cells(key_row, real_key, DEPTH, PADDED)
        scores = _scores(q, tl.load(key + key_cells, key_filled, 0.0), real_key, scale)
        sigmoid = _gate(own_xyz, _three(xyz + 3 * key_point, real_key), first, rest)[0]
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_top[:, None]) * sigmoid, tl.exp(top - new_top)
        earlier = normaliser * decay
        top, normaliser = new_top, earlier + tl.sum(weights, 1)
        # Normalising at every step keeps weights near the gate's floor within float16's range.
        share, v = 1 / normaliser, tl.load(value + key_cells, key_filled, 0.0)
        sums = sums * (earlier * share)[:, None] + _dot(weights * share[:, None], v)
    tl.store(output + cells, sums, filled)
    tl.store(log_sums + row, top + tl.log(normaliser), real)


@triton.jit
def _differentiate(
    scores: tl.tensor,
    sigmoid: tl.tensor,
    log_sum: tl.tensor,
    upstream: tl.tensor,
    v: tl.tensor,
    mean: tl.tensor,
) -> tl.tuple:
    """The attention weights, and the gradient of the scores."""
    weights = tl.exp(scores - log_sum[:, None]) * sigmoid
    return weights, weights * (_dot(upstream, tl.trans(v)) - mean[:, None])


@triton.jit
def _backward_by_query(
    d_query: tl.tensor, d_gate: tl.tensor, d_output: tl.tensor, means: tl.tensor, log_sums: tl.tensor,
    query: tl.tensor, key: tl.tensor, value: tl.tensor, gate: tl.tensor, xyz: tl.tensor, scale: float,
    LENGTH: tl.constexpr, HEADS: tl.constexpr, DEPTH: tl.constexpr, PADDED: tl.constexpr,
) -> None:  # fmt: skip
    point, row, real = _rows(tl.program_id(1) * _OWN, _OWN, LENGTH, HEADS)
    cells, filled = _cells(row, real, DEPTH, PADDED)
    q, upstream = tl.load(query + cells, filled, 0.0), tl.load(d_output + cells, filled, 0.0)
    log_sum, mean = tl.load(log_sums + row, real, 0.0), tl.load(means + row, real, 0.0)
    own_xyz = _three(xyz + 3 * point, real)
    first, rest = _three(gate + 6 * row, real), _three(gate + 6 * row + 3, real)
    sums, terms = tl.zeros([_OWN, PADDED], tl.float32), tl.zeros([_OWN, 8], tl.float32)
    term = tl.arange(0, 8)[None, :]
    for start in range(0, LENGTH, _OTHER):
        key_point, key_row, real_key = _rows(start, _OTHER, LENGTH, HEADS)
        key_cells, key_filled = _cells(key_row, real_key, DEPTH, PADDED)
        k, v = tl.load(key + key_cells, key_filled, 0.0), tl.load(value + key_cells, key_filled, 0.0)
        sigmoid, slope, relations = _gate(own_xyz, _three(xyz + 3 * key_point, real_key), first, rest)
        d_scores = _differentiate(_scores(q, k, real_key, scale), sigmoid, log_sum, upstream, v, mean)[1]
        sums += _dot(d_scores, k)
        d_logits = d_scores * slope
        terms += tl.where(term == 0, tl.sum(d_logits, 1)[:, None], 0.0)
        for index in tl.static_range(5):
            terms += tl.where(term == index + 1, tl.sum(d_logits * relations[index], 1)[:, None], 0.0)
    tl.store(d_query + cells, sums * scale, filled)
    tl.store(d_gate + 6 * row[:, None] + term, terms, real[:, None] & (term < 6))


@triton.jit
def _backward_by_key(
    d_key: tl.tensor, d_value: tl.tensor, d_output: tl.tensor, means: tl.tensor, log_sums: tl.tensor,
    query: tl.tensor, key: tl.tensor, value: tl.tensor, gate: tl.tensor, xyz: tl.tensor, scale: float,
    LENGTH: tl.constexpr, HEADS: tl.constexpr, DEPTH: tl.constexpr, PADDED: tl.constexpr,
) -> None:  # fmt: skip
    key_point, key_row, real_key = _rows(tl.program_id(1) * _OWN, _OWN, LENGTH, HEADS)
    key_cells, key_filled = _cells(key_row, real_key, DEPTH, PADDED)
    k, v = tl.load(key + key_cells, key_filled, 0.0), tl.load(value + key_cells, key_filled, 0.0)
    key_xyz = _three(xyz + 3 * key_point, real_key)
    key_sums, value_sums = tl.zeros([_OWN, PADDED], tl.float32), tl.zeros([_OWN, PADDED], tl.float32)
    for start in range(0, LENGTH, _OTHER):
        point, row, real = _rows(start, _OTHER, LENGTH, HEADS)
        cells, filled = _cells(row, real, DEPTH, PADDED)
        q, upstream = tl.load(query + cells, filled, 0.0), tl.load(d_output + cells, filled, 0.0)
        log_sum, mean = tl.load(log_sums + row, real, 0.0), tl.load(means + row, real, 0.0)
        first, rest = _three(gate + 6 * row, real), _three(gate + 6 * row + 3, real)
        sigmoid = _gate(_three(xyz + 3 * point, real), key_xyz, first, rest)[0]
        weights, d_scores = _differentiate(
            _scores(q, k, real_key, scale), sigmoid, log_sum, upstream, v, mean
        )
        value_sums += _dot(tl.trans(weights), upstream)
        key_sums += _dot(tl.trans(d_scores), q)
    tl.store(d_key + key_cells, key_sums * scale, key_filled)
    tl.store(d_value + key_cells, value_sums, key_filled)


def _launch(kernel: Any, own: tuple[Tensor, ...], inputs: tuple[Tensor, ...]) -> None:
    batch, length, heads, depth = inputs[0].shape
    padded = max(16, triton.next_power_of_2(depth))
    grid = (batch * heads, triton.cdiv(length, _OWN.value))
    kernel[grid](
        *own, *inputs, depth**-0.5, LENGTH=length, HEADS=heads, DEPTH=depth, PADDED=padded, num_stages=2
    )


class _SpatialAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        output = torch.empty_like(inputs[0])
        log_sums = output.new_empty(output.shape[:3], dtype=torch.float32)
        _launch(_forward, (output, log_sums), inputs)
        ctx.save_for_backward(output, log_sums, *inputs)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple:
        output, log_sums, *inputs = ctx.saved_tensors
        d_query, d_key, d_value, d_gate = map(torch.empty_like, inputs[:4])
        upstream = upstream.contiguous()
        shared = upstream, (upstream.float() * output).sum(-1), log_sums
        _launch(_backward_by_query, (d_query, d_gate, *shared), tuple(inputs))
        _launch(_backward_by_key, (d_key, d_value, *shared), tuple(inputs))
        return d_query, d_key, d_value, d_gate, None


def spatial_attention(query: Tensor, key: Tensor, value: Tensor, xyz: Tensor, gate: Tensor) -> Tensor:
    inputs = query, key, value, gate.float(), xyz.float()
    return _SpatialAttention.apply(*(tensor.contiguous() for tensor in inputs))
