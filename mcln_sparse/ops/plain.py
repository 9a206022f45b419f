"""The operators that have kernels, in plain torch: the kernels' references, and their fallback."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ORIGIN_RADIUS_SQUARED = 1e-3
"""Farthest-point sampling takes points this near the origin for padding."""
GATE_FLOOR = 1e-6
DISTANCE_EPSILON = 1e-10
_CENTRES_AT_ONCE = 128


def squared_norm(vectors: Tensor) -> Tensor:
    # A fixed order of rounding: sampling amplifies any difference.
    x, y, z = vectors.unbind(-1)
    return x * x + y * y + z * z


def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    scenes = torch.arange(len(xyz), device=xyz.device)
    nearest = torch.where(squared_norm(xyz) > ORIGIN_RADIUS_SQUARED, torch.inf, -1.0).to(xyz.dtype)
    chosen = xyz.new_zeros((len(xyz), count), dtype=torch.int64)
    for step in range(1, count):
        latest = xyz[scenes, chosen[:, step - 1]]
        nearest = torch.minimum(nearest, squared_norm(xyz - latest[:, None]))
        chosen[:, step] = nearest.argmax(1)
    return chosen


def ball_query(xyz: Tensor, centres: Tensor, radius: float, count: int) -> Tensor:
    points = xyz.shape[1]
    order = torch.arange(points, device=xyz.device, dtype=torch.int32)
    blocks = []
    for block in centres.split(_CENTRES_AT_ONCE, dim=1):
        inside = squared_norm(xyz[:, None] - block[:, :, None]) < radius * radius
        hits = torch.where(inside, order, points).topk(min(count, points), largest=False).values
        hits = F.pad(hits, (0, count - hits.shape[-1]), value=points)
        blocks.append(torch.where(hits < points, hits, hits[..., :1] % points))
    return torch.cat(blocks, dim=1).long()


def nearest_neighbours(xyz: Tensor, centres: Tensor, count: int) -> tuple[Tensor, Tensor]:
    blocks = [
        squared_norm(xyz[:, None] - block[:, :, None]).topk(count, largest=False)
        for block in centres.split(8 * _CENTRES_AT_ONCE, dim=1)
    ]
    squared, indices = (torch.cat(parts, dim=1) for parts in zip(*blocks, strict=True))
    return squared.sqrt(), indices


def _attend(query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
    query, key, value = (tensor.transpose(1, 2) for tensor in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value, **options).transpose(1, 2)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    key_mask: Tensor | None,
    dropout: float,
    scale: float | None = None,
) -> Tensor:
    mask = None if key_mask is None else key_mask[:, None, None]
    return _attend(query, key, value, attn_mask=mask, dropout_p=dropout, scale=scale)


def spatial_attention(query: Tensor, key: Tensor, value: Tensor, xyz: Tensor, gate: Tensor) -> Tensor:
    with torch.autocast(query.device.type, enabled=False):
        dx, dy, dz = (xyz[:, :, None] - xyz[:, None]).unbind(-1)
        flat_squared = dx * dx + dy * dy + DISTANCE_EPSILON
        flat, distance = flat_squared.sqrt(), (flat_squared + dz * dz).sqrt()
        relations = [torch.ones_like(dx), distance, dz / distance, flat / distance, dy / flat, dx / flat]
        logits = torch.einsum("bihf,bijf->bhij", gate.to(xyz.dtype), torch.stack(relations, dim=-1))
        bias = F.logsigmoid(logits).clamp(min=math.log(GATE_FLOOR))
        query, key, wide = (tensor.to(xyz.dtype) for tensor in (query, key, value))
        return _attend(query, key, wide, attn_mask=bias).to(value.dtype)


def select_rows(matrix: Tensor, rows: Tensor) -> Tensor:
    return matrix.index_select(0, rows)


def dropout(x: Tensor, p: float) -> Tensor:
    return F.dropout(x, p)


def add_dropout_norm(x: Tensor, y: Tensor, norm: nn.Module, p: float) -> Tensor:
    total = x + F.dropout(y, p)
    return norm(total.to(next(norm.parameters(), total).dtype)).to(y.dtype)


def batch_norm_relu(x: Tensor, norm: nn.Module, pool: bool) -> Tensor:
    normalised = norm(x.reshape(-1, x.shape[-1])).view(x.shape)
    return F.relu(normalised.max(-2).values if pool else normalised)
