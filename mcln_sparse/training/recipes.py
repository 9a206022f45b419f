"""The recipes of the published runs: one sentence a scene and, in MCLN, RoBERTa's dropout on."""

from dataclasses import replace
from typing import Any, Literal

from mcln_sparse.models.mcln.config import ExamplesConfig, InputConfig, LossConfig
from mcln_sparse.models.mcln.model import MclnConfig
from mcln_sparse.models.optimisation import Optimisation, PlateauSchedule, StepSchedule
from mcln_sparse.models.reftransformer import config as reft
from mcln_sparse.models.reftransformer.model import RefTransformerConfig
from mcln_sparse.text.encoder import TextEncoderConfig
from mcln_sparse.training.config import Config, DataConfig

_PUBLISHED = MclnConfig(text=TextEncoderConfig(dropout=True), examples=ExamplesConfig(sentences_per_scene=1))
_REFERIT3D = {
    "nr3d": (LossConfig(language=1), 240, StepSchedule(milestones=(150,))),
    "sr3d": (
        LossConfig(language=1, role_mix=(0.625, 0.125, 0.125, 0.125), published_devices=2),
        140,
        StepSchedule(milestones=(30, 40)),
    ),
}
"""MCLN's loss, epochs and schedule."""
_REFTRANSFORMER_OPTIMISATION = Optimisation(
    epochs=60,
    global_batch=16,
    micro_batch=16,
    learning_rate=5e-4,
    weight_decay=0,
    clip_norm=None,
    schedule=PlateauSchedule(),
)
GROUPED_OPTIMISATION = replace(_REFTRANSFORMER_OPTIMISATION, global_batch=48, micro_batch=48)
"""3DRefTransformer's for four sentences a scene, so that a step still holds twelve scenes."""


def scanrefer(*, two_stage: bool = True, **changes: Any) -> Config:
    """`changes` replace fields of `MclnConfig`."""
    model = replace(
        _PUBLISHED,
        inputs=InputConfig(box_stream="butd" if two_stage else "none"),
        examples=replace(_PUBLISHED.examples, corrupt_detections=two_stage),
    )
    return Config(model=replace(model, **changes))


def referit3d(dataset: Literal["nr3d", "sr3d"]) -> Config:
    loss, epochs, schedule = _REFERIT3D[dataset]
    return Config(
        model=replace(_PUBLISHED, inputs=InputConfig(box_stream="butd_cls"), loss=loss),
        data=DataConfig(dataset=dataset),
        optimisation=Optimisation(
            epochs=epochs, global_batch=12 * loss.published_devices, learning_rate=1e-4, schedule=schedule
        ),
    )


def reftransformer(
    dataset: Literal["nr3d", "sr3d"] = "nr3d",
    *,
    contrastive: bool = True,
    relations: float = 0.5,
    **changes: Any,
) -> Config:
    """With no position embedding. `changes` replace fields of its `TransformerConfig`."""
    loss = reft.LossConfig(relations=relations)
    model = RefTransformerConfig(
        transformer=replace(reft.TransformerConfig(absolute_position=False), **changes),
        loss=loss if contrastive else replace(loss, object_to_text=0, text_to_object=0),
        examples=reft.ExamplesConfig(sentences_per_scene=1),
    )
    return Config(
        model=model, data=DataConfig(dataset=dataset), optimisation=_REFTRANSFORMER_OPTIMISATION, seed=2020
    )
