"""MCLN at the size that `--demo` trains on a laptop, with its recipes."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from mcln_sparse.models.optimisation import CosineSchedule, Optimisation

if TYPE_CHECKING:
    from mcln_sparse.models.mcln.model import MclnConfig

Config = TypeVar("Config", bound="MclnConfig")


def for_rooms(config: Config) -> tuple[Config, Optimisation]:
    transformer = replace(
        config.transformer,
        width=64,
        heads=4,
        feed_forward=128,
        encoder_layers=1,
        decoder_layers=2,
        mask_layers=1,
        queries=32,
        dropout=0,
        head_dropout=0,
        mask_dropout=0,
    )
    # In a few minutes, prompts and anchors are not worth their time. A large KPS weight learns colours.
    examples = replace(
        config.examples, sentences_per_scene=8, prompts_per_scene=0, anchor_target=False, resample=True
    )
    small = replace(
        config,
        backbone=config.backbone.for_demo(),
        backbone_weights=None,
        backbone_rate_factor=2,
        text=replace(config.text, layers=1),
        inputs=replace(config.inputs, points=4096),
        transformer=transformer,
        rsa=replace(config.rsa, radius=0.4),
        loss=replace(config.loss, kps=200, language=1, published_devices=4),
        examples=examples,
    )
    return small, Optimisation(
        epochs=4, global_batch=32, micro_batch=32, learning_rate=2e-3, schedule=CosineSchedule()
    )


def for_real_scans(config: Config) -> tuple[Config, Optimisation]:
    """Real scans are harder to see than built-in rooms, so more of the time goes to the scenes."""
    small, optimisation = for_rooms(config)
    small = replace(
        small,
        backbone_rate_factor=1,
        inputs=replace(small.inputs, points=8192),
        transformer=replace(small.transformer, decoder_layers=1, queries=16),
        rsa=replace(small.rsa, neighbour_rule="nearest"),
        loss=replace(small.loss, kps=50),
        examples=replace(small.examples, sentences_per_scene=2, lighting=0.2, scaling=0.1),
    )
    return small, replace(
        optimisation,
        optimiser="muon",
        global_batch=16,
        micro_batch=16,
        learning_rate=8e-3,
        weight_decay=0.05,
        validate_every=2,
    )
