"""The interface between the evaluator and a metric."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcln_sparse.datasets.base import Dataset, ProtocolName
from mcln_sparse.datasets.subsets import STANDARD_SUBSETS, TARGET_COUNTS
from mcln_sparse.models.base import GroundingModel
from mcln_sparse.structures import Scene, Sentence, Vocabulary
from mcln_sparse.tables import align_columns

Metrics = dict[str, Any]
ROW_ORDER = (*STANDARD_SUBSETS, *TARGET_COUNTS)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How one sentence was answered."""

    sentence: Sentence
    boxes: Sequence[np.ndarray]
    """[6] each, in the stored scan's frame, best first. Only F1 takes none or several."""
    scores: Sequence[float]
    measures: dict[str, Any]
    """JSON values such as `box_iou`. None where the scan has no labels."""
    hit: bool
    subsets: tuple[str, ...]


class Protocol(ABC):
    def __init__(self, name: ProtocolName, dataset: Dataset, vocabulary: Vocabulary) -> None:
        self.name, self.dataset, self.vocabulary = name, dataset, vocabulary

    def subsets(self, scene: Scene, sentences: Sequence[Sentence]) -> list[tuple[str, ...]]:
        if scene.instances is None:
            return [()] * len(sentences)
        return self.dataset.subsets(sentences, scene.labels, self.vocabulary, self.name)

    @abstractmethod
    def score_scene(
        self, model: GroundingModel, scene: Scene, sentences: Sequence[Sentence]
    ) -> list[Outcome]:
        """Answer and score all sentences of one scene."""

    @abstractmethod
    def metrics(self, outcomes: Sequence[Outcome]) -> Metrics:
        """Of one subset, with its `count`."""

    @abstractmethod
    def main_metrics(self, metrics: Metrics) -> dict[str, float]:
        """What training logs. The best weights are those with the highest "score"."""

    @abstractmethod
    def table(self, metrics: Metrics) -> str: ...

    def summarise(self, outcomes: Sequence[Outcome]) -> Metrics:
        # Where a data set names a subset as the benchmarks do, such as "hard", its own meaning holds.
        own = {name for outcome in outcomes for name in outcome.sentence.subsets}
        present = {name for outcome in outcomes for name in outcome.subsets}
        names = [name for name in ROW_ORDER if name in present] + sorted(present.difference(ROW_ORDER))
        subsets = {
            name: self.metrics([o for o in outcomes if name in (o.sentence if name in own else o).subsets])
            for name in names
        }
        return self.metrics(outcomes) | {"subsets": subsets}


def subset_table(heading: str, metrics: Metrics, columns: Callable[[Metrics], dict[str, float]]) -> str:
    """A row for all sentences and one for each subset. `columns` gives the values of a row."""
    if metrics.keys() == {"count", "subsets"}:
        return f"{metrics['count']} sentences answered. The scans have no labels, so nothing is scored."
    rows = [["subset", "count", *columns(metrics)]]
    for name, subset in [("overall", metrics), *metrics["subsets"].items()]:
        rows.append([name, str(subset["count"]), *(f"{value:.2f}" for value in columns(subset).values())])
    return f"{heading}\n\n{align_columns(rows)}"
