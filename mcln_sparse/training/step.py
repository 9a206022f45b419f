"""One optimiser step: accumulate over micro-batches and processes, check, clip, update."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from mcln_sparse import processes
from mcln_sparse.data.batching import Batch, to_device
from mcln_sparse.errors import UserError
from mcln_sparse.models.base import GroundingModel, ParameterGroup
from mcln_sparse.models.optimisation import Optimisation
from mcln_sparse.training.muon import Muon
from mcln_sparse.training.synced_norm import synchronise_batch_norms


class TrainStep:
    def __init__(self, model: GroundingModel, config: Optimisation) -> None:
        self.model, self.config = model, config
        self.parallel: DistributedDataParallel | None = None
        if processes.count() > 1:
            synchronise_batch_norms(model)
            self.parallel = DistributedDataParallel(model, gradient_as_bucket_view=True)
        self.groups = model.parameter_groups(config.learning_rate)
        _check_groups(model, self.groups)
        self.optimiser = (Muon if config.optimiser == "muon" else torch.optim.AdamW)(
            [{"params": group.parameters, "lr": group.learning_rate} for group in self.groups],
            weight_decay=config.weight_decay,
            fused=True,
        )

    def accumulate(self, batches: Sequence[Batch]) -> dict[str, float]:
        """Leave the gradient of the whole step's loss in the parameters, and return its terms."""
        counts: Counter[str] = Counter()
        for batch in batches:
            counts.update(batch.counts)
        totals = processes.summed(dict(counts))
        if not self.model.training:
            self.model.train()
        self.optimiser.zero_grad()
        shares: list[Tensor] = []
        for batch in batches:
            with self.parallel.no_sync() if self.parallel and batch is not batches[-1] else nullcontext():
                terms = (self.parallel or self.model)(to_device(batch, self.model.device), totals)
                (terms["loss"] * processes.count()).backward()  # DDP averages, and the shares must add up
            shares.append(torch.stack([term.detach().float() for term in terms.values()]))
        return processes.summed(dict(zip(terms, torch.stack(shares).sum(0).tolist(), strict=True)))

    def step(self, batches: Sequence[Batch], rate_factor: float) -> dict[str, float]:
        try:
            terms = self.accumulate(batches)
        except torch.OutOfMemoryError:
            raise UserError(
                f"The GPU ran out of memory. Run again with --optimisation.micro-batch below "
                f"{self.config.micro_batch}; the recipe's batch is then reached by accumulation."
            ) from None
        clipped = [parameter for group in self.groups if group.clipped for parameter in group.parameters]
        norm = float(nn.utils.clip_grad_norm_(clipped, self.config.clip_norm or math.inf, foreach=True))
        values = terms | {"gradient_norm": norm, "learning_rate": self.config.learning_rate * rate_factor}
        if broken := [name for name, value in values.items() if not math.isfinite(value)]:
            raise UserError(
                f"Training stopped, because these are not finite: {', '.join(broken)}. The last checkpoint "
                "is untouched. Resume with --precision fp32, or start a run with a lower learning rate."
            )
        for group, settings in zip(self.groups, self.optimiser.param_groups, strict=True):
            settings["lr"] = group.learning_rate * rate_factor
        self.optimiser.step()
        return values


def _check_groups(model: GroundingModel, groups: Sequence[ParameterGroup]) -> None:
    counts = Counter(parameter for group in groups for parameter in group.parameters)
    for name, parameter in model.named_parameters():
        if counts[parameter] > 1 or (parameter.requires_grad and not counts[parameter]):
            raise UserError(
                f"{name} is in {counts[parameter]} optimiser groups, and must be in exactly one. "
                f"Correct `parameter_groups` of {type(model).__name__}."
            )
