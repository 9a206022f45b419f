"""What a way of scoring owes the evaluator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcln_sparse.evaluation.subsets import ORDER
from mcln_sparse.models.base import GroundingModel
from mcln_sparse.structures import Scene, Sentence, Vocabulary

Metrics = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How one sentence was answered."""

    sentence: Sentence
    box: np.ndarray
    """[6], in the stored scan's frame."""
    score: float
    measures: dict[str, Any]
    """JSON values such as `box_iou`. None where the scan has no labels."""
    hit: bool
    subsets: tuple[str, ...]


class Protocol(ABC):
    def __init__(self, name: str, dataset: str, vocabulary: Vocabulary) -> None:
        self.name, self.dataset, self.vocabulary = name, dataset, vocabulary

    @abstractmethod
    def select(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        """The rows that count."""

    @abstractmethod
    def judge(self, model: GroundingModel, scene: Scene, sentences: Sequence[Sentence]) -> list[Outcome]:
        """Answer and score all sentences of one scene."""

    @abstractmethod
    def figures(self, outcomes: Sequence[Outcome]) -> Metrics:
        """Of one subset, with its `count`."""

    @abstractmethod
    def headline(self, metrics: Metrics) -> dict[str, float]:
        """What training logs. The best weights are those with the highest "score"."""

    @abstractmethod
    def table(self, metrics: Metrics) -> str: ...

    def summarise(self, outcomes: Sequence[Outcome]) -> Metrics:
        # Where a data set names a subset as the benchmarks do, such as "hard", its own meaning holds.
        own = {name for outcome in outcomes for name in outcome.sentence.subsets}
        present = {name for outcome in outcomes for name in outcome.subsets}
        names = [name for name in ORDER if name in present] + sorted(present.difference(ORDER))
        subsets = {
            name: self.figures([o for o in outcomes if name in (o.sentence if name in own else o).subsets])
            for name in names
        }
        return self.figures(outcomes) | {"subsets": subsets}
