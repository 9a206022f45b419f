"""Run a model over a split, one scene at a time, on any number of processes."""

from tqdm import tqdm

from mcln_sparse import processes
from mcln_sparse.data.store import Store
from mcln_sparse.datasets.base import Dataset, Metric, ProtocolName, require_one_target
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.errors import UserError
from mcln_sparse.evaluation.f1 import F1Protocol
from mcln_sparse.evaluation.overlap import OverlapAndSelectionProtocol, OverlapProtocol
from mcln_sparse.evaluation.protocol import Outcome, Protocol
from mcln_sparse.evaluation.selection import OneSeedProtocol, SelectionProtocol
from mcln_sparse.models.base import GroundingModel

PROTOCOLS: dict[Metric, type[Protocol]] = {
    "iou": OverlapProtocol,
    "selection": OverlapAndSelectionProtocol,
    "f1": F1Protocol,
}
"""What computes each metric that a data set can choose."""


class Evaluation:
    def __init__(
        self,
        store: Store,
        dataset: str | Dataset,
        split: str,
        answers: str,
        protocol: ProtocolName = "official",
    ) -> None:
        """`answers` is that of the `GroundingModel`."""
        self.store, self.dataset, self.split = store, find_dataset(dataset), split
        selects = answers == "object"
        if selects:
            protocol = "official"  # which 3DRefTransformer's paper also follows
        name, self.sentences = self.dataset.name, self.dataset.sentences(store, split, protocol)
        if not self.sentences:
            raise UserError(
                f"No sentence of {name}'s {split} split passes the {protocol} protocol's filters."
            )
        metric = self.dataset.metric(self.sentences)
        if metric not in PROTOCOLS:
            raise UserError(f"{name} asks for the metric {metric!r}. Choose one of: {', '.join(PROTOCOLS)}.")
        if selects or metric != "f1":
            user = "a model that selects one object" if selects else f"the metric {metric!r}"
            require_one_target(self.dataset, self.sentences, user)
        setting = (protocol, self.dataset, store.vocabulary)
        self.protocol = (SelectionProtocol if selects else PROTOCOLS[metric])(*setting)
        self.validation_protocol = OneSeedProtocol(*setting) if selects else self.protocol

    def outcomes(self, model: GroundingModel, protocol: Protocol | None = None) -> list[Outcome]:
        """In the order of the annotation file. A scene goes to one process, so each sentence counts once."""
        protocol = protocol or self.protocol
        rows_of: dict[str, list[int]] = {}
        for row, sentence in enumerate(self.sentences):
            rows_of.setdefault(sentence.scene_id, []).append(row)
        own = list(rows_of.items())[processes.rank() :: processes.count()]
        found: dict[int, Outcome] = {}
        for scene_id, rows in tqdm(
            own, "evaluate", unit="scene", leave=False, disable=not processes.is_first()
        ):
            scored = protocol.score_scene(
                model, self.store.scene(scene_id), [self.sentences[i] for i in rows]
            )
            found.update(zip(rows, scored, strict=True))
        everything = {row: outcome for part in processes.gathered(found) for row, outcome in part.items()}
        return [everything[row] for row in range(len(self.sentences))]

    def main_metrics(self, model: GroundingModel) -> dict[str, float]:
        protocol = self.validation_protocol
        return protocol.main_metrics(protocol.summarise(self.outcomes(model, protocol)))
