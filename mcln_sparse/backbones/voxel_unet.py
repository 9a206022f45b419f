"""A residual U-Net over the occupied voxels of a scene."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn

from mcln_sparse.backbones.base import Backbone, BackboneConfig, Seeds
from mcln_sparse.errors import UserError
from mcln_sparse.ops import batch_norm_relu, farthest_point_sample, gather_rows, scatter_mean
from mcln_sparse.settings import NonNegativeInt, Positive, PositiveInt
from mcln_sparse.sparse.engine import Engine, EngineName
from mcln_sparse.sparse.layers import Stage, load_engine
from mcln_sparse.sparse.voxels import in_voxels, voxelise

INPUT_WIDTH = 8
"""Position within the voxel, colour, height, and a one that tells an occupied voxel from an empty one."""


@dataclass(frozen=True, kw_only=True)
class VoxelUNetConfig(BackboneConfig):
    engine: EngineName = "builtin"
    """What runs the convolutions. Weights trained on either load on the other."""
    voxel_size: Positive = 0.02
    """Edge of the finest voxels, in metres. It doubles with each level."""
    widths: tuple[PositiveInt, ...] = (32, 32, 64, 96, 128)
    """Channels of each level, finest first. Multiples of 32 run fastest."""
    encoder_depths: tuple[NonNegativeInt, ...] = (0, 1, 1, 1, 2)
    """Residual blocks of each level on the way down."""
    decoder_depths: tuple[NonNegativeInt, ...] = (0, 0, 0, 1)
    """Residual blocks of each level but the coarsest on the way up, finest first."""

    def build(self, width: int) -> "VoxelUNet":
        return VoxelUNet(self, width)

    def for_demo(self) -> Self:
        return replace(
            self,
            seeds=256,
            voxel_size=0.1,
            widths=(32, 32, 64, 96),
            encoder_depths=(0, 1, 1, 1),
            decoder_depths=(0, 0, 1),
        )


class VoxelEncoder(nn.Module):
    """The way down: from points to features on every level. The arguments are those of `VoxelUNetConfig`."""

    def __init__(
        self, engine: EngineName, voxel_size: float, widths: tuple[int, ...], depths: tuple[int, ...]
    ) -> None:
        super().__init__()
        if not widths or len(depths) != len(widths):
            raise UserError(f"Give one encoder depth for each of the widths {widths}, not {depths}.")
        self.engine_type = load_engine(engine)
        self.voxel_size = voxel_size
        in_widths = (INPUT_WIDTH, *widths)
        self.stages = nn.ModuleList(
            Stage(in_widths[level], widths[level], max(level - 1, 0), level, depth)
            for level, depth in enumerate(depths)
        )

    def forward(self, points: Tensor) -> tuple[list[Tensor], Engine]:
        """points: [B, N, 6], xyz then colour.

        Returns [voxels, width] for each level, and the engine, whose `pyramid` says what the rows are.
        """
        xyz, colour = points[..., :3], points[..., 3:]
        pyramid = voxelise(xyz, self.voxel_size, len(self.stages))
        engine = self.engine_type(pyramid)
        position, height = in_voxels(xyz, self.voxel_size), xyz[..., 2:]
        inputs = torch.cat([position - position.floor() - 0.5, colour, height, torch.ones_like(height)], -1)
        features = scatter_mean(inputs.flatten(0, 1), pyramid.point_rows.flatten(), len(pyramid.keys[0]))
        levels = []
        for stage in self.stages:
            features = stage(features, engine)
            levels.append(features)
        return levels, engine


class VoxelUNet(Backbone):
    """A seed reads the voxel that holds it on every level; a point reads its voxel on the finest."""

    def __init__(self, config: VoxelUNetConfig, width: int) -> None:
        super().__init__()
        widths = config.widths
        self.encoder = VoxelEncoder(config.engine, config.voxel_size, widths, config.encoder_depths)
        if len(config.decoder_depths) != len(widths) - 1:
            raise UserError(
                f"Give one decoder depth for each of the widths {widths[:-1]}, not {config.decoder_depths}."
            )
        self.seed_count = config.seeds
        self.dense_width = widths[0]
        self.decoder = nn.ModuleList(
            Stage(widths[level + 1], widths[level], level + 1, level, depth)
            for level, depth in enumerate(config.decoder_depths)
        )
        self.seed_projection = nn.Linear(sum(widths), width, bias=False)
        self.seed_norm = nn.BatchNorm1d(width)

    def forward(self, points: Tensor) -> Seeds:
        levels, engine = self.encoder(points)
        for level in reversed(range(len(self.decoder))):
            levels[level] = self.decoder[level](levels[level + 1], engine, skip=levels[level])

        xyz, pyramid = points[..., :3].contiguous(), engine.pyramid
        indices = farthest_point_sample(xyz, self.seed_count)
        rows = pyramid.point_rows.gather(1, indices)
        context = [_read(levels[0], rows)]
        for features, parents in zip(levels[1:], pyramid.parents, strict=True):
            rows = parents[rows]
            context.append(_read(features, rows))
        return Seeds(
            xyz=gather_rows(xyz, indices),
            features=batch_norm_relu(self.seed_projection(torch.cat(context, -1)), self.seed_norm),
            indices=indices,
            dense=_read(levels[0], pyramid.point_rows),
        )


def _read(features: Tensor, rows: Tensor) -> Tensor:
    """[voxels, C], [B, K] -> [B, K, C]: the voxels of all scenes are one matrix."""
    return gather_rows(features[None], rows[None]).squeeze(0)
