"""A data set owns its sentences, its filter, its rotation rule, its subsets and its metric."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from mcln_sparse.data.store import Store
from mcln_sparse.datasets.source import UNLABELLED
from mcln_sparse.datasets.subsets import (
    count_distractors,
    is_view_dependent,
    standard_subsets,
    target_count_subset,
    tokens_of,
)
from mcln_sparse.errors import UserError
from mcln_sparse.settings import Settings
from mcln_sparse.structures import Sentence, Vocabulary
from mcln_sparse.text.normalise import normalise

Metric = Literal["iou", "selection", "f1"]
"""IoU accuracy of one box and mask; that and the accuracy of a choice among the true objects; or the F1 of
a set of boxes. `evaluation/` computes them."""
ProtocolName = Literal["official", "paper"]
"""The benchmark's own rules, or those of the MCLN release."""

_NAME = r"\w[\w.+-]*"
_HANDED_WORDS = re.compile(r"\b((left|right)(hand(ed)?|side|wards?)|(anti|counter)?clockwise|o'clock)\b")
"""Words that are not view words, but that a mirror also makes false."""


@dataclass(frozen=True, kw_only=True)
class Dataset(Settings, ABC):
    """Sentences about the scans of a store. To add a data set, subclass `custom.CustomDataset`."""

    name: str
    """As in `evaluate --dataset NAME`. It is also part of the results folder's name."""
    placeholder_label: ClassVar[str | None] = UNLABELLED
    """Targets with this label are in no subset that goes by class."""

    def __post_init__(self) -> None:
        if not re.fullmatch(_NAME, self.name):
            raise UserError(f"{self.name!r} cannot name a data set. Use only letters, digits, - and _.")

    @abstractmethod
    def splits(self, store: Store) -> tuple[str, ...]: ...

    @abstractmethod
    def all_sentences(self, store: Store, split: str) -> list[Sentence]:
        """Before any filter, in the order of the annotation file."""

    def sentences(
        self, store: Store, split: str, protocol: ProtocolName, training: bool = False
    ) -> list[Sentence]:
        return [row for row in self.all_sentences(store, split) if self.keeps(row, protocol, training)]

    def keeps(self, sentence: Sentence, protocol: ProtocolName, training: bool) -> bool:
        """The filter: whether a sentence is trained on, or scored."""
        return True

    def allows_free_rotation(self, sentence: Sentence) -> bool:
        """Whether the sentence stays true when its scene is mirrored and turned."""
        text = normalise(sentence.text).text
        return not (is_view_dependent(text.split()) or _HANDED_WORDS.search(text))

    def subsets(
        self,
        sentences: Sequence[Sentence],
        labels: Sequence[str],
        vocabulary: Vocabulary,
        protocol: ProtocolName,
    ) -> list[tuple[str, ...]]:
        """The subsets of each sentence. It is given all sentences of one scan, and its `labels`."""
        return [
            standard_subsets(
                row,
                labels,
                count_distractors(row, labels),
                tokens_of(row),
                placeholder=self.placeholder_label,
            )
            if len(row.object_ids) == 1
            else row.subsets or (target_count_subset(row),)
            for row in sentences
        ]

    def metric(self, sentences: Sequence[Sentence]) -> Metric:
        """How the sentences of a split are scored."""
        return "iou" if all(len(row.object_ids) == 1 for row in sentences) else "f1"

    def write_submission(
        self,
        folder: Path,
        split: str,
        answers: Sequence[tuple[Sentence, np.ndarray]],
        vocabulary: Vocabulary,
    ) -> Path | None:
        """Write the file for the benchmark's server, if the split has one. An answer is a box [6]."""
        return None


@dataclass(frozen=True, kw_only=True)
class StoredDataset(Dataset):
    """A data set whose sentences are in the store, under its name."""

    def splits(self, store: Store) -> tuple[str, ...]:
        return store.splits(self.name)

    def all_sentences(self, store: Store, split: str) -> list[Sentence]:
        return store.sentences(self.name, split)


@dataclass(frozen=True, kw_only=True)
class Benchmark(StoredDataset):
    """A published data set on ScanNet's scans, whose files `prepare` finds and reads."""

    folders: ClassVar[tuple[str, ...]]
    """Of the source, in lower case, in the order in which they are searched. "." is the source itself."""
    follows_scannet_splits: ClassVar[bool] = True
    """Whether no scan of its validation or test split is one of ScanNet's training scans."""
    placeholder_label = None  # ScanNet has a true label "object"

    @abstractmethod
    def owns_file(self, name: str) -> bool:
        """`name` is a file's name in lower case."""

    @abstractmethod
    def read_file(self, path: Path) -> list[Sentence]: ...

    def split_of_file(self, path: Path) -> str | None:
        """None if each sentence takes the split of its scan."""
        return None


def require_one_target(dataset: Dataset, sentences: Sequence[Sentence], user: str) -> None:
    """`user` names the model or metric that needs this."""
    if count := sum(len(row.object_ids) != 1 for row in sentences):
        raise UserError(
            f"{count:,} sentences of {dataset.name} have no target or several, and {user} needs exactly one. "
            "Choose another data set, or use MCLN and the metric F1."
        )
