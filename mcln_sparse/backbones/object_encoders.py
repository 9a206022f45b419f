"""Encoders that turn the points of one object into one vector."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from mcln_sparse import ops
from mcln_sparse.backbones.point_layers import PointLayer, SetAbstraction, point_mlp
from mcln_sparse.backbones.pointnet2 import COLOUR_CHANNELS
from mcln_sparse.backbones.voxel_unet import VoxelEncoder
from mcln_sparse.errors import UserError
from mcln_sparse.settings import NonNegativeInt, Positive, PositiveInt, Settings
from mcln_sparse.sparse.engine import EngineName


@dataclass(frozen=True, kw_only=True)
class ObjectEncoderConfig(Settings, ABC):
    @abstractmethod
    def build(self, width: int) -> nn.Module:
        """A module from [objects, N, 6] float32, xyz then colour, to [objects, width].

        In evaluation mode, an object's vector must not depend on the other objects.
        """

    def for_demo(self) -> Self:
        """The same encoder at a size that trains on a laptop."""
        return self


@dataclass(frozen=True, kw_only=True)
class PointObjectsConfig(ObjectEncoderConfig):
    """Single-scale PointNet++, as ReferIt3D uses it. The first four tuples have one entry a level."""

    centres: tuple[PositiveInt, ...] = (32, 16)
    radii: tuple[Positive, ...] = (0.2, 0.4)
    neighbours: tuple[PositiveInt, ...] = (32, 32)
    widths: tuple[tuple[PositiveInt, ...], ...] = ((64, 64, 128), (128, 128, 256))
    final_widths: tuple[PositiveInt, ...] = (256, 512, 128)
    """Of the last level, whose one group is the whole object."""

    def __post_init__(self) -> None:
        levels = (self.centres, self.radii, self.neighbours, self.widths)
        if len(set(map(len, levels))) > 1 or not all((self.centres, self.final_widths, *self.widths)):
            raise UserError(
                "Give the object encoder's centres, radii, neighbours and widths one entry for each level, "
                "and each level, the final one too, at least one width."
            )
        if any(coarse > fine for fine, coarse in pairwise(self.centres)):
            raise UserError(f"The object encoder has {self.centres} centres; the counts must never grow.")

    def build(self, width: int) -> "PointObjects":
        return PointObjects(self, width)

    def for_demo(self) -> Self:
        return replace(
            self, centres=(16,), radii=(0.5,), neighbours=(8,), widths=((32,),), final_widths=(64, 128)
        )


@dataclass(frozen=True, kw_only=True)
class VoxelObjectsConfig(ObjectEncoderConfig):
    """The encoder of the voxel U-Net. The fields are those of `VoxelUNetConfig`."""

    engine: EngineName = "builtin"
    voxel_size: Positive = 0.04
    widths: tuple[PositiveInt, ...] = (32, 64, 96, 128)
    encoder_depths: tuple[NonNegativeInt, ...] = (0, 1, 1, 1)

    def build(self, width: int) -> "VoxelObjects":
        return VoxelObjects(self, width)

    def for_demo(self) -> Self:
        return replace(self, voxel_size=0.3, widths=(32, 64), encoder_depths=(0, 0))


class PlacedLayer(PointLayer):
    """Reads absolute positions beside the features, in float32: bf16 resolves only 3 cm at 4 m."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(3 + inputs, outputs)

    def at(self, xyz: Tensor, features: Tensor) -> Tensor:
        """[..., 3], [..., inputs] -> [..., outputs]."""
        with torch.autocast(xyz.device.type, enabled=False):
            return self(torch.cat([xyz, features.to(xyz.dtype)], -1))


class PointObjects(nn.Module):
    def __init__(self, config: PointObjectsConfig, width: int) -> None:
        super().__init__()
        self.centres = config.centres
        self.levels = nn.ModuleList()
        channels = COLOUR_CHANNELS
        for radius, neighbours, widths in zip(config.radii, config.neighbours, config.widths, strict=True):
            self.levels.append(SetAbstraction(channels, widths, radius, neighbours, scale_offsets=False))
            channels = widths[-1]
        self.placed = PlacedLayer(channels, config.final_widths[0])
        self.final = point_mlp(config.final_widths)
        self.output = nn.Linear(config.final_widths[-1], width)

    def forward(self, points: Tensor) -> Tensor:
        xyz, features = points[..., :3].contiguous(), points[..., 3:]
        sampled = ops.gather_rows(xyz, ops.farthest_point_sample(xyz, self.centres[0]))
        for count, level in zip(self.centres, self.levels, strict=True):
            centres = sampled[:, :count].contiguous()
            xyz, features = centres, level(xyz, features, centres)
        return self.output(self.final(self.placed.at(xyz, features)).max(1).values)


class VoxelObjects(nn.Module):
    """Each object is a scene of its own. Its vector reads the mean of every level, and its mean position."""

    def __init__(self, config: VoxelObjectsConfig, width: int) -> None:
        super().__init__()
        self.encoder = VoxelEncoder(config.engine, config.voxel_size, config.widths, config.encoder_depths)
        self.placed = PlacedLayer(sum(config.widths), 2 * width)
        self.output = nn.Linear(2 * width, width)

    def forward(self, points: Tensor) -> Tensor:
        levels, engine = self.encoder(points)
        means = [
            ops.scatter_mean(features, engine.pyramid.scenes(level), len(points))
            for level, features in enumerate(levels)
        ]
        return self.output(self.placed.at(points[..., :3].mean(1), torch.cat(means, 1)))
