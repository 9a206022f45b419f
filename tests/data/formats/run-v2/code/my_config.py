from dataclasses import dataclass, field, replace

import torch

from mcln_sparse.backbones.base import Backbone, BackboneConfig, Seeds
from mcln_sparse.models.mcln.config import InputConfig, TransformerConfig
from mcln_sparse.models.mcln.model import MclnConfig
from mcln_sparse.models.optimisation import Optimisation
from mcln_sparse.training.config import Config, DataConfig, DemoRooms


class FirstPoints(Backbone):
    def __init__(self, count, width):
        super().__init__()
        self.count, self.linear = count, torch.nn.Linear(6, width)

    def forward(self, points):
        kept = points[:, : self.count]
        return Seeds(kept[..., :3], self.linear(kept), torch.arange(self.count).expand(len(points), -1))


@dataclass(frozen=True, kw_only=True)
class FirstPointsConfig(BackboneConfig):
    notes: dict[int, str] = field(default_factory=lambda: {1: "one"})

    def build(self, width):
        return FirstPoints(self.seeds, width)


config = Config(
    model=MclnConfig(
        backbone=FirstPointsConfig(seeds=64),
        text=replace(MclnConfig.text, layers=1),
        inputs=InputConfig(points=1024),
        transformer=TransformerConfig(
            width=8, heads=2, feed_forward=8, encoder_layers=1, decoder_layers=1, mask_layers=1, queries=16
        ),
    ),
    data=DataConfig(dataset="rooms", validation_split="tune"),
    optimisation=Optimisation(epochs=2, global_batch=8, micro_batch=8),
    rooms=DemoRooms(train=1, tune=1, val=1),
)
