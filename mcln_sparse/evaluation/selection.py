"""Scoring a choice among a scene's segmented objects, by the ReferIt3D protocol."""

from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np

from mcln_sparse.datasets import referit3d
from mcln_sparse.datasets.subsets import UNIQUENESS
from mcln_sparse.evaluation.protocol import Metrics, Outcome, Protocol
from mcln_sparse.models.base import GroundingModel, ObjectSelector
from mcln_sparse.scans.points import object_boxes
from mcln_sparse.structures import Scene, Sentence
from mcln_sparse.tables import align_columns

PAPER_COLUMNS = ("easy", "hard", "view-dependent", "view-independent")


class SelectionProtocol(Protocol):
    """For a model that is given the true objects. Its answer is one of them, so it has no IoU to score."""

    seeds: tuple[int, ...] = referit3d.SEEDS
    """Each draws every object's points and every sentence's context anew."""

    def score_scene(
        self, model: GroundingModel, scene: Scene, sentences: Sequence[Sentence]
    ) -> list[Outcome]:
        assert isinstance(model, ObjectSelector)
        encodings = [model.encode(scene, seed) for seed in self.seeds]
        assert scene.instances is not None
        labels, texts = np.array(scene.labels), list(map(referit3d.listed_text, sentences))
        present = referit3d.present_objects(scene.instances)
        draws: list[list[tuple[np.ndarray, np.ndarray]]] = []
        for seed, encoded in zip(self.seeds, encodings, strict=True):
            contexts = [referit3d.draw_context(sentence, labels, present, seed) for sentence in sentences]
            draws.append(list(zip(contexts, model.choose(encoded, texts, contexts), strict=True)))

        boxes, outcomes = object_boxes(scene.xyz, scene.instances, len(labels)), []
        for sentence, subsets, *its_draws in zip(
            sentences, self.subsets(scene, sentences), *draws, strict=True
        ):
            label = labels[sentence.object_id]
            chosen = [int(context[scores.argmax()]) for context, scores in its_draws]
            in_class = [
                int(context[np.where(labels[context] == label, scores, -1).argmax()])
                for context, scores in its_draws
            ]
            outcomes.append(
                Outcome(
                    sentence=sentence,
                    boxes=[boxes[chosen[0]]],
                    scores=[float(its_draws[0][1].max())],
                    measures={"chosen": chosen, "chosen_in_class": in_class},
                    hit=chosen[0] == sentence.object_id,
                    subsets=tuple(
                        name for name in subsets if name not in UNIQUENESS or name in sentence.subsets
                    ),
                )
            )
        return outcomes

    def metrics(self, outcomes: Sequence[Outcome]) -> Metrics:
        targets = np.array([[outcome.sentence.object_id] for outcome in outcomes])
        metrics: Metrics = {"count": len(outcomes)}
        for name, measure in (("accuracy", "chosen"), ("accuracy_in_class", "chosen_in_class")):
            by_seed = (100 * (targets == [o.measures[measure] for o in outcomes]).mean(0)).tolist()
            deviation = stdev(by_seed) if len(by_seed) > 1 else None
            metrics |= {name: fmean(by_seed), f"{name}_deviation": deviation, f"{name}_by_seed": by_seed}
        return metrics

    def main_metrics(self, metrics: Metrics) -> dict[str, float]:
        subsets = {name: subset["accuracy"] for name, subset in metrics["subsets"].items()}
        return {"accuracy": metrics["accuracy"]} | subsets | {"score": metrics["accuracy"]}

    def table(self, metrics: Metrics) -> str:
        subsets = metrics["subsets"]
        paper = {"overall": metrics} | {name: subsets.get(name) for name in PAPER_COLUMNS}
        further = {name: subset for name, subset in subsets.items() if name not in PAPER_COLUMNS}
        heading = (
            f"ReferIt3D protocol: a choice among up to {referit3d.TEST_CONTEXT} segmented objects\n"
            f"Selection accuracy in %: mean ± standard deviation over {len(self.seeds)} sampling seeds"
        )
        return "\n\n".join([heading, *(_columns(part) for part in (paper, further) if part)])


class OneSeedProtocol(SelectionProtocol):
    """For validation during training."""

    seeds = referit3d.SEEDS[:1]


def _columns(subsets: dict[str, Metrics | None]) -> str:
    rows = [
        ["", *subsets],
        ["count", *(str(subset["count"] if subset else 0) for subset in subsets.values())],
    ]
    for title, name in (("accuracy", "accuracy"), ("within the target's class", "accuracy_in_class")):
        cells = (f"{s[name]:.1f} ± {s[f'{name}_deviation']:.1f}" if s else "-" for s in subsets.values())
        rows.append([title, *cells])
    return align_columns(rows)
