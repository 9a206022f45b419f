"""Relative superpoint aggregation: a feature for each superpoint from the seeds around its centre."""

from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor, nn

from mcln_sparse import ops
from mcln_sparse.backbones.base import Seeds
from mcln_sparse.models.mcln.batch import Scenes
from mcln_sparse.models.mcln.config import RsaConfig
from mcln_sparse.models.mcln.layers import mlp


@dataclass(frozen=True)
class Superpoints:
    """The part of RSA that no sentence changes."""

    centres: Tensor
    """[B, S, 3], metres; the origin for a superpoint with no sampled point."""
    valid: Tensor
    """[B, S] bool."""
    neighbours: Tensor
    """[B, S, k] int64, into the seeds."""
    offset_codes: Tensor | None
    """[B, S, k, width]."""
    dense: Tensor | None
    """[B, S, width]: the backbone's pooled per-point features."""


def pool(values: Tensor, scenes: Scenes) -> Tensor:
    """[B, S, C] float32 means of per-point values [B, N, C]."""
    batch, size = scenes.valid_superpoints.shape
    index = scenes.superpoints + size * torch.arange(batch, device=values.device)[:, None]
    return ops.scatter_mean(values.flatten(0, 1).float(), index.flatten(), batch * size).view(batch, size, -1)


class Rsa(nn.Module):
    def __init__(self, config: RsaConfig, width: int, dense_width: int) -> None:
        super().__init__()
        self.config = config
        self.embed_seeds = mlp(width, 2 * width, 2 * width, width)
        self.embed_offsets = mlp(3, 64, width) if config.offset_code != "none" else None
        self.embed_dense = nn.Linear(dense_width, width) if dense_width else None

    def locate(self, scenes: Scenes, seeds: Seeds) -> Superpoints:
        centres = pool(scenes.points[..., :3], scenes)
        if self.config.neighbour_rule == "first":
            neighbours = ops.ball_query(seeds.xyz, centres, self.config.radius, self.config.neighbours)
        else:
            _, neighbours = ops.nearest_neighbours(seeds.xyz, centres, self.config.neighbours)
        codes = dense = None
        if self.embed_offsets is not None:
            codes = self.embed_offsets(ops.gather_rows(seeds.xyz, neighbours) - centres[:, :, None])
        if self.embed_dense is not None and seeds.dense is not None:
            dense = self.embed_dense(pool(seeds.dense, scenes))
        return Superpoints(centres, scenes.valid_superpoints, neighbours, codes, dense)

    def forward(self, seeds: Tensor, superpoints: Superpoints, scene: Tensor) -> Tensor:
        """[M, S, width] from the encoded seeds [M, K, width] of sentences about scenes `scene` [M]."""
        grouped = ops.gather_rows(self.embed_seeds(seeds), superpoints.neighbours[scene])
        if superpoints.offset_codes is not None:
            codes = superpoints.offset_codes.index_select(0, scene)
            grouped = grouped + (codes if self.config.offset_code == "add" else grouped * codes)
        features = reduce(torch.maximum, grouped.unbind(2))  # several times faster than max over a short axis
        return features if superpoints.dense is None else features + superpoints.dense.index_select(0, scene)
