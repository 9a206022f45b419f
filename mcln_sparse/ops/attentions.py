"""Multi-head attention. Tensors are [B, length, heads, depth], and may be slices of one projection."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mcln_sparse.ops import plain
from mcln_sparse.ops.dispatch import checked_on_cuda, kernel_device, on_cpu

_DEEPEST_HEAD = 128
_CUDA_DEPTH_MULTIPLE = 8


def _device_for(query: Tensor, key: Tensor, value: Tensor, *others: Tensor) -> str | None:
    """Kernels read raw memory, so whatever is not exactly their input is left to torch."""
    batch, _, heads, depth = query.shape
    fits = (
        key.shape == value.shape == (batch, key.shape[1], heads, depth)
        and query.dtype == key.dtype == value.dtype
        and all(tensor.device == query.device for tensor in (key, value, *others))
    )
    return kernel_device(query) if fits and key.numel() and depth <= _DEEPEST_HEAD else None


def attention(
    query: Tensor, key: Tensor, value: Tensor, key_mask: Tensor | None = None, dropout: float = 0.0
) -> Tensor:
    """softmax(q·k / √depth)·v, with `dropout` on the probabilities. key_mask: [B, keys], True to attend."""
    masks = [] if key_mask is None else [key_mask]
    fits = all((mask.dtype, mask.shape) == (torch.bool, key.shape[:2]) for mask in masks)
    device = _device_for(query, key, value, *masks) if fits else None
    if device == "cpu":
        return on_cpu("cpu.attention", "attention")(query, key, value, key_mask, dropout)
    if device == "cuda":
        return padded_attention(query, key, value, key_mask, dropout)
    return plain.attention(query, key, value, key_mask, dropout)


def padded_attention(
    query: Tensor, key: Tensor, value: Tensor, key_mask: Tensor | None, dropout: float
) -> Tensor:
    """On CUDA, torch fuses masked attention only at aligned depths; at others it stores the scores."""
    depth = query.shape[-1]
    query, key, value = (F.pad(tensor, (0, -depth % _CUDA_DEPTH_MULTIPLE)) for tensor in (query, key, value))
    return plain.attention(query, key, value, key_mask, dropout, scale=depth**-0.5)[..., :depth]


def spatial_attention(query: Tensor, key: Tensor, value: Tensor, xyz: Tensor, gate: Tensor) -> Tensor:
    """Self-attention among points, in which i's attention to j is weighted by max(σ(b + w·f), 1e-6).

    xyz: [B, length, 3] float32 metres; it gets no gradient. gate: [B, length, heads, 6]: i's b, then its w.
    For Δ = xyz_i − xyz_j with length ρ and horizontal length ρ₂, f = (ρ, Δz/ρ, ρ₂/ρ, Δy/ρ₂, Δx/ρ₂).
    """
    fits = (
        key.shape == query.shape
        and xyz.shape == (*query.shape[:2], 3)
        and gate.shape == (*query.shape[:3], 6)
    )
    device = _device_for(query, key, value, xyz, gate) if fits else None
    arguments = query, key, value, xyz.detach(), gate
    if device == "cpu":
        return on_cpu("cpu.attention", "spatial_attention")(*arguments)
    if device == "cuda":
        return checked_on_cuda("cuda.spatial_attention", "spatial_attention")(*arguments)
    return plain.spatial_attention(*arguments)
