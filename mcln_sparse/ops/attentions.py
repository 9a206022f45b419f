"""Multi-head attention. Tensors are [B, length, heads, depth], and may be slices of one projection."""

from torch import Tensor

from mcln_sparse.ops import plain


def attention(
    query: Tensor, key: Tensor, value: Tensor, key_mask: Tensor | None = None, dropout: float = 0.0
) -> Tensor:
    """softmax(q·k / √depth)·v, with `dropout` on the probabilities. key_mask: [B, keys], True to attend."""
    return plain.attention(query, key, value, key_mask, dropout)


def spatial_attention(query: Tensor, key: Tensor, value: Tensor, xyz: Tensor, gate: Tensor) -> Tensor:
    """Self-attention among points, in which i's attention to j is weighted by max(σ(b + w·f), 1e-6).

    xyz: [B, length, 3] float32 metres; it gets no gradient. gate: [B, length, heads, 6]: i's b, then its w.
    For Δ = xyz_i − xyz_j with length ρ and horizontal length ρ₂, f = (ρ, Δz/ρ, ρ₂/ρ, Δy/ρ₂, Δx/ρ₂).
    """
    return plain.spatial_attention(query, key, value, xyz.detach(), gate)
