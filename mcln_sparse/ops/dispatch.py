"""Which implementation an operator runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from mcln_sparse.ops import plain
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


def kernel_device(tensor: Tensor) -> str | None:
    """ "cpu" or "cuda" if that device's kernels should take this tensor; None for plain torch."""
    device = tensor.device.type
    usable = not _plain.get() and tensor.dtype in _KERNEL_DTYPES.get(device, ()) and tensor.numel() > 0
    return device if usable else None


@cache
def kernels(module: str) -> Any:
    """A module below `ops`, imported on first use: numba and Triton are slow to load."""
    return import_module(f"mcln_sparse.ops.{module}")


@cache
def checked_on_cuda(module: str, name: str) -> Checked:
    """The Triton kernel of this name, guarded by the reference of the same name."""
    return Checked(
        name,
        lambda *arguments: getattr(kernels(module), name)(*arguments),
        getattr(plain, name),
        variant=lambda first, *others: (first.shape[1:], *(size for size in others if isinstance(size, int))),
        batched=True,
    )
