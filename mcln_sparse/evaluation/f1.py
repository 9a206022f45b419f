"""Scoring a set of boxes against none, one or several targets, as Multi3DRefer and ViGiL3D do."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch

from mcln_sparse import ops
from mcln_sparse.evaluation.metrics import f1_score
from mcln_sparse.evaluation.placement import PlacedScene
from mcln_sparse.evaluation.protocol import Metrics, Outcome, Protocol, subset_table
from mcln_sparse.models.base import GroundingModel
from mcln_sparse.scans.points import object_boxes
from mcln_sparse.structures import Scene, Sentence

THRESHOLDS = {"at25": 0.25, "at50": 0.5}
CHUNK = 64
"""Sentences whose masks are held at a time."""


class F1Protocol(Protocol):
    """The MCLN release has no such metric, so both protocol names mean the official one."""

    def score_scene(
        self, model: GroundingModel, scene: Scene, sentences: Sequence[Sentence]
    ) -> list[Outcome]:
        placed, subsets = PlacedScene(scene), self.subsets(scene, sentences)
        encoded, true_boxes = model.encode(placed.scene), None
        if scene.instances is not None:
            true_boxes = torch.from_numpy(object_boxes(scene.xyz, scene.instances, len(scene.labels)))

        outcomes: list[Outcome] = []
        for start in range(0, len(sentences), CHUNK):
            chunk = sentences[start : start + CHUNK]
            predictions = model.predict_all(encoded, [sentence.text for sentence in chunk])
            for sentence, prediction in zip(chunk, predictions, strict=True):
                found, targets = placed.restore(prediction).candidates, list(map(int, sentence.object_ids))
                boxes, scores = np.reshape([one.box for one in found], (-1, 6)), [one.score for one in found]
                f1 = None
                if true_boxes is not None:
                    ious = ops.box_iou(torch.from_numpy(boxes)[:, None], true_boxes[targets]).numpy()
                    f1 = {name: f1_score(ious, threshold) for name, threshold in THRESHOLDS.items()}
                measures: dict[str, Any] = {"object_ids": targets, "boxes": boxes.tolist(), "scores": scores}
                outcomes.append(
                    Outcome(
                        sentence=sentence,
                        boxes=list(boxes),
                        scores=scores,
                        measures=measures | {"f1": f1},
                        hit=f1 is not None and f1["at25"] == 1,
                        subsets=subsets[len(outcomes)],
                    )
                )
        return outcomes

    def metrics(self, outcomes: Sequence[Outcome]) -> Metrics:
        scores = [outcome.measures["f1"] for outcome in outcomes]
        if None in scores:
            return {"count": len(outcomes)}
        means = {name: 100 * fmean(f1[name] for f1 in scores) for name in THRESHOLDS}
        return {"count": len(outcomes), "f1": means}

    def main_metrics(self, metrics: Metrics) -> dict[str, float]:
        overall = {f"f1_{name}": value for name, value in metrics["f1"].items()}
        subsets = {name: subset["f1"]["at25"] for name, subset in metrics["subsets"].items()}
        return overall | subsets | {"score": fmean(overall.values())}

    def table(self, metrics: Metrics) -> str:
        heading = "Multi3DRefer's protocol: all mesh vertices, IoU >= threshold\nMean F1 of the boxes in %"
        return subset_table(
            heading, metrics, lambda row: {f"F1@{at}": row["f1"][name] for name, at in THRESHOLDS.items()}
        )
