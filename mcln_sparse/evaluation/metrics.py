"""Metrics from per-sentence overlaps. Accuracies are percentages; IoUs are fractions."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment


def mask_iou(predicted: np.ndarray, true: np.ndarray) -> float:
    return int(np.count_nonzero(predicted & true)) / max(int(np.count_nonzero(predicted | true)), 1)


def accuracies(ious: np.ndarray, inclusive: bool) -> dict[str, float]:
    passes = np.greater_equal if inclusive else np.greater
    return {"acc25": 100 * float(passes(ious, 0.25).mean()), "acc50": 100 * float(passes(ious, 0.5).mean())}


def inconsistency(box_ious: np.ndarray, mask_ious: np.ndarray) -> float:
    """3DIE: the percentage of sentences where one branch is above 0.5 and the other below 0.25."""
    return 100 * float(
        ((np.maximum(box_ious, mask_ious) > 0.5) & (np.minimum(box_ious, mask_ious) < 0.25)).mean()
    )


def overlap_metrics(box_ious: np.ndarray, mask_ious: np.ndarray, inclusive: bool) -> dict[str, Any]:
    return {
        "count": len(box_ious),
        "box": accuracies(box_ious, inclusive),
        "mask": accuracies(mask_ious, inclusive) | {"miou": float(mask_ious.mean())},
        "inconsistency": inconsistency(box_ious, mask_ious),
    }


def f1_score(ious: np.ndarray, threshold: float) -> float:
    """Multi3DRefer's F1 of one sentence, in 0-1, from the IoUs [predicted, true] of its boxes.

    F1 = 2 TP / (predicted + true). Boxes are paired so that the sum of IoUs is largest, and TP counts the
    pairs with IoU >= threshold. With no true box and no predicted box, F1 is 1.
    """
    if not any(ious.shape):
        return 1.0
    paired = ious[linear_sum_assignment(np.nan_to_num(ious), maximize=True)]
    return 2 * int((paired >= threshold).sum()) / sum(ious.shape)
