"""Run a model over a split, one scene at a time, on any number of processes."""

from tqdm import tqdm

from mcln_sparse import processes
from mcln_sparse.data.store import Store
from mcln_sparse.errors import UserError
from mcln_sparse.evaluation.overlap import OverlapProtocol
from mcln_sparse.evaluation.protocol import Outcome, Protocol
from mcln_sparse.evaluation.selection import OneSeedProtocol, SelectionProtocol
from mcln_sparse.models.base import GroundingModel

PROTOCOLS: dict[str, type[Protocol]] = {"region": OverlapProtocol, "object": SelectionProtocol}
"""By `GroundingModel.answers`."""
VALIDATION_PROTOCOLS = PROTOCOLS | {"object": OneSeedProtocol}


class Evaluation:
    def __init__(
        self, store: Store, dataset: str, split: str, answers: str, protocol: str = "official"
    ) -> None:
        self.store, self.dataset, self.split = store, dataset, split
        self.protocol = PROTOCOLS[answers](protocol, dataset, store.vocabulary)
        self.validation_protocol = VALIDATION_PROTOCOLS[answers](protocol, dataset, store.vocabulary)
        self.sentences = self.protocol.select(store.sentences(dataset, split))
        if odd := sum(len(sentence.object_ids) != 1 for sentence in self.sentences):
            raise UserError(
                f"{odd:,} sentences of {dataset}'s {split} split have no target or several, and only "
                "sentences with exactly one can be scored so far. Choose another data set."
            )
        if not self.sentences:
            raise UserError(
                f"No sentence of {dataset}'s {split} split passes the {protocol} protocol's filters."
            )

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
            judged = protocol.judge(model, self.store.scene(scene_id), [self.sentences[i] for i in rows])
            found.update(zip(rows, judged, strict=True))
        everything = {row: outcome for part in processes.gathered(found) for row, outcome in part.items()}
        return [everything[row] for row in range(len(self.sentences))]

    def headline(self, model: GroundingModel) -> dict[str, float]:
        protocol = self.validation_protocol
        return protocol.headline(protocol.summarise(self.outcomes(model, protocol)))
