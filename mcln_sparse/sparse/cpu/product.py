"""Sparse convolution: gather rows, multiply them and scatter the sums, with no copy in between.

Weights are in the *paired* layout of `ops.cpu.matmul`. Widths are multiples of 16.
"""

from collections.abc import Callable

from llvmlite import ir
from llvmlite.ir import IRBuilder
from numba import types
from numba.core import cgutils

from mcln_sparse.ops.cpu import simd
from mcln_sparse.ops.cpu.launch import helper, kernel
from mcln_sparse.ops.cpu.lowering import (
    F32,
    HAS_AVX512,
    I32,
    I64,
    LANES,
    Address,
    lanes_of,
    primitive,
    spread,
)
from mcln_sparse.ops.cpu.matmul import multiply_add, store_paired, transpose_tile
from mcln_sparse.ops.cpu.simd import Pointer
from mcln_sparse.sparse.cpu.pairs import GROUP

# Pairs and vectors of columns whose sums fit the register file.
HEIGHT, VECTORS = (GROUP, 2) if HAS_AVX512 else (GROUP // 2, 1)


def _block(vectors: int) -> Callable:
    def emit(
        builder: IRBuilder, sums: Address, features: Address, weights: Address, sources: Address,
        targets: Address, depth: ir.Value, width: ir.Value,
    ) -> None:  # fmt: skip
        def rows(matrix: Address, indices: Address, stride: ir.Value) -> list[Address]:
            numbers = (builder.zext(indices.moved(builder, i).read(builder, I32), I64) for i in range(HEIGHT))
            return [matrix.moved(builder, builder.mul(number, stride)) for number in numbers]

        # A word is one float32 or two bfloat16.
        word, steps = (F32, depth) if features.element == F32 else (I32, builder.lshr(depth, I64(1)))
        lefts = rows(features.viewed(builder, word), sources, steps)
        zero = lanes_of(F32)(None)
        totals = [[cgutils.alloca_once_value(builder, zero) for _ in range(vectors)] for _ in lefts]
        with cgutils.for_range(builder, steps) as loop:
            line = weights.viewed(builder, word).moved(builder, builder.mul(loop.index, width))
            rights = [simd.load(builder, line.moved(builder, LANES * column)) for column in range(vectors)]
            for left, row_totals in zip(lefts, totals, strict=True):
                value = spread(builder, left.moved(builder, loop.index).read(builder, word), word)
                for total, right in zip(row_totals, rights, strict=True):
                    builder.store(multiply_add(builder, builder.load(total), value, right), total)
        for row, row_totals in zip(rows(sums, targets, width), totals, strict=True):
            for column, total in enumerate(row_totals):
                cell = row.moved(builder, LANES * column)
                cell.write(builder, builder.fadd(simd.load(builder, cell), builder.load(total)))

    return primitive(types.none)(emit)


_wide_block, _narrow_block = _block(VECTORS), _block(1)


@helper(inline=False)
def _add_products(
    sums: Pointer, features: Pointer, weights: Pointer, sources: Pointer, targets: Pointer,
    count: int, depth: int, width: int,
) -> None:  # fmt: skip
    """sums[targets] += features[sources] @ weights, over `count` pairs and the spare ones after them.

    sums: [rows, width] float32. features: [rows, depth]. weights: [depth, width].
    """
    for column in range(0, width, VECTORS * LANES):
        strip = weights + column * (1 if simd.is_float32(weights) else 2)
        for pair in range(0, count, HEIGHT):
            if column + VECTORS * LANES <= width:
                _wide_block(sums + column, features, strip, sources + pair, targets + pair, depth, width)
            else:
                _narrow_block(sums + column, features, strip, sources + pair, targets + pair, depth, width)


@kernel
def convolve_tiles(
    begin: int, end: int,
    features: Pointer, weights: Pointer, affine: Pointer, residual: Pointer, output: Pointer,
    counts: Pointer, starts: Pointer, sources: Pointer, targets: Pointer,
    parts: int, rows: int, tile_rows: int, offsets: int, depth: int, width: int, normalise: bool, add: bool,
) -> None:  # fmt: skip
    """A task sums every `parts`-th tile. `affine` is the epilogue's scale, then its shift."""
    sums = simd.allocate(simd.float32(), (tile_rows + 1) * width)
    for at in range(0, (tile_rows + 1) * width, LANES):
        simd.store(sums + at, simd.full(0.0))
    for part in range(begin, end):
        # Threads take tiles in turn, so that each gets its share of the crowded ones.
        for first in range(part * tile_rows, rows, parts * tile_rows):
            for offset in range(offsets):
                index = first // tile_rows * offsets + offset
                start, matrix = starts[index], weights + offset * depth * width
                _add_products(
                    sums, features, matrix, sources + start, targets + start, counts[index], depth, width
                )
            for row in range(min(tile_rows, rows - first)):
                for column in range(0, width, LANES):
                    at = row * width + column
                    value = simd.load(sums + at)
                    simd.store(sums + at, simd.full(0.0))
                    if normalise:
                        value = simd.fma(
                            value, simd.load(affine + column), simd.load(affine + (width + column))
                        )
                        value = simd.maximum(value, 0.0)
                    if add:
                        value += simd.load(residual + (first * width + at))
                    simd.store(output + (first * width + at), value)
    simd.free(sums)


@kernel
def pack(begin: int, end: int, weights: Pointer, packed: Pointer, width: int) -> None:
    """A task pairs two rows of float32 weights."""
    for start in range(2 * begin * width, 2 * end * width, 2 * width):
        for column in range(0, width, LANES):
            even = weights + (start + column)
            store_paired(packed + start, width, column, simd.load(even), simd.load(even + width))


@kernel
def pack_transposed(
    begin: int,
    end: int,
    weights: Pointer,
    packed: Pointer,
    offsets: int,
    depth: int,
    width: int,
    mirrored: bool,
) -> None:
    """A task turns one offset's [width, depth] into paired [depth, width]."""
    square = simd.on_stack(weights, LANES * LANES)
    for offset in range(begin, end):
        matrix = weights + (offsets - 1 - offset if mirrored else offset) * width * depth
        for column in range(0, width, LANES):
            for top in range(0, depth, LANES):
                transpose_tile(square, LANES, matrix + (column * depth + top), depth)
                for row in range(0, LANES, 2):
                    even, odd = simd.load(square + row * LANES), simd.load(square + (row + 1) * LANES)
                    store_paired(packed + (offset * depth + top + row) * width, width, column, even, odd)
