"""The work between attention's matrix products, on one tile of scores.

A tile is [keys, QUERIES] with queries along the lanes, so the softmax needs no sums across lanes and a
query's gate is one vector a term. `place` is [9, QUERIES]: each query's position, then its gate. `dropout` is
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
_PER_KEY = GATE_TERMS * LANES
_CLOSED = math.log2(1 / GATE_FLOOR - 1)


@helper()
def hide_keys(scores: Pointer, keys: int, mask: Pointer, masked: bool) -> None:
    """Rule out masked keys, and the one that pads an odd count."""
    for key in range(keys + keys % 2):
        if key == keys or (masked and not mask[key]):
            fill(scores + key * QUERIES, QUERIES, -math.inf)


@helper()
def _relate(relations: Pointer, place: Pointer, key_xyz: Pointer, keys: int, precise: bool) -> None:
    """Writes [keys, 6, 16] for 16 queries: the exponent of the gate's odds, then the five relations.

    The gate is one long chain of dependent instructions. Short loops let the processor overlap many keys.
    """
    x, y, z, gate = load(place), load(place + QUERIES), load(place + 2 * QUERIES), place + 3 * QUERIES
    for key in range(keys + keys % 2):
        other, own = key_xyz + 3 * min(key, keys - 1), relations + key * _PER_KEY
        dx, dy, dz = x - other[0], y - other[1], z - other[2]
        flat_squared = fma(dx, dx, fma(dy, dy, DISTANCE_EPSILON))
        squared = fma(dz, dz, flat_squared)
        per_flat, per_distance = inverse_root(flat_squared, precise), inverse_root(squared, precise)
        flat = flat_squared * per_flat
        terms = squared * per_distance, dz * per_distance, flat * per_distance, dy * per_flat, dx * per_flat
        logit = load(gate)
        for term in range(1, GATE_TERMS):
            logit = fma(load(gate + term * QUERIES), terms[term - 1], logit)
            store(own + term * LANES, terms[term - 1])
        store(own, simd.minimum(logit * -LOG2_E, _CLOSED))


@helper()
def _sigmoid(exponent: Vector, precise: bool) -> Vector:
    return reciprocal(exp2(exponent, precise) + 1.0, precise)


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

    Updates `running` [2, QUERIES], the exponents' maximum and the normaliser, and rescales `sums`
    [depth, QUERIES] to match. `scale` turns a score into an exponent of 2.
    """
    precise = simd.is_float32(weights)
    seed, threshold, position = dropout
    relations = simd.on_stack(scores, (keys + 1) * _PER_KEY)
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
            _relate(relations, place + lane, key_xyz, keys, precise)
        for key in range(0, keys, 2):
            even = exp2(fma(load(scores + key * QUERIES + lane), scale, shift), precise)
            odd = exp2(fma(load(scores + (key + 1) * QUERIES + lane), scale, shift), precise)
            if spatial:
                even *= _sigmoid(load(relations + key * _PER_KEY), precise)
                odd *= _sigmoid(load(relations + (key + 1) * _PER_KEY), precise)
            normaliser += even + odd
            if threshold:
                keep_even, keep_odd = kept(seed, position + (key >> 1) * QUERIES + lane, threshold)
                even, odd = where(keep_even, even, 0.0), where(keep_odd, odd, 0.0)
            store_paired(weights + key * QUERIES, QUERIES, lane, even, odd)
        store(running + lane, top)
        store(running + QUERIES + lane, normaliser)


@helper()
def _add_terms(gate_sums: Pointer, relations: Pointer, keys: int) -> None:
    """By now each key's first row in `relations` is the gradient of its logit."""
    bias = w0 = w1 = w2 = w3 = w4 = simd.full(0.0)
    for key in range(keys):
        own = relations + key * _PER_KEY
        slope = load(own)
        bias, w0, w1 = bias + slope, fma(slope, load(own + LANES), w0), fma(slope, load(own + 2 * LANES), w1)
        w2, w3 = fma(slope, load(own + 3 * LANES), w2), fma(slope, load(own + 4 * LANES), w3)
        w4 = fma(slope, load(own + 5 * LANES), w4)
    for term, total in enumerate((bias, w0, w1, w2, w3, w4)):
        store(gate_sums + term * QUERIES, load(gate_sums + term * QUERIES) + total)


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
    """Writes the final `weights` as rows, and the scores' gradient in both layouts.

    Adds the gate's gradient to `gate_sums` [6, QUERIES]. `statistics` [2, QUERIES] holds the exponents'
    maximum and 1 / the normaliser. `scores` is used up.
    """
    precise = simd.is_float32(weights)
    seed, threshold, position = dropout
    relations = simd.on_stack(scores, (keys + 1) * _PER_KEY)
    for lane in range(0, queries, LANES):
        shift, share = 0.0 - load(statistics + lane), load(statistics + QUERIES + lane)
        mean = load(mean_gradients + lane)
        if spatial:
            _relate(relations, place + lane, key_xyz, keys, precise)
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
                exponent = load(relations + key * _PER_KEY)
                odds = exp2(exponent, precise)
                sigmoid = reciprocal(odds + 1.0, precise)
                weight *= sigmoid
                store(
                    relations + key * _PER_KEY,
                    where(exponent < _CLOSED, weight * excess * (odds * sigmoid), 0.0),
                )
            store(weights + cell, weight * factor)
            store(scores + cell, weight * excess * (simd.full(scale) / LOG2_E))
        for key in range(0, keys, 2):
            even, odd = load(scores + key * QUERIES + lane), load(scores + (key + 1) * QUERIES + lane)
            store(score_rows + key * QUERIES + lane, even)
            store(score_rows + (key + 1) * QUERIES + lane, odd)
            store_paired(score_pairs + key * QUERIES, QUERIES, lane, even, odd)
        if spatial:
            _add_terms(gate_sums + lane, relations, keys)
