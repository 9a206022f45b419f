"""Scoring a box and a mask by their overlap with the target: the `official` and `paper` protocols."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch

from mcln_sparse import ops
from mcln_sparse.datasets.referit3d import select_rows
from mcln_sparse.evaluation.metrics import mask_iou, overlap_figures
from mcln_sparse.evaluation.placement import PlacedScene
from mcln_sparse.evaluation.protocol import Metrics, Outcome, Protocol
from mcln_sparse.evaluation.subsets import ORDER, official_subsets, paper_subsets
from mcln_sparse.models.base import GroundingModel
from mcln_sparse.scans.points import BENCHMARK_POINTS, object_boxes, sample_vertices
from mcln_sparse.structures import Scene, Sentence
from mcln_sparse.tables import align_columns

DESCRIPTIONS = {
    "official": "all mesh vertices, IoU >= threshold, the benchmark's subsets",
    "paper": "50,000 sampled points, IoU > threshold, the MCLN release's subsets and filter",
}
CHUNK = 256
"""Sentences whose masks are held at a time."""


class OverlapProtocol(Protocol):
    def select(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        if self.name == "official":
            return select_rows(sentences, self.dataset, training=False)
        if self.dataset == "nr3d":
            return [sentence for sentence in sentences if sentence.correct_guess]
        if self.dataset.startswith("sr3d"):
            return [sentence for sentence in sentences if sentence.mentions_target_class]
        return list(sentences)

    def judge(self, model: GroundingModel, scene: Scene, sentences: Sequence[Sentence]) -> list[Outcome]:
        paper = self.name == "paper"
        placed = PlacedScene(scene)
        encoded, predict = model.encode(placed.scene), model.predict_as_published if paper else model.predict
        if scene.instances is not None:
            scored = sample_vertices(len(scene.xyz), BENCHMARK_POINTS) if paper else slice(None)
            instances = scene.instances[scored]
            true_boxes = torch.from_numpy(object_boxes(scene.xyz[scored], instances, len(scene.labels)))
            find_subsets = paper_subsets if paper else official_subsets
            subsets = find_subsets(sentences, scene.labels, self.dataset, self.vocabulary)

        outcomes: list[Outcome] = []
        for start in range(0, len(sentences), CHUNK):
            chunk = sentences[start : start + CHUNK]
            for sentence, prediction in zip(chunk, predict(encoded, [s.text for s in chunk]), strict=True):
                answer = placed.restore(prediction).candidates[0]
                box = mask = None
                if scene.instances is not None:
                    box = float(ops.box_iou(torch.from_numpy(answer.box), true_boxes[sentence.object_id]))
                    mask = mask_iou(answer.mask[scored], instances == sentence.object_id)
                outcomes.append(
                    Outcome(
                        sentence=sentence,
                        box=answer.box,
                        score=answer.score,
                        measures={"box_iou": box, "mask_iou": mask},
                        hit=box is not None and box >= 0.25,
                        subsets=() if box is None else subsets[len(outcomes)],
                    )
                )
        return outcomes

    def figures(self, outcomes: Sequence[Outcome]) -> Metrics:
        if any(outcome.measures["box_iou"] is None for outcome in outcomes):
            return {"count": len(outcomes)}
        box, mask = (np.array([o.measures[name] for o in outcomes]) for name in ("box_iou", "mask_iou"))
        return overlap_figures(box, mask, inclusive=self.name == "official")

    def headline(self, metrics: Metrics) -> dict[str, float]:
        figures = {f"box_{name}": value for name, value in metrics["box"].items()}
        figures["miou"] = 100 * metrics["mask"]["miou"]
        score = fmean(figures.values())
        figures["3die"] = metrics["inconsistency"]
        for name, subset in metrics["subsets"].items():
            if name not in ORDER:  # the data set's own, such as "relation decides"
                figures[name] = subset["box"]["acc25"]
        return figures | {"score": score}

    def table(self, metrics: Metrics) -> str:
        if "box" not in metrics:
            return f"{metrics['count']} sentences answered. The scans have no labels, so nothing is scored."
        rows = [
            [
                "subset",
                "count",
                "box Acc@0.25",
                "box Acc@0.5",
                "mask Acc@0.25",
                "mask Acc@0.5",
                "mIoU",
                "3DIE",
            ]
        ]
        for name, subset in [("overall", metrics), *metrics["subsets"].items()]:
            box, mask = subset["box"], subset["mask"]
            values = [
                *box.values(),
                mask["acc25"],
                mask["acc50"],
                100 * mask["miou"],
                subset["inconsistency"],
            ]
            rows.append([name, str(subset["count"]), *(f"{value:.2f}" for value in values)])
        kind = "IoU accuracy in %"
        if self.dataset.startswith(("nr3d", "sr3d")):
            kind += ", which is not ReferIt3D's selection accuracy"
        return f"{self.name} protocol: {DESCRIPTIONS[self.name]}\n{kind}\n\n{align_columns(rows)}"
