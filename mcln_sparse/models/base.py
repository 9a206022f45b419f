"""The model interface that the training loop, the evaluator and `Grounder` use."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from mcln_sparse.data.batching import Examples
from mcln_sparse.data.store import Store
from mcln_sparse.datasets.base import Dataset
from mcln_sparse.models.optimisation import Optimisation
from mcln_sparse.settings import Settings
from mcln_sparse.structures import Prediction, Scene

MIN_SCORE = 0.5
"""Above it, a candidate counts as one of a sentence's targets. It is not calibrated."""
FEW_ANSWERS, MAX_ANSWERS = 3, 32

Precision = Literal["fp32", "bf16"]
Metadata = dict[str, Any]
"""JSON values that a model takes from its training data and that its run keeps, such as class names."""


@dataclass(frozen=True)
class ParameterGroup:
    parameters: list[nn.Parameter]
    learning_rate: float
    clipped: bool = True
    """Whether the group counts towards, and is scaled by, the global gradient clip."""


class GroundingModel(nn.Module, ABC):
    answers: ClassVar[Literal["region", "object"]]
    """A box and a mask of its own, or a choice among the scene's segmented objects."""
    precision: Precision = "fp32"

    def __init__(self, metadata: Metadata) -> None:
        super().__init__()
        self.class_names: tuple[str, ...] = tuple(metadata["class_names"])

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def initialise(self, loaded: Collection[str] = ()) -> None:
        """Load the pretrained weights that a new run starts from. --init then replaces the keys `loaded`."""

    def foreign_weights(self, settings: Mapping[str, Any]) -> tuple[str, ...]:
        """Prefixes of the weights that mean something else in a run whose model had these `settings`."""
        return ()

    def class_rows(self) -> dict[str, int]:
        """The state-dict keys that have one row for each of `class_names`, and the row of the first class.

        When --init meets other classes, it copies these rows by class name.
        """
        return {}

    def check_store(self, store: Store) -> None:
        """Refuse a store that this model would misread."""

    def parameter_groups(self, learning_rate: float) -> list[ParameterGroup]:
        """Every parameter must be in exactly one group."""
        return [ParameterGroup(list(self.parameters()), learning_rate)]

    @abstractmethod
    def forward(self, batch: Any, totals: Mapping[str, float]) -> dict[str, Tensor]:
        """This batch's share of each loss term, with the one to minimise under "loss".

        `totals` is `Batch.counts` summed over the whole optimiser step. Dividing by it makes the
        shares add up to the same value however the step is split among processes and micro-batches,
        unless the config sets `negatives_from_batch`.
        """

    @abstractmethod
    def encode(self, scene: Scene) -> Any:
        """Do all the work on a scene that no sentence changes."""

    @abstractmethod
    def predict(self, encoded: Any, texts: Sequence[str], top_k: int = 1) -> list[Prediction]:
        """Answer each text, as typed, with up to `top_k` distinct candidates."""

    def predict_independently(self, encoded: Any, texts: Sequence[str], top_k: int) -> list[Prediction]:
        """Like `predict`, with scores that can all be high or all be low. They need not sum to 1."""
        return self.predict(encoded, texts, top_k)

    def predict_all(self, encoded: Any, texts: Sequence[str]) -> list[Prediction]:
        """Every object that fits each text, so perhaps none: the distinct candidates above `MIN_SCORE`."""
        predictions = self.predict_independently(encoded, texts, FEW_ANSWERS)
        # Each candidate costs a mask, so only the texts that may have more are asked for more.
        rows = [row for row, found in enumerate(predictions) if found.candidates[-1].score > MIN_SCORE]
        for row, found in zip(
            rows, self.predict_independently(encoded, [texts[i] for i in rows], MAX_ANSWERS), strict=True
        ):
            predictions[row] = found
        return [
            replace(found, candidates=[one for one in found.candidates if one.score > MIN_SCORE])
            for found in predictions
        ]

    def predict_as_published(self, encoded: Any, texts: Sequence[str]) -> list[Prediction]:
        """The answers that the authors' own evaluation would score."""
        return self.predict(encoded, texts)


class ObjectSelector(GroundingModel):
    """A model that chooses among segmented objects, as the ReferIt3D protocol requires."""

    answers = "object"

    @abstractmethod
    def encode(self, scene: Scene, seed: int = ...) -> Any:
        """`seed` draws the points of each object."""

    @abstractmethod
    def choose(self, encoded: Any, texts: Sequence[str], contexts: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each text, the probability of each object id in its context, as if there were no others."""


@dataclass(frozen=True, kw_only=True)
class ModelConfig(Settings, ABC):
    @property
    def negatives_from_batch(self) -> bool:
        """Whether a loss contrasts the sentences of a micro-batch. A run must then keep its micro-batches."""
        return False

    def read_metadata(self, store: Store, datasets: Sequence[str | Dataset]) -> Metadata:
        return {"class_names": list(store.vocabulary.names)}

    @abstractmethod
    def build(self, metadata: Metadata) -> GroundingModel: ...

    @abstractmethod
    def training_examples(
        self, store: Store, datasets: Sequence[str | Dataset], metadata: Metadata
    ) -> Examples: ...

    @abstractmethod
    def for_demo(self) -> tuple[Self, Optimisation]:
        """The same model at a size that learns the built-in rooms on a laptop, and how to train it."""

    def for_laptop(self) -> tuple[Self, Optimisation]:
        """The same for real scans, which may need another recipe."""
        return self.for_demo()
