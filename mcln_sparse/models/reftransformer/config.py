"""The settings of 3DRefTransformer's parts."""

from dataclasses import dataclass
from typing import Literal

from mcln_sparse.datasets.referit3d import TRAINING_CONTEXT
from mcln_sparse.errors import UserError
from mcln_sparse.settings import BelowOne, NonNegative, NonNegativeInt, Positive, PositiveInt, Settings


@dataclass(frozen=True, kw_only=True)
class InputConfig(Settings):
    points: PositiveInt = 1024
    """For each object."""
    unit_sphere: bool = False
    """Centre and scale each object's points. Only position embeddings then say where it is, and how large."""
    min_word_count: NonNegativeInt = 3
    """Rarer words of the training sentences are unknown."""


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(Settings):
    width: PositiveInt = 128
    heads: PositiveInt = 8
    feed_forward: PositiveInt = 512
    object_blocks: PositiveInt = 2
    language_blocks: PositiveInt = 2
    multimodal_blocks: PositiveInt = 2
    residual: Literal["rezero", "post_norm"] = "rezero"
    absolute_position: bool = True
    """Add an embedding of each object's box to its vector."""
    relative_position: bool = False
    """Bias the attention between two objects by the offset of their centres."""
    context_fusion: bool = True
    """Mix each object's own vector into the object transformer's output."""
    word_pooling: Literal["mean", "first"] = "mean"
    logit_scale: Positive = 11.14
    """Multiplies every cosine. The paper prints 3.3; the authors' code scales both vectors by that."""
    dropout: BelowOne = 0.3
    """On each block's updates, and inside its feed-forward layer."""
    attention_dropout: BelowOne = 0.1
    word_dropout: BelowOne = 0.1
    object_head_dropout: BelowOne = 0.15
    text_head_dropout: BelowOne = 0.2

    def __post_init__(self) -> None:
        if self.heads and (self.width % self.heads or self.width % 2):
            raise UserError(
                f"The width is {self.width}; it must be a multiple of 2 and of {self.heads} heads."
            )


@dataclass(frozen=True, kw_only=True)
class LossConfig(Settings):
    """Weights, beside the reference loss's 1. A weight of 0 turns its term off."""

    object_to_text: NonNegative = 0.5
    """Contrastive: the target against the batch's sentences."""
    text_to_object: NonNegative = 0.5
    """Contrastive: the sentence against the objects of the batch's other scans."""
    object_class: NonNegative = 0.5
    text_class: NonNegative = 0.5
    relations: NonNegative = 0.5
    """The paper's γ, which it prints as 3.3; the authors' code has 0.5."""
    anchors: NonNegative = 0.0
    """Not in the paper: find the anchors that the annotations list, and every object's offset from them."""
    added_reference: NonNegative = 0.4
    """Of the reference loss of sentences from `data.also_train_on`."""


@dataclass(frozen=True, kw_only=True)
class ExamplesConfig(Settings):
    sentences_per_scene: PositiveInt = 4
    """Sentences that share one encoding of a scene's objects."""
    context: PositiveInt = TRAINING_CONTEXT
    """The most objects that a sentence chooses among."""
    relation_triples: NonNegativeInt = 200
    """The most that are drawn for one context."""
    turn_scenes: bool = False
    """Mirror a scene and turn it by quarters, unless the sentence depends on the point of view."""
