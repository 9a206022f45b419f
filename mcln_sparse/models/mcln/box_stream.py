"""The boxes and classes that a two-stage model is given."""

import numpy as np
import torch

from mcln_sparse.errors import UserError
from mcln_sparse.models.mcln.batch import BoxStream
from mcln_sparse.structures import Detections, Scene

SLOTS = 132
CLASSES = 485


def reads_true_boxes(scene: Scene, mode: str) -> bool:
    """A user's own scan has no labels. There every two-stage model reads the boxes that come with it."""
    return mode in ("butd_cls", "butd_gt") and bool(scene.classes)


def check_stream(scene: Scene, mode: str) -> None:
    """Refuse a scene that lacks what the mode reads. Ground truth never stands in."""
    if mode != "none" and not reads_true_boxes(scene, mode) and scene.detections is None:
        raise UserError(
            f"This two-stage model needs a detector's boxes, and {scene.scene_id} has none. Pass --boxes to "
            "`ground`; for a store, add group_free_pred_bboxes/ to the source and run `prepare` again. "
            "To train without boxes, set --model.inputs.box-stream none."
        )
    if mode == "butd_cls" and scene.classes and scene.predicted_classes is None:
        raise UserError(
            f"The box stream 'butd_cls' needs a classifier's classes, and {scene.scene_id} has none. "
            "Add cls_results.json to the source and run `prepare` again."
        )


def true_boxes(scene: Scene, boxes: np.ndarray, mode: str) -> Detections:
    """The stream of a ground-truth mode, given every object's box [objects, 6]."""
    known = [i for i, index in enumerate(scene.classes[:SLOTS]) if index >= 0]
    classes = np.array([scene.classes[i] for i in known], np.int64)
    if mode == "butd_cls" and scene.predicted_classes is not None:
        classes = scene.predicted_classes[scene.predicted_classes >= 0][: len(known)]
        if len(classes) < len(known):
            raise UserError(
                f"cls_results.json has {len(classes)} classes for {scene.scene_id}, which has {len(known)} "
                "objects of known classes. Use the file that belongs to these scans."
            )
    return Detections(boxes[known], classes)


def fill_slots(detections: Detections, corrupt: np.random.Generator | None = None) -> BoxStream:
    """One scene's stream. With a generator, 30% of the slots become random boxes of random classes."""
    count = min(len(detections.boxes), SLOTS)
    boxes, classes = np.zeros((SLOTS, 6), np.float32), np.zeros(SLOTS, np.int64)
    boxes[:count], classes[:count] = detections.boxes[:count], detections.classes[:count]
    if corrupt is not None:
        replaced = corrupt.random(SLOTS) < 0.3
        boxes[replaced] = corrupt.uniform(boxes.min(0), boxes.max(0), boxes.shape)[replaced]
        classes[replaced] = corrupt.integers(CLASSES, size=SLOTS)[replaced]
    valid = np.arange(SLOTS) < max(count, 1)  # attention needs a key, even in a scene with no detection
    return BoxStream(*(torch.from_numpy(array)[None] for array in (boxes, classes, valid)))
