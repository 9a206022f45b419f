"""Turn the MCLN authors' checkpoint into a run."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mcln_sparse.data.store import Store
from mcln_sparse.defaults import TEXT_ENCODER
from mcln_sparse.errors import UserError
from mcln_sparse.models.mcln import release
from mcln_sparse.models.mcln.model import MclnConfig
from mcln_sparse.models.mcln.pretrained import read_checkpoint
from mcln_sparse.scans.alignment import SCANNET_STATISTICS
from mcln_sparse.text.encoder import TextEncoderConfig
from mcln_sparse.text.pretrained import load_pretrained
from mcln_sparse.training.config import Config, load_config, shipped_configs
from mcln_sparse.training.run import Run, exclusive, is_run

logger = logging.getLogger(__name__)

TEXT_PREFIX = "text_encoder."


class Conversion(NamedTuple):
    dead_keys: list[str]
    history: dict[str, Any]
    """What the checkpoint records of how long it was trained, at which rates and from what start."""


def convert(
    checkpoint: Path, out: Path, store: Store | None = None, text_encoder: str = TEXT_ENCODER
) -> Conversion:
    """Write the run. A store supplies class names, which the file lacks."""
    content = read_checkpoint(checkpoint)
    if not isinstance(content.get("model"), dict) or not hasattr(content.get("config"), "__dict__"):
        raise UserError(
            f"{checkpoint} is not a checkpoint of the MCLN release: it lacks `model` or `config`."
        )
    weights = {key.removeprefix("module."): value for key, value in content["model"].items()}
    options = vars(content["config"])
    config = release_config(options, text_encoder)
    assert isinstance(config.model, MclnConfig)
    metadata = config.model.read_metadata(store, ()) if store else {"class_names": []}
    model = config.model.build(metadata)
    trained = {key: value for key, value in weights.items() if not key.startswith(TEXT_PREFIX)}
    model.network.load_state_dict(release.translate(trained, model.network.state_dict()))
    check_roberta(weights, config.model.text)
    with exclusive(out):
        if is_run(out) and any(out.glob("*.safetensors")):
            raise UserError(f"{out} already holds a run. Name a new folder with --out.")
        Run.create(out, config, metadata, SCANNET_STATISTICS).save_weights(model, "last")
    recorded = options | content
    history = {name: recorded.get(name, "not recorded") for name in ("epoch", "small_lr", "checkpoint_path")}
    return Conversion([key for key in weights if release.DEAD.match(key)], history)


def release_config(options: dict[str, Any], text_encoder: str = TEXT_ENCODER) -> Config:
    """The published recipe that the authors' command-line options belong to."""
    mode = next((name for name in ("butd_gt", "butd_cls", "butd") if options.get(name)), "none")
    recipe = f"paper/{options.get('test_dataset')}".removesuffix("+")
    config = load_config(recipe if recipe in shipped_configs() else "paper/scanrefer_two_stage")
    assert isinstance(config.model, MclnConfig)
    inputs = replace(config.model.inputs, box_stream=mode, pad_token=True)  # type: ignore[arg-type]
    folder = Path(text_encoder)  # the run must find it from any working directory
    text = replace(config.model.text, name=str(folder.resolve()) if folder.is_dir() else text_encoder)
    return replace(config, model=replace(config.model, inputs=inputs, text=text, role_head=False))


def check_roberta(weights: dict[str, Tensor], text: TextEncoderConfig) -> None:
    """Runs keep no copy of RoBERTa, so the checkpoint's must be the published one."""
    published = {TEXT_PREFIX + key: value for key, value in load_pretrained(text.name).state_dict().items()}
    theirs = {key for key in weights if key.startswith(TEXT_PREFIX) and not release.DEAD.match(key)}
    for key in sorted(theirs | published.keys()):
        if key not in theirs or key not in published or not torch.equal(weights[key], published[key]):
            raise UserError(
                f"The checkpoint's text encoder is not {text.name} ({key} differs). Only checkpoints "
                "trained with RoBERTa frozen, as the authors' are, can be converted."
            )
