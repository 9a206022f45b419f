"""A loss term, and how a model's terms add up."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from mcln_sparse.errors import UserError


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
    for name, term in terms.items():
        if name == "loss":
            raise UserError('A loss term is called "loss", which is the name of the total. Rename it.')
        if term.per not in totals:
            raise UserError(f"The loss term {name!r} is per {term.per!r}. Use one of: {', '.join(totals)}.")
        if term.value.dim():
            raise UserError(f"The loss term {name!r} has the shape {list(term.value.shape)}. Give its sum.")
    means = {name: term.value / max(totals[term.per], 1) for name, term in terms.items()}
    return {"loss": torch.stack([term.weight * means[name] for name, term in terms.items()]).sum(), **means}
