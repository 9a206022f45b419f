"""Which implementation an operator runs."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from mcln_sparse.defaults import PLAIN_TORCH
from mcln_sparse.ops import plain
from mcln_sparse.ops.cpu.fallback import WithFallback
from mcln_sparse.ops.cuda.checked import Checked

_plain = ContextVar("plain", default=False)
_KERNEL_DTYPES = {
    "cpu": (torch.float32, torch.bfloat16),
    "cuda": (torch.float32, torch.bfloat16, torch.float16),
}


@contextmanager
def plain_torch() -> Iterator[None]:
    """Within this block every operator runs its plain-torch reference."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def kernels_are_off() -> bool:
    return _plain.get() or os.environ.get(PLAIN_TORCH, "") not in ("", "0")


def kernel_device(tensor: Tensor) -> str | None:
    """ "cpu" or "cuda" if that device's kernels should take this tensor; None for plain torch."""
    device = tensor.device.type
    usable = not kernels_are_off() and tensor.dtype in _KERNEL_DTYPES.get(device, ()) and tensor.numel() > 0
    return device if usable else None


@cache
def kernels(module: str) -> Any:
    """A module below `ops`, imported on first use: numba and Triton are slow to load."""
    return import_module(f"mcln_sparse.ops.{module}")


def _lazy_kernel(module: str, name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(kernels(module), name)(*arguments)


@cache
def on_cpu(module: str, name: str) -> WithFallback:
    """The numba kernel of this name. The plain function of the same name runs if it cannot compile."""
    return WithFallback(name, _lazy_kernel(module, name), getattr(plain, name))


@cache
def checked_on_cuda(module: str, name: str) -> Checked:
    """The Triton kernel of this name, checked against the plain function of the same name."""
    return Checked(
        name,
        _lazy_kernel(module, name),
        getattr(plain, name),
        variant=lambda first, *others: (first.shape[1:], *(size for size in others if isinstance(size, int))),
        batched=True,
    )
