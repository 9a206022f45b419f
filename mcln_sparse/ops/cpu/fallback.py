"""If a CPU kernel cannot be compiled, its operator runs plain torch."""

import logging
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

logger = logging.getLogger(__name__)

failures: dict[str, str] = {}
"""The operators that run plain torch in this process, each with the cause."""


class CompileError(Exception):
    """numba or LLVM could not compile a kernel."""


class WithFallback:
    """Calls `kernel`, or `reference` once a kernel of this name has failed. Both take the same arguments."""

    def __init__(self, name: str, kernel: Callable[..., Any], reference: Callable[..., Any]) -> None:
        self.name, self.kernel, self.reference = name, kernel, reference
        self.compiled: set[tuple] = set()

    def __call__(self, *arguments: Any) -> Any:
        if self.name not in failures:
            try:
                if torch.is_grad_enabled():
                    self._compile_backward(arguments)
                return self.kernel(*arguments)
            except (CompileError, ImportError) as error:
                failures[self.name] = str(error)
                logger.warning(
                    "The CPU kernel of %s failed, so plain torch runs instead: %s", self.name, error
                )
        return self.reference(*arguments)

    def _compile_backward(self, arguments: tuple) -> None:
        """Run both passes once on copies. During the real backward pass it would be too late to fall back."""
        kind = tuple(map(_kind, arguments))
        if kind in self.compiled:
            return
        # The trial must not use the run's random numbers, nor the hooks of activation checkpointing.
        with torch.random.fork_rng([]), torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x):
            result = self.kernel(*map(_copy, arguments))
            if isinstance(result, Tensor) and result.requires_grad:
                result.backward(torch.zeros_like(result))
        self.compiled.add(kind)


def _kind(value: Any) -> Any:
    """What decides which kernels an argument needs."""
    if isinstance(value, Tensor):
        return value.dtype, value.requires_grad
    return value if isinstance(value, bool) else getattr(value, "training", None)


def _copy(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().requires_grad_(value.requires_grad)
    return deepcopy(value) if isinstance(value, nn.Module) else value
