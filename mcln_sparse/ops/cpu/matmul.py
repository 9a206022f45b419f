"""Small matrix products inside a kernel, accumulated in float32 registers.

Operands are float32, or bfloat16 where the processor multiplies it (`operand_like`). The processor takes
bfloat16 values in pairs along the summed axis, so that axis has even length, and operands have two layouts:

- *rows*: [n, depth], as `simd.store` writes it;
- *paired*: [depth, n] as `store_paired` writes it, two rows at a time. In float32 that is plain row-major.
"""

from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder
from numba import types
from numba.core import cgutils

from mcln_sparse.ops.cpu import simd
from mcln_sparse.ops.cpu.launch import helper
from mcln_sparse.ops.cpu.lowering import (
    F32,
    HAS_AVX512,
    HAS_BFLOAT16,
    I16,
    I32,
    I64,
    LANES,
    Address,
    call,
    lanes_of,
    primitive,
    shuffle,
    spread,
)
from mcln_sparse.ops.cpu.simd import Pointer

# Vectors across a tile -> its heights, tallest first. The tallest fills the register file.
_TILES = {4: (6, 2, 1), 3: (8, 2, 1), 2: (8, 2, 1), 1: (8, 2, 1)} if HAS_AVX512 else {1: (6, 2, 1)}


@primitive(lambda data: data if HAS_BFLOAT16 else types.CPointer(types.float32))
def operand_like(builder: IRBuilder, data: Address) -> ir.Value:
    """For `simd.allocate`: the type in which to multiply `data`."""
    return data.value if HAS_BFLOAT16 else data.viewed(builder, F32).value


@primitive(types.none)
def store_paired(
    builder: IRBuilder, rows: Address, width: ir.Value, column: ir.Value, even: ir.Value, odd: ir.Value
) -> None:
    """Write 16 columns of two rows of a paired operand. `rows` is its start + the even row * width."""
    if rows.element == F32:
        rows.moved(builder, column).write(builder, even)
        rows.moved(builder, builder.add(column, width)).write(builder, odd)
    else:
        both = call(
            builder, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", ir.VectorType(I16, 2 * LANES), odd, even
        )
        alternating = [half * LANES + lane for lane in range(LANES) for half in (0, 1)]
        rows.moved(builder, builder.add(column, column)).write(
            builder, shuffle(builder, both, both, alternating)
        )


@primitive(types.none)
def transpose_tile(
    builder: IRBuilder, target: Address, target_stride: ir.Value, source: Address, source_stride: ir.Value
) -> None:
    """Transpose 16 x 16 values."""
    rows = [
        simd.load(builder, source.moved(builder, builder.mul(source_stride, I64(row))))
        for row in range(LANES)
    ]
    half = LANES // 2
    zips = [[start + lane + side * LANES for lane in range(half) for side in (0, 1)] for start in (0, half)]
    for _ in range(4):
        rows = [shuffle(builder, rows[row], rows[row + half], picks) for row in range(half) for picks in zips]
    for row, vector in enumerate(rows):
        simd.store(builder, target.moved(builder, builder.mul(target_stride, I64(row))), vector)


def multiply_add(builder: IRBuilder, sums: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    if a.type.element == F32:
        return simd.fma(builder, a, b, sums)
    return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, sums, b, a)


def _emit_tile(
    builder: IRBuilder, height: int, vectors: int, row: ir.Value, column: ir.Value, *given: Any
) -> None:
    c, c_stride, a, a_row_stride, a_step, b, b_step, steps, accumulate = given
    rows = [builder.add(row, I64(index)) for index in range(height)]
    columns = [builder.add(column, I64(index * LANES)) for index in range(vectors)]
    cells = [c.moved(builder, builder.add(builder.mul(i, c_stride), j)) for i in rows for j in columns]
    sums = [cgutils.alloca_once(builder, lanes_of(F32)) for _ in cells]
    for total in sums:
        builder.store(lanes_of(F32)(None), total)
    with builder.if_then(accumulate):
        for total, cell in zip(sums, cells, strict=True):
            builder.store(simd.load(builder, cell), total)
    with cgutils.for_range(builder, steps) as loop:
        a_now = a.moved(builder, builder.mul(loop.index, a_step))
        b_now = b.moved(builder, builder.mul(loop.index, b_step))
        rights = [simd.load(builder, b_now.moved(builder, j)) for j in columns]
        for index, i in enumerate(rows):
            left = a_now.moved(builder, builder.mul(i, a_row_stride)).read(builder, a.element)
            left = spread(builder, left, a.element)
            for total, right in zip(sums[index * vectors :], rights, strict=False):
                builder.store(multiply_add(builder, builder.load(total), left, right), total)
    for total, cell in zip(sums, cells, strict=True):
        cell.write(builder, builder.load(total))


def _cover(builder: IRBuilder, length: ir.Value, sizes: list[int], emit: Any) -> None:
    """Emit loops that call `emit(size, start)` on pieces of 0..length, the largest sizes first."""
    start = I64(0)
    for size in sizes:
        pieces = builder.udiv(builder.sub(length, start), I64(size))
        with cgutils.for_range(builder, pieces) as loop:
            emit(size, builder.add(start, builder.mul(loop.index, I64(size))))
        start = builder.add(start, builder.mul(pieces, I64(size)))


@primitive(types.none)
def _emit_product(builder: IRBuilder, *given: Any) -> None:
    c, c_stride, a, a_stride, a_is_paired, b, b_stride, rows, columns, depth, accumulate = given
    # From here on operands are 32-bit words: one float32, or a pair of bfloat16.
    word, per_word = (F32, I64(1)) if a.element == F32 else (I32, I64(2))
    a_row_stride = builder.select(a_is_paired, I64(1), builder.udiv(a_stride, per_word))
    a_step = builder.select(a_is_paired, a_stride, I64(1))
    steps = builder.udiv(depth, per_word)
    shared = (c, c_stride, a.viewed(builder, word), a_row_stride, a_step, b.viewed(builder, word), b_stride)

    def strip(width: int, column: ir.Value) -> None:
        vectors = width // LANES
        _cover(
            builder,
            rows,
            list(_TILES[vectors]),
            lambda height, row: _emit_tile(builder, height, vectors, row, column, *shared, steps, accumulate),
        )

    builder.function.attributes.add("noinline")
    _cover(builder, columns, [vectors * LANES for vectors in _TILES], strip)


@helper(inline=False)
def matmul(
    c: Pointer,
    c_stride: int,
    a: Pointer,
    a_stride: int,
    a_is_paired: bool,
    b: Pointer,
    b_stride: int,
    rows: int,
    columns: int,
    depth: int,
    accumulate: bool,
) -> None:
    """c[rows, columns] = a·b, added to c if `accumulate`. c is float32, and `columns` a multiple of 16.

    b is paired [depth, columns]. a is rows [rows, depth], or paired [depth, rows]. A stride is the length,
    in elements, of the second of those axes as it is stored.
    """
    _emit_product(c, c_stride, a, a_stride, a_is_paired, b, b_stride, rows, columns, depth, accumulate)
