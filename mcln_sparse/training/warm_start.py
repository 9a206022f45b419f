"""Start a run from the weights of another, whose model or classes may differ (--init)."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

from torch import Tensor

from mcln_sparse.errors import UserError
from mcln_sparse.models.base import GroundingModel, ModelConfig
from mcln_sparse.training.run import Run, read_tensors
from mcln_sparse.training.run_format import Origin

logger = logging.getLogger(__name__)

LEAST_SHARE = 0.2
"""Of the smaller model's weight matrices, the share that must fit."""


def origin_of(run: Run) -> Origin:
    with run.weights_path().open("rb") as file:
        return Origin(str(run.path.resolve()), hashlib.file_digest(file, "sha256").hexdigest())


def adapt_shipped_model(shipped: ModelConfig, trained: ModelConfig, sized: ModelConfig) -> ModelConfig:
    """The trained model, with the parts and the non-default settings that a shipped config asks for.

    A shipped config names a kind of model. Its size, and what it leaves at the default, come from the run.
    `sized` is the shipped model at the size that the command asks for. It supplies parts of another class.
    """
    return _adapt(shipped, trained, sized, shipped.for_laptop()[0])


def _adapt(shipped: Any, trained: Any, sized: Any, small: Any) -> Any:
    if not isinstance(trained, type(shipped)):
        return sized
    changes = {}
    for field in fields(shipped):
        wanted, old, asked, shrunk = (getattr(each, field.name) for each in (shipped, trained, sized, small))
        # A setting that the laptop size changes may be a size, so a run that changed it keeps its value.
        is_named = wanted != field.default and (wanted == shrunk or old == field.default)
        # The engine belongs to the machine, and the backbone's rate to the optimiser that --demo chose.
        belongs_to_job = field.name == "engine" or (field.name == "backbone_rate_factor" and asked != wanted)
        if is_dataclass(wanted):
            changes[field.name] = _adapt(wanted, old, asked, shrunk)
        elif is_named or belongs_to_job:
            changes[field.name] = asked
    return replace(trained, **changes)


def warm_start(model: GroundingModel, run: Run) -> None:
    """Load each layer that has the same name and shape in the run, and log the rest."""
    path, own = run.weights_path(), model.state_dict()
    saved = read_tensors(path)
    rows = _class_rows(model, saved, run.metadata["class_names"])
    foreign = model.foreign_weights(run.read_settings()["model"])
    shared = {key for key in saved.keys() & own.keys() - rows.keys() if not key.startswith(foreign)}
    reshaped = {_layer(key) for key in shared if saved[key].shape != own[key].shape}
    whole = {key for key in shared if _layer(key) not in reshaped}
    loaded = whole | {key for key in rows if _layer(key) not in reshaped}
    fitting, most = _matrices(own, loaded), min(_matrices(own, own), _matrices(saved, saved))
    if fitting < LEAST_SHARE * most or not fitting:
        raise UserError(
            f"Only {fitting} of {most} weight matrices in {path} fit this model, so it is another model or "
            f"has another size. To fine-tune that run's own model, give {run.path} as CONFIG too. To take "
            "only its backbone, use --model.backbone-weights."
        )

    model.initialise(loaded)
    for key in loaded:  # the tensors of a state dict share their memory with the model
        if key in whole:
            own[key].copy_(saved[key])
        else:
            own[key][list(rows[key])] = saved[key][list(rows[key].values())].to(own[key])

    logger.info("Loaded %d of the model's %d tensors from %s.", len(loaded), len(own), path)
    known = len(set(model.class_names) & set(run.metadata["class_names"]))
    for title, keys, among in (
        (f"Matched by class name ({known} of {len(model.class_names)} classes)", loaded - whole, own),
        (
            "Not loaded, because they are new, have another shape or belong to another text encoder",
            own.keys() - loaded,
            own,
        ),
        ("In the run, but not in this model", saved.keys() - own.keys(), saved),
    ):
        if keys:
            logger.info("%s:\n  %s", title, "\n  ".join(_summarise(keys, among)))


def _class_rows(
    model: GroundingModel, saved: Mapping[str, Tensor], saved_names: Sequence[str]
) -> dict[str, dict[int, int]]:
    """For each tensor with a row for each class: the saved row of each of the model's rows that has one."""
    # A converted checkpoint may have no class names. Its rows are then taken in order.
    if tuple(saved_names) in ((), model.class_names):
        return {}
    own, saved_index = model.state_dict(), {name: index for index, name in enumerate(saved_names)}
    pairs = [
        (index, saved_index[name]) for index, name in enumerate(model.class_names) if name in saved_index
    ]
    return {
        key: {row: row for row in range(first)} | {first + new: first + old for new, old in pairs}
        for key, first in model.class_rows().items()
        if key in saved and saved[key].shape[1:] == own[key].shape[1:]
    }


def _layer(key: str) -> str:
    return key.rpartition(".")[0]


def _matrices(tensors: Mapping[str, Tensor], keys: Iterable[str]) -> int:
    return sum(tensors[key].dim() > 1 for key in keys)


def _summarise(keys: Iterable[str], among: Iterable[str]) -> list[str]:
    """The largest modules whose tensors are all in `keys`, so that a new backbone takes one line."""

    def prefixes(key: str) -> list[str]:
        return [key[:end] for end, character in enumerate(key + ".") if character == "."]

    others = {prefix for key in set(among) - set(keys) for prefix in prefixes(key)}
    modules = Counter(next(prefix for prefix in prefixes(key) if prefix not in others) for key in keys)
    return [name + f" ({count} tensors)" * (count > 1) for name, count in sorted(modules.items())]
