"""Dropout and normalisation, fused with what follows or precedes them. Channels come last."""

import torch
from torch import Tensor, nn

from mcln_sparse.ops import plain
from mcln_sparse.ops.dispatch import kernel_device, on_cpu


def dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """Like `F.dropout`, and like it determined by torch's generator."""
    if not training or p == 0:
        return x
    if kernel_device(x) == "cpu":
        return on_cpu("cpu.residual", "dropout")(x, p)
    return plain.dropout(x, p)


def _cpu_kernel_takes(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> bool:
    """Kernels read raw memory, so whatever is not exactly their input is left to torch."""
    return kernel_device(x) == "cpu" and all(
        vector is not None
        and vector.is_cpu
        and vector.dtype == torch.float32
        and vector.shape == x.shape[-1:]
        for vector in (weight, bias)
    )


def add_dropout_norm(x: Tensor, y: Tensor, norm: nn.Module, p: float, training: bool) -> Tensor:
    """norm(x + dropout(y)), in y's dtype. Only `nn.LayerNorm` itself is fused; other norms run their code."""
    p = p if training else 0.0
    fits = x.shape == y.shape and kernel_device(x) == "cpu"
    if fits and type(norm) is nn.LayerNorm and _cpu_kernel_takes(y, norm.weight, norm.bias):
        return on_cpu("cpu.residual", "add_dropout_norm")(x, y, norm, p)
    return plain.add_dropout_norm(x, y, norm, p)


def _normalise(x: Tensor, norm: nn.BatchNorm1d, pool: bool) -> Tensor:
    # Any other class, such as a norm synchronised between processes, must run its own code.
    ordinary = type(norm) is nn.BatchNorm1d and norm.track_running_stats and isinstance(norm.momentum, float)
    if ordinary and x.numel() > x.shape[-1] and _cpu_kernel_takes(x, norm.weight, norm.bias):
        return on_cpu("cpu.batch_norm", "batch_norm_relu")(x, norm, pool)
    return plain.batch_norm_relu(x, norm, pool)


def batch_norm_relu(x: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """relu(norm(x)), with statistics over every dimension of x [..., C] but the last."""
    return _normalise(x, norm, pool=False)


def batch_norm_relu_max(x: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """[..., K, C] -> [..., C]: `batch_norm_relu`, then the maximum over K. Ties go to the first."""
    return _normalise(x, norm, pool=True)
