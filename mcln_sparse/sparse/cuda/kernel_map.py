"""Sparse convolution in Triton: an implicit matrix product that gathers rows through a table.

Every sum is float32 and has one writer, so results repeat exactly.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from mcln_sparse.sparse.engine import Epilogue

BLOCK_ROWS = 64
BLOCK_WIDTH = 64
FORWARD_BLOCK_IN = 32
"""Divides every shipped width but the input's, so that no step multiplies padding."""
SLICE_ROWS = 1024
"""Rows that one program sums for the kernel's gradient."""


@triton.jit
def _load_tile(matrix, rows, present, columns, WIDTH: tl.constexpr):  # type: ignore[no-untyped-def]
    addresses = matrix + rows.to(tl.int64)[:, None] * WIDTH + columns[None, :]
    return tl.load(addresses, mask=present[:, None] & (columns < WIDTH)[None, :], other=0.0)


@triton.jit(do_not_specialize=["row_count"])
def convolve_kernel(  # type: ignore[no-untyped-def]
    features, kernel, table, scale, shift, residual, output, row_count,
    OFFSETS: tl.constexpr, IN: tl.constexpr, OUT: tl.constexpr,
    ROWS: tl.constexpr, BLOCK_IN: tl.constexpr, BLOCK_OUT: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * BLOCK_OUT + tl.arange(0, BLOCK_OUT)
    in_range = rows < row_count
    total = tl.zeros((ROWS, BLOCK_OUT), tl.float32)
    # One flat loop, so that the compiler overlaps each step's loads with the products before it.
    BLOCKS: tl.constexpr = (IN + BLOCK_IN - 1) // BLOCK_IN
    for step in range(OFFSETS * BLOCKS):
        offset = step // BLOCKS
        channels = step % BLOCKS * BLOCK_IN + tl.arange(0, BLOCK_IN)
        sources = tl.load(table + offset * row_count.to(tl.int64) + rows, mask=in_range, other=-1)
        gathered = _load_tile(features, sources, sources >= 0, channels, IN)
        weights = _load_tile(kernel, offset * IN + channels, channels < IN, columns, OUT)
        total = tl.dot(gathered, weights, total, input_precision="ieee")
    if scale is not None:
        total *= tl.load(scale + columns, mask=columns < OUT, other=0.0)[None, :]
        total += tl.load(shift + columns, mask=columns < OUT, other=0.0)[None, :]
        total = tl.maximum(total, 0.0, propagate_nan=tl.PropagateNan.ALL)
    if residual is not None:
        total += _load_tile(residual, rows, in_range, columns, OUT).to(tl.float32)
    tl.store(
        output + rows[:, None] * OUT + columns[None, :],
        total.to(output.dtype.element_ty),
        mask=in_range[:, None] & (columns < OUT)[None, :],
    )


@triton.jit(do_not_specialize=["row_count"])
def kernel_gradient_kernel(  # type: ignore[no-untyped-def]
    features, gradient, table, partial_sums, row_count,
    OFFSETS: tl.constexpr, IN: tl.constexpr, OUT: tl.constexpr, SLICE: tl.constexpr,
    ROWS: tl.constexpr, BLOCK_IN: tl.constexpr, BLOCK_OUT: tl.constexpr,
):  # fmt: skip
    # The offsets of one slice are neighbours in launch order, so they share its rows in the cache.
    part = tl.program_id(0).to(tl.int64)
    channels = tl.program_id(1) * BLOCK_IN + tl.arange(0, BLOCK_IN)
    columns = tl.program_id(2) * BLOCK_OUT + tl.arange(0, BLOCK_OUT)
    total = tl.zeros((BLOCK_IN, BLOCK_OUT), tl.float32)
    for start in range(0, SLICE, ROWS):
        rows = part // OFFSETS * SLICE + start + tl.arange(0, ROWS)
        sources = tl.load(table + part % OFFSETS * row_count + rows, mask=rows < row_count, other=-1)
        gathered = _load_tile(features, sources, sources >= 0, channels, IN)
        upstream = _load_tile(gradient, rows, sources >= 0, columns, OUT)
        total = tl.dot(tl.trans(gathered), upstream, total, input_precision="ieee")
    tl.store(
        partial_sums + (part * IN + channels[:, None]) * OUT + columns[None, :],
        total,
        mask=(channels < IN)[:, None] & (columns < OUT)[None, :],
    )


def _block(width: int, most: int) -> int:
    return min(max(triton.next_power_of_2(width), 16), most)  # tl.dot needs at least 16


def constants(offsets: int, in_width: int, out_width: int, most_in: int) -> dict[str, int]:
    """What both kernels are compiled for."""
    blocks = {
        "ROWS": BLOCK_ROWS,
        "BLOCK_IN": _block(in_width, most_in),
        "BLOCK_OUT": _block(out_width, BLOCK_WIDTH),
    }
    return {"OFFSETS": offsets, "IN": in_width, "OUT": out_width, **blocks}


class TritonKernelMap:
    """See `autograd.KernelMap`."""

    def __init__(self, table: Tensor) -> None:
        self._table = table.contiguous()

    def convolve(self, features: Tensor, weights: Tensor, epilogue: Epilogue | None = None) -> Tensor:
        rows, (offsets, in_width, out_width) = self._table.shape[1], weights.shape
        sizes = constants(offsets, in_width, out_width, FORWARD_BLOCK_IN)
        output = features.new_empty(rows, out_width)
        scale, shift, residual = (
            part if part is None else part.contiguous() for part in epilogue or [None] * 3
        )
        convolve_kernel[triton.cdiv(rows, BLOCK_ROWS), triton.cdiv(out_width, sizes["BLOCK_OUT"])](
            features.contiguous(), weights.to(features.dtype).contiguous(), self._table,
            scale, shift, residual, output, rows, **sizes,
        )  # fmt: skip
        return output

    def convolve_transposed(self, gradient: Tensor, weights: Tensor, mirrored: bool) -> Tensor:
        return self.convolve(gradient, (weights.flip(0) if mirrored else weights).mT)

    def kernel_gradient(self, features: Tensor, gradient: Tensor) -> Tensor:
        (offsets, rows), in_width, out_width = self._table.shape, features.shape[1], gradient.shape[1]
        sizes, slices = constants(offsets, in_width, out_width, BLOCK_WIDTH), triton.cdiv(rows, SLICE_ROWS)
        sums = features.new_empty((slices, offsets, in_width, out_width), dtype=torch.float32)
        blocks = triton.cdiv(in_width, sizes["BLOCK_IN"]), triton.cdiv(out_width, sizes["BLOCK_OUT"])
        kernel_gradient_kernel[slices * offsets, *blocks](
            features.contiguous(), gradient.contiguous(), self._table, sums, rows, SLICE=SLICE_ROWS, **sizes
        )
        return sums.sum(0)
