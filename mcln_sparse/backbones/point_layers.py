"""The layers of PointNet++ (Qi et al., 2017), channels last."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mcln_sparse import ops

_WIDE_FEATURES = 16


class PointLayer(nn.Module):
    """Linear, batch norm and ReLU on every point."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)
        nn.init.kaiming_normal_(self.linear.weight)

    def forward(self, features: Tensor) -> Tensor:
        """[..., inputs] -> [..., outputs]."""
        return ops.batch_norm_relu(self.linear(features), self.norm)


def point_mlp(widths: Sequence[int]) -> nn.Sequential:
    """Layers from `widths[0]` channels to `widths[-1]`."""
    return nn.Sequential(*(PointLayer(inputs, outputs) for inputs, outputs in pairwise(widths)))


class SetAbstraction(nn.Module):
    """For the ball around each centre: an MLP on [offset, features] of its points, then their maximum.

    Offsets are in radii, or in metres if `scale_offsets` is off.
    """

    def __init__(
        self, inputs: int, widths: Sequence[int], radius: float, neighbours: int, scale_offsets: bool = True
    ) -> None:
        super().__init__()
        self.radius = radius
        self.neighbours = neighbours
        self.offset_unit = radius if scale_offsets else 1.0
        self.layers = point_mlp([3 + inputs, *widths])

    def forward(self, xyz: Tensor, features: Tensor, centres: Tensor) -> Tensor:
        """xyz [B, N, 3] and centres [B, M, 3] in metres, features [B, N, inputs] -> [B, M, widths[-1]]."""
        members = ops.ball_query(xyz, centres, self.radius, self.neighbours)
        first, *others = cast(list[PointLayer], self.layers)
        offsets = (ops.gather_rows(xyz, members) - centres[:, :, None]) / self.offset_unit
        grouped = _mix(first.linear, offsets, features, members)
        norm = first.norm
        for layer in others:
            grouped, norm = layer.linear(ops.batch_norm_relu(grouped, norm)), layer.norm
        return ops.batch_norm_relu_max(grouped, norm)


def _mix(linear: nn.Linear, offsets: Tensor, features: Tensor, members: Tensor) -> Tensor:
    """`linear` of [offsets, members' features]: [B, M, K, 3], [B, N, C], [B, M, K] -> [B, M, K, outputs]."""
    if features.shape[-1] < _WIDE_FEATURES:
        return linear(torch.cat([offsets, ops.gather_rows(features, members)], dim=-1))
    # A point is in many balls, so its features are multiplied once, before the grouping.
    grouped = ops.gather_rows(F.linear(features, linear.weight[:, 3:]), members.flatten(1)).flatten(0, 1)
    # In this layout oneDNN finds the weight's gradient many times faster.
    offset_weight = linear.weight[:, :3].T.contiguous().to(grouped.dtype)
    return torch.addmm(grouped, offsets.flatten(0, 2).to(grouped.dtype), offset_weight).view(
        *members.shape, -1
    )


class FeaturePropagation(nn.Module):
    """Interpolates a coarse level's features at a fine level's points and mixes them with their own."""

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.layers = point_mlp([inputs, *widths])

    def forward(self, xyz: Tensor, features: Tensor, coarse_xyz: Tensor, coarse_features: Tensor) -> Tensor:
        """[B, N, 3], [B, N, C], [B, M, 3], [B, M, inputs − C] -> [B, N, widths[-1]]."""
        distances, nearest = ops.nearest_neighbours(coarse_xyz, xyz, 3)
        closeness = 1 / (distances + 1e-8)
        weights = (closeness / closeness.sum(-1, keepdim=True)).to(features.dtype)
        interpolated = (ops.gather_rows(coarse_features, nearest) * weights[..., None]).sum(2)
        return self.layers(torch.cat([interpolated, features], dim=-1))
