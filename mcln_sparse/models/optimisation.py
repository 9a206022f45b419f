"""How a model is optimised: batch, rates and their schedule."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from mcln_sparse.settings import BelowOne, NonNegative, NonNegativeInt, Positive, PositiveInt, Settings, Share


@dataclass(frozen=True, kw_only=True)
class Schedule(Settings, ABC):
    """A pure function of the run's progress, so resuming has nothing to restore."""

    reads_scores: ClassVar[bool] = True
    """Whether `factor` uses the validation scores. If not, `compare` skips validation."""

    @abstractmethod
    def factor(self, epoch: float, epochs: float, scores: Sequence[float]) -> float:
        """The multiplier of every learning rate after `epoch` of `epochs`, given the validations so far."""


@dataclass(frozen=True, kw_only=True)
class StepSchedule(Schedule):
    reads_scores = False
    milestones: tuple[NonNegativeInt, ...] = (50, 75)
    """Rates fall once the epoch with each of these numbers, counted from 0, is complete."""
    decay: Share = 0.1

    def factor(self, epoch: float, epochs: float, scores: Sequence[float]) -> float:
        return self.decay ** sum(epoch >= milestone + 1 for milestone in self.milestones)


@dataclass(frozen=True, kw_only=True)
class CosineSchedule(Schedule):
    reads_scores = False
    warm_up: BelowOne = 0.03
    """Share of the run over which the rates rise."""

    def factor(self, epoch: float, epochs: float, scores: Sequence[float]) -> float:
        done = epoch / epochs
        if done < self.warm_up:
            return 0.05 + 0.95 * done / self.warm_up
        return (1 + math.cos(math.pi * (done - self.warm_up) / (1 - self.warm_up))) / 2


@dataclass(frozen=True, kw_only=True)
class PlateauSchedule(Schedule):
    patience: PositiveInt = 5
    """Rates fall each time that this many validations in a row bring no new best score."""
    decay: Share = 0.65

    def factor(self, epoch: float, epochs: float, scores: Sequence[float]) -> float:
        best, flat, falls = -math.inf, 0, 0
        for score in scores:
            best, flat = (score, 0) if score > best else (best, flat + 1)
            falls += flat > 0 and flat % self.patience == 0
        return self.decay**falls


@dataclass(frozen=True, kw_only=True)
class Optimisation(Settings):
    """The defaults are MCLN's on ScanRefer."""

    optimiser: Literal["adamw", "muon"] = "adamw"
    epochs: Positive = 100
    global_batch: PositiveInt = 48
    """Sentences in one optimiser step, over all processes."""
    micro_batch: PositiveInt = 12
    """About how many sentences one process holds at a time; gradients accumulate up to the global batch."""
    learning_rate: Positive = 2e-4
    weight_decay: NonNegative = 5e-4
    clip_norm: NonNegative | None = 0.1
    schedule: Schedule = StepSchedule()
    validate_every: PositiveInt = 1
    """Epochs."""
