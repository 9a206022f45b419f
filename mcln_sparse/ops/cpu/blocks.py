"""Moving small matrices into and out of a kernel's scratch memory, converting their dtype on the way.

A matrix is a pointer and the stride of its rows. In scratch memory that stride is a multiple of 16.
"""

from mcln_sparse.ops.cpu import simd
from mcln_sparse.ops.cpu.launch import helper
from mcln_sparse.ops.cpu.lowering import LANES
from mcln_sparse.ops.cpu.matmul import store_paired, transpose_tile
from mcln_sparse.ops.cpu.simd import Pointer, load, store


@helper()
def rounded_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@helper()
def fill(scratch: Pointer, count: int, value: float) -> None:
    for start in range(0, count, LANES):
        store(scratch + start, simd.full(value))


@helper(inline=False)
def read_rows(scratch: Pointer, width: int, source: Pointer, stride: int, rows: int, columns: int) -> None:
    """Pads with zeros to whole vectors and to an even number of rows."""
    for row in range(rounded_up(rows, 2)):
        for column in range(0, columns, LANES):
            present = columns - column if row < rows else 0
            store(scratch + row * width + column, load(source + row * stride + column, present))


@helper(inline=False)
def read_paired(scratch: Pointer, width: int, source: Pointer, stride: int, rows: int, columns: int) -> None:
    """Like `read_rows`, into `matmul`'s paired layout."""
    for row in range(0, rows, 2):
        for column in range(0, columns, LANES):
            even = load(source + row * stride + column, columns - column)
            odd = load(source + (row + 1) * stride + column, columns - column if row + 1 < rows else 0)
            store_paired(scratch + row * width, width, column, even, odd)


@helper(inline=False)
def write_rows(target: Pointer, stride: int, scratch: Pointer, width: int, rows: int, columns: int) -> None:
    for row in range(rows):
        for column in range(0, columns, LANES):
            store(target + row * stride + column, load(scratch + row * width + column), columns - column)


@helper(inline=False)
def transpose(
    target: Pointer, target_width: int, source: Pointer, width: int, rows: int, columns: int
) -> None:
    """Between scratch matrices, in whole tiles of 16 x 16. `rows` and `columns` are the source's."""
    for row in range(0, rows, LANES):
        for column in range(0, columns, LANES):
            transpose_tile(
                target + column * target_width + row, target_width, source + row * width + column, width
            )


@helper(inline=False)
def read_transposed(
    scratch: Pointer, width: int, source: Pointer, stride: int, rows: int, columns: int
) -> None:
    """The source's columns become rows. Pads both ways with zeros to a multiple of 16."""
    staged_width = rounded_up(columns, LANES)
    staged = simd.on_stack(scratch, rounded_up(rows, LANES) * staged_width)
    fill(staged + rows * staged_width, (rounded_up(rows, LANES) - rows) * staged_width, 0.0)
    read_rows(staged, staged_width, source, stride, rows, columns)
    transpose(scratch, width, staged, staged_width, rows, columns)


@helper(inline=False)
def write_transposed(
    target: Pointer, stride: int, scratch: Pointer, width: int, rows: int, columns: int
) -> None:
    """Undoes `read_transposed`. `rows` and `columns` are the target's."""
    staged_width = rounded_up(columns, LANES)
    staged = simd.on_stack(scratch, rounded_up(rows, LANES) * staged_width)
    transpose(staged, staged_width, scratch, width, columns, rows)
    write_rows(target, stride, staged, staged_width, rows, columns)
