"""A kernel is trusted only after it has matched its reference on the user's own device."""

import logging
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

_TOLERANCES = {torch.float32: 2e-3, torch.float16: 1e-2, torch.bfloat16: 4e-2}
"""Relative L2 error, by the coarsest dtype in use."""


class Checked:
    """Calls `kernel` if it agreed with `reference` on the first arguments of their kind, else `reference`.

    Both take the same positional arguments, change none of them, draw no random numbers and return one
    tensor. A kind is the device, the autocast dtype, each float tensor's dtype, last dimension and need for a
    gradient, and `variant` of the arguments: whatever else the kernel is compiled for. Integer results must
    be equal. A kernel that raises has failed, so it may import Triton. With `batched`, every tensor starts
    with the batch axis and only two samples are compared, since a reference can need gigabytes for more.
    """

    def __init__(
        self,
        name: str,
        kernel: Callable[..., Tensor],
        reference: Callable[..., Tensor],
        variant: Callable[..., Hashable] = lambda *_: None,
        batched: bool = False,
    ) -> None:
        self.name = name
        self.kernel = kernel
        self.reference = reference
        self.variant = variant
        self.batched = batched
        self.verdicts: dict[tuple, bool] = {}

    def __call__(self, *arguments: Any) -> Tensor:
        floats = [value for value in arguments if isinstance(value, Tensor) and value.is_floating_point()]
        device = next(value.device for value in arguments if isinstance(value, Tensor))
        autocast = [torch.get_autocast_dtype(device.type)] if torch.is_autocast_enabled(device.type) else []
        tensors = ((x.dtype, x.shape[-1:], _wants_gradient(x)) for x in floats)
        kind = (device, self.variant(*arguments), *autocast, *tensors)
        # Triton launches on the current device, wherever the tensors are.
        with torch.cuda.device(device if device.type == "cuda" else -1):
            if kind not in self.verdicts:
                dtypes = [torch.float32, *autocast, *(x.dtype for x in floats)]
                self._judge(kind, arguments, max(_TOLERANCES.get(dtype, 0) for dtype in dtypes))
            return (self.kernel if self.verdicts.get(kind) else self.reference)(*arguments)

    def _judge(self, kind: tuple, arguments: tuple, tolerance: float) -> None:
        if self.batched:
            arguments = tuple(value[:2] if isinstance(value, Tensor) else value for value in arguments)
        expected = _result_and_gradients(self.reference, arguments)
        if not all(tensor.isfinite().all() for tensor in expected):
            return  # Such input says nothing about the kernel.
        try:
            _compare(_result_and_gradients(self.kernel, arguments), expected, tolerance)
        except Exception as error:
            logger.warning(
                "The %s kernel failed its check on %s, so plain torch runs instead: %r",
                self.name,
                kind[0],
                error,
            )
            self.verdicts[kind] = False
        else:
            self.verdicts[kind] = True


def _wants_gradient(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled()


def _result_and_gradients(function: Callable[..., Tensor], arguments: tuple) -> list[Tensor]:
    detached = [value.detach().requires_grad_() if _wants_gradient(value) else value for value in arguments]
    result = function(*detached)
    if not result.requires_grad:
        return [result]
    # A generator of its own leaves the run's random state alone.
    upstream = torch.randn(result.shape, generator=torch.Generator().manual_seed(0)).to(result)
    leaves = list(filter(_wants_gradient, detached))
    return [result.detach(), *torch.autograd.grad(result, leaves, upstream, materialize_grads=True)]


def _compare(found: list[Tensor], expected: list[Tensor], tolerance: float) -> None:
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        what = f"gradient {index}" if index else "the result"
        if ours.shape != theirs.shape:
            raise ValueError(f"{what} has shape {list(ours.shape)}, not {list(theirs.shape)}")
        error, size = (float(tensor.norm()) for tensor in (ours.double() - theirs, theirs.double()))
        if not error <= (tolerance * size if theirs.is_floating_point() else 0):
            raise ValueError(f"{what} is off by {error:.3g} at a norm of {size:.3g}")
