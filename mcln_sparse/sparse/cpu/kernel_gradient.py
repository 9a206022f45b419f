"""The gradient of a sparse convolution's kernel."""

from mcln_sparse.ops.cpu import simd
from mcln_sparse.ops.cpu.launch import helper, kernel
from mcln_sparse.ops.cpu.lowering import LANES
from mcln_sparse.ops.cpu.matmul import matmul, store_paired
from mcln_sparse.ops.cpu.simd import Pointer

SLICE_TILES = 8
"""Tiles that one task sums."""
CHUNK = 64
"""Pairs that are gathered for one product."""


@helper(inline=False)
def _gather_paired(
    paired: Pointer, stride: int, matrix: Pointer, width: int, rows: Pointer, count: int
) -> None:
    """Copy `count` rows of `matrix`, and a row of zeros if that makes their number even."""
    whole = count - count % 2 if width % LANES == 0 else 0
    for column in range(0, width, LANES):
        for pair in range(0, whole, 2):
            even = simd.load(matrix + (rows[pair] * width + column))
            odd = simd.load(matrix + (rows[pair + 1] * width + column))
            store_paired(paired + pair * stride, stride, column, even, odd)
        for pair in range(whole, count, 2):
            last = min(pair + 1, count - 1)
            even = simd.load(matrix + (rows[pair] * width + column), width - column)
            odd = simd.load(matrix + (rows[last] * width + column), (width - column) * (last - pair))
            store_paired(paired + pair * stride, stride, column, even, odd)


@kernel
def correlate(
    begin: int, end: int, features: Pointer, gradient: Pointer, sums: Pointer,
    counts: Pointer, starts: Pointer, sources: Pointer, targets: Pointer,
    tiles: int, tile_rows: int, offsets: int, in_width: int, out_width: int,
) -> None:  # fmt: skip
    """A task sums featuresᵀ · gradient over the pairs of one offset in one slice of tiles."""
    in_stride, out_stride = in_width + -in_width % LANES, out_width + -out_width % LANES
    left, right = simd.allocate(features, CHUNK * in_stride), simd.allocate(gradient, CHUNK * out_stride)
    for task in range(begin, end):
        total, first = sums + task * in_width * out_stride, task // offsets * SLICE_TILES
        for at in range(0, in_width * out_stride, LANES):
            simd.store(total + at, simd.full(0.0))
        for tile in range(first, min(first + SLICE_TILES, tiles)):
            index, upstream = tile * offsets + task % offsets, gradient + tile * tile_rows * out_width
            stop = starts[index] + counts[index]
            for start in range(starts[index], stop, CHUNK):
                count = min(CHUNK, stop - start)
                _gather_paired(left, in_stride, features, in_width, sources + start, count)
                _gather_paired(right, out_stride, upstream, out_width, targets + start, count)
                depth = count + count % 2
                matmul(
                    total,
                    out_stride,
                    left,
                    in_stride,
                    True,
                    right,
                    out_stride,
                    in_width,
                    out_stride,
                    depth,
                    True,
                )
    simd.free(left)
    simd.free(right)
