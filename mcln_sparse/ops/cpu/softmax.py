"""The work between attention's matrix products, on one tile of scores.

A tile is [keys, QUERIES] with queries along the lanes, so the softmax needs no sums across lanes and a
query's gate stays in registers. `place` is [9, QUERIES]: each query's position, then its gate. `dropout` is
the seed, the threshold and the tile's position in the random stream.
"""

import math

from mcln_sparse.ops.cpu import simd
from mcln_sparse.ops.cpu.blocks import fill
from mcln_sparse.ops.cpu.launch import helper
from mcln_sparse.ops.cpu.lowering import LANES
from mcln_sparse.ops.cpu.matmul import store_paired
from mcln_sparse.ops.cpu.simd import Pointer, Vector, fma, load, store, where
from mcln_sparse.ops.cpu.vector_math import exp2, inverse_root, kept, reciprocal
from mcln_sparse.ops.plain import DISTANCE_EPSILON, GATE_FLOOR

QUERIES = 64
GATE_TERMS = 6
LOG2_E = math.log2(math.e)
NO_SCORE = -1e30
"""Where the running maximum starts: finite, so that a query without keys gives 0 and not NaN."""
_CLOSED = math.log2(1 / GATE_FLOOR - 1)


@helper()
def hide_keys(scores: Pointer, keys: int, mask: Pointer, masked: bool) -> None:
    """Rule out masked keys, and the one that pads an odd count."""
    for key in range(keys + keys % 2):
        if key == keys or (masked and not mask[key]):
            fill(scores + key * QUERIES, QUERIES, -math.inf)


@helper()
def _load_place(place: Pointer) -> tuple:
    position = load(place), load(place + QUERIES), load(place + 2 * QUERIES)
    gate = place + 3 * QUERIES
    first = load(gate) * -LOG2_E, load(gate + QUERIES) * -LOG2_E, load(gate + 2 * QUERIES) * -LOG2_E
    rest = (
        load(gate + 3 * QUERIES) * -LOG2_E,
        load(gate + 4 * QUERIES) * -LOG2_E,
        load(gate + 5 * QUERIES) * -LOG2_E,
    )
    return position + first + rest


@helper()
def _gate(place: tuple, key_xyz: Pointer, precise: bool) -> tuple[Vector, Vector, tuple]:
    """The floored sigmoid, the slope of its logarithm, and the five relations."""
    x, y, z, bias, w0, w1, w2, w3, w4 = place
    dx, dy, dz = x - key_xyz[0], y - key_xyz[1], z - key_xyz[2]
    flat_squared = fma(dx, dx, fma(dy, dy, DISTANCE_EPSILON))
    squared = fma(dz, dz, flat_squared)
    per_flat, per_distance = inverse_root(flat_squared, precise), inverse_root(squared, precise)
    f0, f1, f2 = squared * per_distance, dz * per_distance, flat_squared * per_flat * per_distance
    f3, f4 = dy * per_flat, dx * per_flat
    exponent = fma(w2, f2, fma(w1, f1, fma(w0, f0, fma(w4, f4, fma(w3, f3, bias)))))
    odds = exp2(simd.minimum(exponent, _CLOSED), precise)
    sigmoid = reciprocal(odds + 1.0, precise)
    return sigmoid, where(exponent < _CLOSED, odds * sigmoid, 0.0), (f0, f1, f2, f3, f4)


@helper(inline=False)
def weigh_scores(
    weights: Pointer,
    sums: Pointer,
    depth: int,
    running: Pointer,
    scores: Pointer,
    keys: int,
    queries: int,
    scale: float,
    spatial: bool,
    place: Pointer,
    key_xyz: Pointer,
    dropout: tuple,
) -> None:
    """One step of the online softmax. Writes paired `weights` that still lack the normaliser.

    Updates `running` [2, QUERIES], the exponents' maximum and the normaliser, and rescales `sums` [depth, QUERIES].
    """
    precise = simd.is_float32(weights)
    seed, threshold, position = dropout
    for lane in range(0, queries, LANES):
        top_even = top_odd = simd.full(NO_SCORE)
        for key in range(0, keys, 2):
            top_even = simd.maximum(top_even, load(scores + key * QUERIES + lane))
            top_odd = simd.maximum(top_odd, load(scores + (key + 1) * QUERIES + lane))
        top = simd.maximum(load(running + lane), simd.maximum(top_even, top_odd) * scale)
        decay = exp2(load(running + lane) - top, True)
        for row in range(depth):
            store(sums + row * QUERIES + lane, load(sums + row * QUERIES + lane) * decay)
        normaliser, shift = load(running + QUERIES + lane) * decay, 0.0 - top
        if spatial:
            # The gate is at least 1e-6, so the maximum need not include it.
            own_place = _load_place(place + lane)
        for key in range(0, keys, 2):
            even = exp2(fma(load(scores + key * QUERIES + lane), scale, shift), precise)
            odd = exp2(fma(load(scores + (key + 1) * QUERIES + lane), scale, shift), precise)
            if spatial:
                even *= _gate(own_place, key_xyz + 3 * key, precise)[0]
                odd *= _gate(own_place, key_xyz + 3 * min(key + 1, keys - 1), precise)[0]
            normaliser += even + odd
            if threshold:
                keep_even, keep_odd = kept(seed, position + (key >> 1) * QUERIES + lane, threshold)
                even, odd = where(keep_even, even, 0.0), where(keep_odd, odd, 0.0)
            store_paired(weights + key * QUERIES, QUERIES, lane, even, odd)
        store(running + lane, top)
        store(running + QUERIES + lane, normaliser)


@helper()
def _add_terms(sums: tuple, slope: Vector, relations: tuple) -> tuple:
    bias, w0, w1, w2, w3, w4 = sums
    f0, f1, f2, f3, f4 = relations
    return (
        bias + slope,
        fma(slope, f0, w0),
        fma(slope, f1, w1),
        fma(slope, f2, w2),
        fma(slope, f3, w3),
        fma(slope, f4, w4),
    )


@helper(inline=False)
def differentiate_scores(
    weights: Pointer,
    score_rows: Pointer,
    score_pairs: Pointer,
    gate_sums: Pointer,
    scores: Pointer,
    weight_gradients: Pointer,
    statistics: Pointer,
    mean_gradients: Pointer,
    keys: int,
    queries: int,
    scale: float,
    spatial: bool,
    place: Pointer,
    key_xyz: Pointer,
    dropout: tuple,
    keep_scale: float,
) -> None:
    """Writes the final `weights` as rows and the scores' gradient in both layouts; adds to `gate_sums` [6, QUERIES].

    `statistics` [2, QUERIES] holds the exponents' maximum and 1 / the normaliser. `scores` is used up.
    """
    precise = simd.is_float32(weights)
    seed, threshold, position = dropout
    for lane in range(0, queries, LANES):
        shift, share = 0.0 - load(statistics + lane), load(statistics + QUERIES + lane)
        mean, zero = load(mean_gradients + lane), simd.full(0.0)
        terms = (zero, zero, zero, zero, zero, zero)
        if spatial:
            own_place = _load_place(place + lane)
        for key in range(keys + keys % 2):
            cell = key * QUERIES + lane
            weight = exp2(fma(load(scores + cell), scale, shift), precise) * share
            factor = simd.full(keep_scale)
            if threshold:
                factor = where(
                    kept(seed, position + (key >> 1) * QUERIES + lane, threshold)[key & 1], factor, 0.0
                )
            excess = load(weight_gradients + cell) * factor - mean
            if spatial:
                sigmoid, slope, relations = _gate(own_place, key_xyz + 3 * min(key, keys - 1), precise)
                weight *= sigmoid
                terms = _add_terms(terms, weight * excess * slope, relations)
            store(weights + cell, weight * factor)
            store(scores + cell, weight * excess * (simd.full(scale) / LOG2_E))
        for key in range(0, keys, 2):
            even, odd = load(scores + key * QUERIES + lane), load(scores + (key + 1) * QUERIES + lane)
            store(score_rows + key * QUERIES + lane, even)
            store(score_rows + (key + 1) * QUERIES + lane, odd)
            store_paired(score_pairs + key * QUERIES, QUERIES, lane, even, odd)
        if spatial:
            for term in range(GATE_TERMS):
                store(
                    gate_sums + term * QUERIES + lane, load(gate_sums + term * QUERIES + lane) + terms[term]
                )
