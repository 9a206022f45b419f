"""From object vectors and word ids to a logit for each object."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mcln_sparse import ops
from mcln_sparse.backbones.point_layers import PointLayer
from mcln_sparse.models.reftransformer.config import TransformerConfig
from mcln_sparse.models.reftransformer.layers import Mlp, Transformer, sinusoids
from mcln_sparse.models.reftransformer.words import PAD


@dataclass(frozen=True)
class Sequences:
    features: Tensor
    """[B, length, width]."""
    valid: Tensor
    """[B, length] bool: False at padding."""

    def __getitem__(self, rows: Tensor) -> "Sequences":
        return Sequences(self.features.index_select(0, rows), self.valid[rows])


@dataclass(frozen=True)
class Fused:
    """M sentences with their contexts, after the multimodal transformer. All in float32."""

    objects: Tensor
    """[M, K, width], of length 1."""
    sentences: Tensor
    """[M, width], of length 1."""
    logits: Tensor
    """[M, K]: scaled cosines, and -inf at padding."""


def pad_rows(rows: Tensor, valid: Tensor) -> Tensor:
    """[valid.sum(), C] -> [*valid.shape, C], with zeros at padding."""
    return rows.new_zeros(*valid.shape, rows.shape[1]).index_put((valid,), rows)


class Network(nn.Module):
    def __init__(self, config: TransformerConfig, words: int) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.absolute_position = Mlp(6, 32, 64, width) if config.absolute_position else None
        self.relative_position = Mlp(3, 32, 1) if config.relative_position else None
        self.object_transformer = Transformer(config, config.object_blocks)
        self.context_fusion = PointLayer(2 * width, width) if config.context_fusion else None
        self.embedding = nn.Embedding(words, width, padding_idx=PAD)
        self.language_transformer = Transformer(config, config.language_blocks)
        self.multimodal_transformer = Transformer(config, config.multimodal_blocks)

    def relate(self, vectors: Tensor, boxes: Tensor, contexts: Tensor) -> Sequences:
        """Each object among the others of its context. Padding never enters a batch norm.

        vectors: [O, width]. boxes: [O, 6]. contexts: [C, K] rows of those, padded with -1.
        """
        valid = contexts >= 0
        members, placed, bias = contexts[valid], vectors, None
        with torch.autocast(boxes.device.type, enabled=False):
            if self.absolute_position is not None:
                placed = vectors + self.absolute_position(boxes)
            if self.relative_position is not None:
                centres, pairs = boxes[contexts, :3], valid[:, :, None] & valid[:, None]
                offsets = (centres[:, :, None] - centres[:, None])[pairs]
                bias = pad_rows(self.relative_position(offsets), pairs)[..., 0]
        related = self.object_transformer(pad_rows(placed.index_select(0, members), valid), valid, bias)
        if self.context_fusion is not None:
            both = torch.cat([vectors.index_select(0, members), related[valid]], 1)
            related = pad_rows(self.context_fusion(both), valid)
        return Sequences(related, valid)

    def read(self, words: Tensor) -> Sequences:
        """words: [M, L] ids."""
        x = self.embedding(words) + sinusoids(words.shape[1], self.config.width, words.device)
        x, valid = ops.dropout(x, self.config.word_dropout, self.training), words != PAD
        return Sequences(self.language_transformer(x, valid), valid)

    def pool(self, words: Sequences) -> Tensor:
        """[M, width] float32."""
        features, valid = words.features.float(), words.valid[..., None]
        return (
            features[:, 0]
            if self.config.word_pooling == "first"
            else (features * valid).sum(1) / valid.sum(1)
        )

    def fuse(self, objects: Sequences, words: Sequences) -> Fused:
        """Both have a row for each sentence."""
        slots = objects.valid.shape[1]
        mixed = self.multimodal_transformer(*_joined(objects, words)).float()
        described = F.normalize(mixed[:, :slots], dim=-1)
        sentences = F.normalize(self.pool(Sequences(mixed[:, slots:], words.valid)), dim=-1)
        logits = self.config.logit_scale * (described * sentences[:, None]).sum(-1)
        return Fused(described, sentences, logits.masked_fill(~objects.valid, -torch.inf))

    def word_attention(self, objects: Sequences, words: Sequences, slots: Tensor) -> Tensor:
        """[M, R, L]: the attention that the objects in `slots` [M, R] pay to each token."""
        weights = self.multimodal_transformer.attention_of(*_joined(objects, words), slots)
        return weights[..., objects.valid.shape[1] :]


def _joined(objects: Sequences, words: Sequences) -> tuple[Tensor, Tensor]:
    return torch.cat([objects.features, words.features], 1), torch.cat([objects.valid, words.valid], 1)
