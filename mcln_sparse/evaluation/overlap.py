"""Scoring a box and a mask by their overlap with the target: the `official` and `paper` protocols."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch

from mcln_sparse import ops
from mcln_sparse.datasets import referit3d
from mcln_sparse.datasets.subsets import STANDARD_SUBSETS
from mcln_sparse.evaluation.metrics import mask_iou, overlap_metrics
from mcln_sparse.evaluation.placement import PlacedScene
from mcln_sparse.evaluation.protocol import Metrics, Outcome, Protocol, subset_table
from mcln_sparse.models.base import GroundingModel
from mcln_sparse.scans.points import BENCHMARK_POINTS, object_boxes, sample_vertices
from mcln_sparse.structures import Scene, Sentence

DESCRIPTIONS = {
    "official": "all mesh vertices, IoU >= threshold, the benchmark's subsets",
    "paper": "50,000 sampled points, IoU > threshold, the MCLN release's subsets and filter",
}
CHUNK = 256
"""Sentences whose masks are held at a time."""


class OverlapProtocol(Protocol):
    caption = "IoU accuracy in %"

    def score_scene(
        self, model: GroundingModel, scene: Scene, sentences: Sequence[Sentence]
    ) -> list[Outcome]:
        paper = self.name == "paper"
        placed, subsets = PlacedScene(scene), self.subsets(scene, sentences)
        encoded, predict = model.encode(placed.scene), model.predict_as_published if paper else model.predict
        if scene.instances is not None:
            scored = sample_vertices(len(scene.xyz), BENCHMARK_POINTS) if paper else slice(None)
            instances = scene.instances[scored]
            true_boxes = torch.from_numpy(object_boxes(scene.xyz[scored], instances, len(scene.labels)))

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
                        boxes=[answer.box],
                        scores=[answer.score],
                        measures={"box_iou": box, "mask_iou": mask},
                        hit=box is not None and box >= 0.25,
                        subsets=subsets[len(outcomes)],
                    )
                )
        return outcomes

    def metrics(self, outcomes: Sequence[Outcome]) -> Metrics:
        if any(outcome.measures["box_iou"] is None for outcome in outcomes):
            return {"count": len(outcomes)}
        box, mask = (np.array([o.measures[name] for o in outcomes]) for name in ("box_iou", "mask_iou"))
        return overlap_metrics(box, mask, inclusive=self.name == "official")

    def main_metrics(self, metrics: Metrics) -> dict[str, float]:
        values = {f"box_{name}": value for name, value in metrics["box"].items()}
        values["miou"] = 100 * metrics["mask"]["miou"]
        score = fmean(values.values())
        values["3die"] = metrics["inconsistency"]
        for name, subset in metrics["subsets"].items():
            if name not in STANDARD_SUBSETS:  # the data set's own, such as "relation decides"
                values[name] = subset["box"]["acc25"]
        return values | {"score": score}

    def columns(self, metrics: Metrics) -> dict[str, float]:
        box, mask = metrics["box"], metrics["mask"]
        return {
            "box Acc@0.25": box["acc25"],
            "box Acc@0.5": box["acc50"],
            "mask Acc@0.25": mask["acc25"],
            "mask Acc@0.5": mask["acc50"],
            "mIoU": 100 * mask["miou"],
            "3DIE": metrics["inconsistency"],
        }

    def table(self, metrics: Metrics) -> str:
        heading = f"{self.name} protocol: {DESCRIPTIONS[self.name]}\n{self.caption}"
        return subset_table(heading, metrics, self.columns)


class OverlapAndSelectionProtocol(OverlapProtocol):
    """Also selection accuracy: the predicted box selects the true object that it overlaps most."""

    caption = (
        "IoU accuracy in %, and ReferIt3D's selection accuracy of the true box nearest the predicted one"
    )

    def score_scene(
        self, model: GroundingModel, scene: Scene, sentences: Sequence[Sentence]
    ) -> list[Outcome]:
        outcomes = super().score_scene(model, scene, sentences)
        if scene.instances is not None:
            boxes = object_boxes(scene.xyz, scene.instances, len(scene.labels))
            labels, present = np.array(scene.labels), referit3d.present_objects(scene.instances)
            for outcome in outcomes:
                context = referit3d.draw_context(outcome.sentence, labels, present, referit3d.SEEDS[0])
                outcome.measures["selected"] = int(context[nearest_box(outcome.boxes[0], boxes[context])])
        return outcomes

    def metrics(self, outcomes: Sequence[Outcome]) -> Metrics:
        metrics = super().metrics(outcomes)
        if "box" in metrics:
            metrics["accuracy"] = 100 * fmean(
                o.measures["selected"] == o.sentence.object_id for o in outcomes
            )
        return metrics

    def main_metrics(self, metrics: Metrics) -> dict[str, float]:
        return {"accuracy": metrics["accuracy"]} | super().main_metrics(metrics)

    def columns(self, metrics: Metrics) -> dict[str, float]:
        return super().columns(metrics) | {"selection": metrics["accuracy"]}


def nearest_box(box: np.ndarray, others: np.ndarray) -> int:
    """Which of `others` [n, 6] has the highest IoU with `box` [6], or GIoU if none overlaps it."""
    pair = torch.from_numpy(box), torch.from_numpy(others)
    ious = ops.box_iou(*pair)
    return int((ious if ious.any() else ops.generalized_box_iou(*pair)).argmax())
