"""Convolution's backward pass, written once for the CPU and CUDA kernels."""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mcln_sparse.sparse.engine import Epilogue


class KernelMap(Protocol):
    """One device's kernels for one table. They multiply in the dtype of the rows, and sum in float32."""

    def convolve(self, features: Tensor, weights: Tensor, epilogue: Epilogue | None = None) -> Tensor:
        """[sources, in], [offsets, in, out] -> [targets, out]."""

    def convolve_transposed(self, gradient: Tensor, weights: Tensor, mirrored: bool) -> Tensor:
        """[sources, out], [offsets, in, out] -> [targets, in], with the offsets reversed if `mirrored`."""

    def kernel_gradient(self, features: Tensor, gradient: Tensor) -> Tensor:
        """[sources, in], [targets, out] -> [offsets, in, out] float32."""


class Convolution(torch.autograd.Function):
    """`reverse` maps the target level back to the source level. Within a level it is `forward` itself,
    since if u reads v through one offset, v reads u through the opposite one.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, kernel: Tensor, forward: KernelMap, reverse: KernelMap) -> Tensor:
        ctx.save_for_backward(features, kernel)
        ctx.maps = forward, reverse
        return forward.convolve(features, kernel)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (features, kernel), (forward, reverse) = ctx.saved_tensors, ctx.maps
        gradient, (for_features, for_kernel) = gradient.contiguous(), ctx.needs_input_grad[:2]
        return (
            reverse.convolve_transposed(gradient, kernel, reverse is forward) if for_features else None,
            forward.kernel_gradient(features, gradient) if for_kernel else None,
            None,
            None,
        )
