"""The state to resume from. It is one file, so a kill at any moment leaves a consistent one."""

from dataclasses import dataclass, field

import torch

from mcln_sparse.models.base import GroundingModel
from mcln_sparse.training.run import Run, load_weights, read_tensors, write_tensors

STATE = "state.safetensors"


@dataclass
class Progress:
    """With the seed, this fixes the data order, the random state and the learning rates."""

    step: int = 0
    """Optimiser steps taken."""
    validated_step: int = 0
    scores: list[float] = field(default_factory=list)
    """The headline figure of each validation so far."""


def save_checkpoint(
    run: Run, model: GroundingModel, optimiser: torch.optim.Optimizer, progress: Progress
) -> None:
    tensors = {f"model/{key}": value for key, value in model.state_dict().items()}
    for name, parameter in model.named_parameters():
        tensors |= {
            f"optimiser/{name}/{key}": value for key, value in optimiser.state.get(parameter, {}).items()
        }
    tensors["steps"] = torch.tensor([progress.step, progress.validated_step])
    tensors["scores"] = torch.tensor(progress.scores, dtype=torch.float64)
    write_tensors(run.path / STATE, tensors)
    run.save_weights(model, "last")


def load_checkpoint(run: Run, model: GroundingModel, optimiser: torch.optim.Optimizer) -> Progress | None:
    if not (path := run.path / STATE).exists():
        return None
    tensors = read_tensors(path)
    weights, parameters = {}, dict(model.named_parameters())
    for key, value in tensors.items():
        if key.startswith("model/"):
            weights[key.removeprefix("model/")] = value
    load_weights(model, weights, path)
    for key, value in tensors.items():
        if key.startswith("optimiser/"):
            _, name, moment = key.split("/")
            optimiser.state[parameters[name]][moment] = value.to(model.device, copy=True)
    step, validated_step = tensors["steps"].tolist()
    return Progress(step, validated_step, tensors["scores"].tolist())
