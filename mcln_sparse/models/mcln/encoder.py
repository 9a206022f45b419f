"""The cross-modal encoder: seeds and tokens attend to themselves and to each other."""

from copy import deepcopy
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from mcln_sparse import ops
from mcln_sparse.models.mcln.batch import BoxStream, Texts
from mcln_sparse.models.mcln.box_stream import CLASSES
from mcln_sparse.models.mcln.config import TransformerConfig
from mcln_sparse.models.mcln.layers import (
    Attention,
    FeedForward,
    PositionEmbedding,
    SpatialAttention,
    summarise,
)


@dataclass(frozen=True)
class Context:
    """What the decoders attend to, with a row for each of M sentences."""

    seeds: Tensor
    """[M, K, width]."""
    seed_xyz: Tensor
    """[M, K, 3], metres."""
    text: Tensor
    """[M, L, width]."""
    texts: Texts
    boxes: Tensor | None
    """[M, slots, width]: the box stream."""
    valid_boxes: Tensor | None
    """[M, slots] bool."""
    anchor_logits: Tensor | None = None
    """[M, K] float32, if the model has the anchor cue."""
    named_class: Tensor | None = None
    """[M, C] log-probabilities of the class that the sentence names. The class cue sets this and the rest."""
    fits: Tensor | None = None
    """[M, K, 2]: each seed's log share of the target's class, and of the other nouns' class."""
    target_logits: Tensor | None = None
    """[M, K] float32: which seed lies on the target."""


class BoxEmbedding(nn.Module):
    def __init__(self, width: int, text_width: int) -> None:
        super().__init__()
        geometry = width * 4 // 9  # 128 of 288
        self.geometry = PositionEmbedding(6, geometry)
        self.classes = nn.Embedding(CLASSES, text_width)
        self.project_class = nn.Linear(text_width, width - geometry)

    def forward(self, stream: BoxStream) -> Tensor:
        return torch.cat([self.geometry(stream.boxes), self.project_class(self.classes(stream.classes))], -1)


class EncoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig, two_stage: bool) -> None:
        super().__init__()
        sizes = (config.width, config.heads, config.dropout)
        self.seeds_self = SpatialAttention(*sizes)
        self.text_self = Attention(*sizes)
        self.text_to_seeds = Attention(*sizes)
        self.text_feed_forward = FeedForward(config.width, config.feed_forward, config.dropout)
        self.seeds_to_text = deepcopy(self.text_to_seeds)
        self.seeds_to_boxes = Attention(*sizes) if two_stage else None
        self.seeds_feed_forward = deepcopy(self.text_feed_forward)

    def forward(self, context: Context, position: Tensor) -> Context:
        words, sentence = context.texts.words, summarise(context.text, context.texts.counted)
        seeds = self.seeds_self(context.seeds, context.seeds, context.seed_xyz, sentence)
        text = self.text_self(context.text, context.text, words)
        new_text = self.text_feed_forward(self.text_to_seeds(text, seeds))
        seeds = self.seeds_to_text(seeds, text, words, position)
        if self.seeds_to_boxes is not None:
            seeds = self.seeds_to_boxes(seeds, context.boxes, context.valid_boxes)
        return replace(context, seeds=self.seeds_feed_forward(seeds), text=new_text)


class Encoder(nn.Module):
    def __init__(self, config: TransformerConfig, text_width: int, two_stage: bool) -> None:
        super().__init__()
        self.project_text = nn.Sequential(
            nn.Linear(text_width, config.width), nn.LayerNorm(config.width, eps=1e-12)
        )
        self.position = PositionEmbedding(3, config.width)
        self.box_embedding = BoxEmbedding(config.width, text_width) if two_stage else None
        layer = EncoderLayer(config, two_stage)  # the authors start every layer from the same weights
        self.layers = nn.ModuleList(deepcopy(layer) for _ in range(config.encoder_layers))
        self.dropout = config.dropout

    def embed_text(self, features: Tensor) -> Tensor:
        return ops.dropout(self.project_text(features), self.dropout, self.training)

    def forward(self, context: Context, position: Tensor) -> Context:
        for layer in self.layers:
            context = layer(context, position)
        return context
