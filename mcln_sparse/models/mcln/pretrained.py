"""Weights from outside a run: the authors' pickles, and pretrained backbones."""

import argparse
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from mcln_sparse.backbones import pointnet2
from mcln_sparse.backbones.base import Backbone
from mcln_sparse.errors import UserError

SECTIONS = ("model", "state_dict", "model_state_dict")
"""The entries in which training scripts usually put the weights."""
PREFIXES = ("network.backbone.", "backbone_net.", "backbone.", "")
"""What may stand before a backbone's own keys, after DistributedDataParallel's "module."."""


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A safetensors file, or a pickle that holds nothing but tensors, plain values and options."""
    if not path.is_file():
        raise UserError(f"There is no checkpoint file at {path}.")
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        # The release also saves its scheduler, whose milestones are a Counter; torch allows that itself.
        with torch.serialization.safe_globals([argparse.Namespace]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # damaged archives and refused pickles raise many kinds
        raise UserError(
            f"Cannot read {path}: it is cut short, is no PyTorch checkpoint, or holds objects other than "
            f"weights, which are never loaded ({type(error).__name__}). Download it again."
        ) from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds a {type(content).__name__}, not a checkpoint with named weights.")
    return content


def load_backbone(backbone: Backbone, path: str) -> None:
    """Fill every weight of the backbone from the file, or refuse."""
    content = read_checkpoint(Path(path))
    section = next((content[name] for name in SECTIONS if isinstance(content.get(name), dict)), content)
    saved = {str(key).removeprefix("module."): value for key, value in section.items()}
    weights = max((_fitting_weights(backbone, saved, prefix) for prefix in PREFIXES), key=len)
    lacking = [key for key in backbone.state_dict() if key not in weights]
    if lacking:
        raise UserError(
            f"{path} does not hold this backbone: {len(lacking)} weights are missing or of another shape, "
            f"such as {lacking[0]}. Give weights of the same backbone, or set --model.backbone-weights None."
        )
    backbone.load_state_dict(weights)


def _fitting_weights(backbone: Backbone, saved: dict[str, Any], prefix: str) -> dict[str, Tensor]:
    weights = {}
    for key, own in backbone.state_dict().items():
        value = saved.get(prefix + key)
        if value is None and isinstance(backbone, pointnet2.PointNet2):
            value = saved.get(prefix + pointnet2.release_key(key))
        if isinstance(value, Tensor) and value.squeeze().shape == own.squeeze().shape:
            weights[key] = value.reshape(own.shape)
    return weights
