"""A loss term, and how a model's terms add up."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class LossTerm:
    """Adds weight · value / count to the loss."""

    value: Tensor
    """A float32 scalar: the sum over this batch, not the mean."""
    weight: float
    per: str
    """What to count, over the whole optimiser step: a key of `Batch.counts`, such as "sentences"."""


def total_loss(terms: Mapping[str, LossTerm], totals: Mapping[str, float]) -> dict[str, Tensor]:
    """The weighted sum under "loss", and each term before its weight, for the log."""
    means = {name: term.value / max(totals[term.per], 1) for name, term in terms.items()}
    return {"loss": torch.stack([term.weight * means[name] for name, term in terms.items()]).sum(), **means}
