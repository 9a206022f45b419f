"""What a backbone owes the model above it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

from torch import Tensor, nn

from mcln_sparse.settings import PositiveInt, Settings


@dataclass(frozen=True)
class Seeds:
    """A backbone's view of B scenes of N points each."""

    xyz: Tensor
    """[B, K, 3] float32, metres, in the frame of the input."""
    features: Tensor
    """[B, K, width]."""
    indices: Tensor
    """[B, K] int64: the input point at which each seed lies."""
    dense: Tensor | None = None
    """[B, N, dense_width]: a feature for every input point, if the backbone has one."""


class Backbone(nn.Module, ABC):
    dense_width: int = 0
    """Channels of `Seeds.dense`; 0 if there is none."""

    @abstractmethod
    def forward(self, points: Tensor) -> Seeds:
        """points: [B, N, 6] float32: xyz in metres, then colour / 256 less the mean colour."""


@dataclass(frozen=True, kw_only=True)
class BackboneConfig(Settings, ABC):
    seeds: PositiveInt = 1024
    """Points that the backbone hands to the encoder."""

    @abstractmethod
    def build(self, width: int) -> Backbone:
        """A backbone whose seeds have `width` channels."""

    def for_demo(self) -> Self:
        """The same backbone at a size that trains on a laptop."""
        return self
