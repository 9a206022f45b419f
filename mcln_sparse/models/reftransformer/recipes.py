"""How 3DRefTransformer is trained, and the model of its paper's tables."""

from dataclasses import replace
from typing import Any

from mcln_sparse.models.optimisation import Optimisation, PlateauSchedule
from mcln_sparse.models.reftransformer.config import ExamplesConfig, LossConfig, TransformerConfig
from mcln_sparse.models.reftransformer.model import RefTransformerConfig

PUBLISHED_SEED = 2020
PUBLISHED_OPTIMISATION = Optimisation(
    epochs=60,
    global_batch=16,
    micro_batch=16,
    learning_rate=5e-4,
    weight_decay=0,
    clip_norm=None,
    schedule=PlateauSchedule(),
)
GROUPED_OPTIMISATION = replace(PUBLISHED_OPTIMISATION, global_batch=48, micro_batch=48)
"""For four sentences a scene, so that a step still holds twelve scenes."""


def published(*, contrastive: bool = True, relations: float = 0.5, **changes: Any) -> RefTransformerConfig:
    """One sentence a scene, and no position embedding. `changes` replace fields of `TransformerConfig`."""
    loss = LossConfig(relations=relations)
    return RefTransformerConfig(
        transformer=replace(TransformerConfig(absolute_position=False), **changes),
        loss=loss if contrastive else replace(loss, object_to_text=0, text_to_object=0),
        examples=ExamplesConfig(sentences_per_scene=1),
    )
