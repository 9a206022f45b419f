"""PointNet++ as VoteNet, Group-Free and MCLN use it: four levels down and two back up."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from torch import Tensor, nn

from mcln_sparse import ops
from mcln_sparse.backbones.base import Backbone, BackboneConfig, Seeds
from mcln_sparse.backbones.point_layers import FeaturePropagation, SetAbstraction
from mcln_sparse.errors import UserError
from mcln_sparse.settings import NonNegativeInt, Positive, PositiveInt

SEED_LEVEL = 1
COLOUR_CHANNELS = 3


@dataclass(frozen=True, kw_only=True)
class PointNet2Config(BackboneConfig):
    """Each tuple has one entry a level. The second level's centres are the seeds."""

    centres_per_seed: tuple[Positive, ...] = (2, 1, 0.5, 0.25)
    """Centres of each level, as multiples of `seeds`."""
    radii: tuple[Positive, ...] = (0.2, 0.4, 0.8, 1.2)
    """Metres."""
    neighbours: tuple[PositiveInt, ...] = (64, 32, 16, 16)
    """Points taken from the ball around each centre."""
    hidden_widths: tuple[PositiveInt, ...] = (64, 128, 128, 128)
    output_widths: tuple[PositiveInt, ...] = (128, 256, 256, 256)
    hidden_layers: NonNegativeInt = 2
    """Layers of each level before its output layer."""
    propagation_width: PositiveInt = 256
    """Channels on the way back to the seeds."""

    def __post_init__(self) -> None:
        levels = (self.centres_per_seed, self.radii, self.neighbours, self.hidden_widths, self.output_widths)
        if len({len(values) for values in levels}) > 1 or len(self.radii) < 3:
            raise UserError(
                "PointNet++ needs at least three levels: give centres_per_seed, radii, neighbours, "
                "hidden_widths and output_widths one entry for each."
            )
        growing = any(coarse > fine for fine, coarse in pairwise(self.centres))
        if growing or self.centres[SEED_LEVEL] != self.seeds or self.centres[-1] < 3:
            raise UserError(
                f"PointNet++ would have {self.centres} centres. Set seeds and centres_per_seed so that the "
                "counts never grow, the second equals seeds and the last is at least 3."
            )

    @property
    def centres(self) -> list[int]:
        return [round(self.seeds * share) for share in self.centres_per_seed]

    def build(self, width: int) -> "PointNet2":
        return PointNet2(self, width)

    def for_demo(self) -> Self:
        return replace(
            self,
            seeds=256,
            centres_per_seed=(2, 1, 0.25, 0.125),
            radii=(0.25, 0.5, 1.0, 1.6),
            neighbours=(16, 16, 16, 8),
            hidden_widths=(32, 64, 64, 64),
            output_widths=(64, 96, 96, 96),
            hidden_layers=1,
            propagation_width=96,
        )


class PointNet2(Backbone):
    def __init__(self, config: PointNet2Config, width: int) -> None:
        super().__init__()
        self.centres = config.centres
        self.down = nn.ModuleList()
        channels = COLOUR_CHANNELS
        for radius, neighbours, hidden, output in zip(
            config.radii, config.neighbours, config.hidden_widths, config.output_widths, strict=True
        ):
            widths = [hidden] * config.hidden_layers + [output]
            self.down.append(SetAbstraction(channels, widths, radius, neighbours))
            channels = output
        self.up = nn.ModuleList()
        for level in reversed(range(SEED_LEVEL, len(self.down) - 1)):
            output = width if level == SEED_LEVEL else config.propagation_width
            inputs = channels + config.output_widths[level]
            self.up.append(FeaturePropagation(inputs, [config.propagation_width, output]))
            channels = output

    def forward(self, points: Tensor) -> Seeds:
        xyz, features = points[..., :3].contiguous(), points[..., 3:]
        # Sampling a farthest-point order again gives a prefix of it, so one sample serves every level.
        order = ops.farthest_point_sample(xyz, self.centres[0])
        sampled = ops.gather_rows(xyz, order)
        levels = []
        for count, abstraction in zip(self.centres, self.down, strict=True):
            centres = sampled[:, :count].contiguous()
            xyz, features = centres, abstraction(xyz, features, centres)
            levels.append((xyz, features))
        for (fine_xyz, fine_features), propagation in zip(levels[-2::-1], self.up, strict=False):
            xyz, features = fine_xyz, propagation(fine_xyz, fine_features, xyz, features)
        return Seeds(xyz=xyz, features=features, indices=order[:, : xyz.shape[1]])


def release_key(name: str) -> str:
    """The authors' name, below `backbone_net.`, for one of this backbone's state-dict keys."""
    direction, stage, layer, module, tensor = re.split(r"\.(?:layers\.)?", name)
    block = f"sa{int(stage) + 1}.mlp_module" if direction == "down" else f"fp{int(stage) + 1}.mlp"
    return f"{block}.layer{layer}.{'conv' if module == 'linear' else 'bn.bn'}.{tensor}"
