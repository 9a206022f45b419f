"""Sparse convolution and its gradients on the CPU. Sums are float32, and their order is fixed."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mcln_sparse.ops.cpu.lowering import HAS_BFLOAT16, LANES
from mcln_sparse.sparse.cpu.kernel_gradient import SLICE_TILES, correlate
from mcln_sparse.sparse.cpu.pairs import list_pairs
from mcln_sparse.sparse.cpu.product import convolve_tiles, pack, pack_transposed
from mcln_sparse.sparse.engine import Epilogue


class CpuKernelMap:
    """See `autograd.KernelMap`."""

    def __init__(self, table: Tensor) -> None:
        self._pairs = list_pairs(table)

    def convolve(self, features: Tensor, weights: Tensor, epilogue: Epilogue | None = None) -> Tensor:
        operand = _padded(_operand(features), 2)
        packed = _padded(weights.float(), 2, LANES)
        offsets, depth, width = packed.shape
        if operand.dtype != torch.float32:
            plain, packed = packed, torch.empty_like(packed, dtype=operand.dtype)
            pack(offsets * depth // 2, plain, packed, width, grain=256)
        return _trimmed(self._multiply(operand, packed, epilogue), weights.shape[2], features.dtype)

    def convolve_transposed(self, gradient: Tensor, weights: Tensor, mirrored: bool) -> Tensor:
        operand = _padded(_operand(gradient), LANES)
        plain = _padded(weights.float(), LANES, LANES)
        offsets, width, depth = plain.shape
        packed = operand.new_empty(offsets, depth, width)
        pack_transposed(offsets, plain, packed, offsets, depth, width, mirrored)
        return _trimmed(self._multiply(operand, packed, None), weights.shape[1], gradient.dtype)

    def kernel_gradient(self, features: Tensor, gradient: Tensor) -> Tensor:
        pairs, (tiles, offsets) = self._pairs, self._pairs.counts.shape
        in_width, out_width = features.shape[1], gradient.shape[1]
        sums = torch.empty(-(-tiles // SLICE_TILES), offsets, in_width, out_width + -out_width % LANES)
        correlate(
            len(sums) * offsets, _operand(features).contiguous(), _operand(gradient).contiguous(), sums,
            pairs.counts, pairs.starts, pairs.sources, pairs.targets,
            tiles, pairs.tile_rows, offsets, in_width, out_width,
        )  # fmt: skip
        return (sums[0] if len(sums) == 1 else sums.sum(0))[..., :out_width]

    def _multiply(self, features: Tensor, packed: Tensor, epilogue: Epilogue | None) -> Tensor:
        pairs, (offsets, depth, width) = self._pairs, packed.shape
        output = features.new_empty(pairs.rows, width)
        affine, residual = torch.empty(0), output  # unread unless the epilogue replaces them
        if epilogue is not None:
            affine = _padded(torch.stack([epilogue.scale, epilogue.shift]).float(), LANES)
            if epilogue.residual is not None:
                residual = _padded(epilogue.residual.to(output.dtype), LANES)
        parts = min(torch.get_num_threads(), len(pairs.counts))
        convolve_tiles(
            parts, features, packed, affine, residual, output,
            pairs.counts, pairs.starts, pairs.sources, pairs.targets,
            parts, pairs.rows, pairs.tile_rows, offsets, depth, width,
            epilogue is not None, residual is not output,
        )  # fmt: skip
        return output


def _operand(matrix: Tensor) -> Tensor:
    return matrix if HAS_BFLOAT16 else matrix.float()


def _padded(tensor: Tensor, *multiples: int) -> Tensor:
    """Contiguous, with zeros that bring the last dimensions up to these multiples."""
    padding = [
        side for axis in range(1, len(multiples) + 1) for side in (0, -tensor.shape[-axis] % multiples[-axis])
    ]
    return (F.pad(tensor, padding) if any(padding) else tensor).contiguous()


def _trimmed(matrix: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    return (matrix if matrix.shape[1] == width else matrix[:, :width].contiguous()).to(dtype)
