"""Elementary functions, distances and dropout's random bits, on vectors.

With `precise` a result is good to about float32's rounding; without, to 1e-4, which bfloat16 cannot tell.
"""

import torch

from mcln_sparse.ops.cpu import simd
from mcln_sparse.ops.cpu.launch import helper
from mcln_sparse.ops.cpu.simd import Pointer, Vector, fma, load

# Adding this leaves a number's nearest integer, plus the exponent's bias, in the lowest bits.
_ROUNDER = 1.5 * 2**23 + 127
_RANDOM_LEVELS = 1 << 16


@helper()
def exp2(x: Vector, precise: bool) -> Vector:
    """2ˣ for x < 127. It is 0 below 2⁻⁶⁴, so that products with it never become slow subnormals."""
    rounded = x + _ROUNDER
    rest = x - (rounded - _ROUNDER)
    if precise:
        series = fma(fma(rest, 1.3264727e-3, 9.6715129e-3), rest, 5.5507336e-2)
        series = fma(fma(series, rest, 0.24022242), rest, 0.69314698)
    else:
        series = fma(fma(rest, 5.5008930e-2, 0.24221096), rest, 0.69328293)
    return simd.where(x < -64.0, 0.0, fma(series, rest, 1.0) * simd.as_floats(simd.as_words(rounded) << 23))


@helper()
def reciprocal(x: Vector, precise: bool) -> Vector:
    rough = simd.rough_reciprocal(x)
    return rough * (2.0 - x * rough) if precise else rough


@helper()
def inverse_root(x: Vector, precise: bool) -> Vector:
    rough = simd.rough_inverse_root(x)
    return rough * fma(x * rough, rough * -0.5, 1.5) if precise else rough


@helper()
def squared_distances(planes: Pointer, stride: int, point: Pointer) -> Vector:
    """From 16 points, stored as planes of x, y and z, to one. Rounds as the reference does."""
    dx, dy, dz = (
        load(planes) - point[0],
        load(planes + stride) - point[1],
        load(planes + 2 * stride) - point[2],
    )
    return dx * dx + dy * dy + dz * dz


def dropout_arguments(p: float) -> tuple[int, int, float]:
    """A seed from torch's generator, the `threshold` of `kept`, and the scale that keeps the mean."""
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")
    threshold = round(p * _RANDOM_LEVELS)
    seed = int(torch.randint(1 << 62, ())) if threshold else 0
    return seed, threshold, _RANDOM_LEVELS / max(_RANDOM_LEVELS - threshold, 1)


@helper()
def kept(seed: int, position: int, threshold: int) -> tuple[Vector, Vector]:
    """Two vectors of flags that survive dropout: a hash of the seed and of positions position..position + 16.

    So a backward pass draws them again instead of storing them, whatever the number of threads.
    """
    # The multipliers are Chris Wellons's `lowbias32`.
    noise = simd.count_from(seed + position)
    noise = (noise ^ (noise >> 16)) * 0x7FEB352D
    noise = (noise ^ (noise >> 15) ^ (seed >> 32)) * 0x846CA68B
    noise ^= noise >> 16
    return (noise & 0xFFFF) >= threshold, (noise >> 16) >= threshold
