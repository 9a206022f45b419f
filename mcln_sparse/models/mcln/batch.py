"""MCLN's tensors: B scenes of N points and up to S superpoints; M sentences of up to L tokens; n targets.

Lengths are metres in the aligned frame, after augmentation. A box is centre and size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mcln_sparse.data.batching import stack_padded


@dataclass(frozen=True)
class BoxStream:
    boxes: Tensor
    """[B, slots, 6]."""
    classes: Tensor
    """[B, slots] int64."""
    valid: Tensor
    """[B, slots] bool."""

    @classmethod
    def join(cls, streams: Sequence[Self]) -> Self:
        columns = zip(*((stream.boxes, stream.classes, stream.valid) for stream in streams), strict=True)
        return cls(*map(torch.cat, columns))


@dataclass(frozen=True)
class Scenes:
    points: Tensor
    """[B, N, 6]: the backbone's input."""
    superpoints: Tensor
    """[B, N] int64."""
    valid_superpoints: Tensor
    """[B, S] bool: False for batch padding. A superpoint with no sampled point is valid."""
    stream: BoxStream | None

    @classmethod
    def stack(
        cls, points: Sequence[np.ndarray], superpoints: Sequence[np.ndarray], stream: BoxStream | None
    ) -> Self:
        valid = stack_padded([np.ones(ids.max() + 1, bool) for ids in superpoints])
        return cls(stack_padded(points), stack_padded(superpoints).long(), valid, stream)


@dataclass(frozen=True)
class Texts:
    ids: list[np.ndarray]
    """Each sentence's token ids, without padding."""
    scene: Tensor
    """[M] int64: the scene that each sentence is about."""
    words: Tensor
    """[M, L] bool: the tokens that can be attended to, special tokens included."""
    counted: Tensor
    """[M, L] bool: those and one pad token, if any. Maxima and softmaxes over tokens run over these."""

    @classmethod
    def stack(cls, ids: Sequence[np.ndarray], scene: Sequence[int], pad_token: bool) -> Self:
        words = stack_padded([np.arange(len(row) + pad_token) < len(row) for row in ids])
        counted = stack_padded([np.ones(len(row) + pad_token, bool) for row in ids])
        return cls(list(ids), torch.tensor(scene), words, counted)


@dataclass(frozen=True)
class Targets:
    """All targets of a batch, in the order of their sentences."""

    per_sentence: tuple[int, ...]
    sentence: Tensor
    """[n] int64."""
    slot: Tensor
    """[n] int64: the place among its sentence's targets."""
    boxes: Tensor
    """[n, 6]."""
    object_ids: Tensor
    """[n] int64."""
    roles: Tensor
    """[n, 5, L]: token weights in the order of `ROLE_NAMES`."""
    masks: Tensor
    """[n, S] float32: 1 where more than half of the superpoint lies on the target."""


@dataclass(frozen=True)
class Objects:
    """All labelled objects of the scenes, by id."""

    of_point: Tensor
    """[B, N]: each point's object id, or -1."""
    boxes: Tensor
    """[B, objects, 6]."""
    classes: Tensor
    """[B, objects] int64, or -1 outside the vocabulary."""


@dataclass(frozen=True)
class TrainingBatch:
    scenes: Scenes
    objects: Objects
    texts: Texts
    targets: Targets
    anchors: Tensor
    """[M, objects] bool: what each sentence relates its target to."""
    role_rows: Tensor
    """[R] int64: the texts that the role head learns from. Detection prompts have no roles."""
    role_length: int
    """Tokens of the longest of those."""
    roles: Tensor
    """[M, 5, L]: the role maps of every text."""
    recurring: tuple[bool, ...]
    """Whether each text comes again in later epochs."""

    @property
    def counts(self) -> dict[str, int]:
        return {
            "scenes": len(self.scenes.points),
            "sentences": len(self.recurring),
            "targets": len(self.targets.sentence),
        }
