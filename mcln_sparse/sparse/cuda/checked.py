"""The Triton kernels behind their first-use check. Each kernel size is compiled apart, so checked apart."""

from torch import Tensor

from mcln_sparse.ops.cuda.checked import Checked
from mcln_sparse.sparse import plain
from mcln_sparse.sparse.autograd import Convolution
from mcln_sparse.sparse.engine import Epilogue


def _convolve(features: Tensor, kernel: Tensor, table: Tensor, reverse_table: Tensor) -> Tensor:
    from mcln_sparse.sparse.cuda.kernel_map import TritonKernelMap

    forward = TritonKernelMap(table)
    reverse = forward if reverse_table is table else TritonKernelMap(reverse_table)
    return Convolution.apply(features, kernel, forward, reverse)


def _convolve_plainly(features: Tensor, kernel: Tensor, table: Tensor, _reverse_table: Tensor) -> Tensor:
    return plain.convolve(features, kernel, table)


def _infer(features: Tensor, kernel: Tensor, table: Tensor, *epilogue: Tensor) -> Tensor:
    from mcln_sparse.sparse.cuda.kernel_map import TritonKernelMap

    return TritonKernelMap(table).convolve(features, kernel, Epilogue(*epilogue))


def _infer_plainly(features: Tensor, kernel: Tensor, table: Tensor, scale: Tensor, *rest: Tensor) -> Tensor:
    return Epilogue(scale, *rest).finish(plain.convolve(features, kernel * scale, table))


convolve = {offsets: Checked("sparse convolution", _convolve, _convolve_plainly) for offsets in (8, 27)}
infer = {offsets: Checked("fused sparse convolution", _infer, _infer_plainly) for offsets in (8, 27)}
