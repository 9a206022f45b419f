"""The predictions file that `evaluate` writes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mcln_sparse.evaluation.protocol import Outcome
from mcln_sparse.files import write_text


def write_predictions(path: Path, outcomes: Sequence[Outcome]) -> None:
    write_text(path, "".join(json.dumps(_row(outcome)) + "\n" for outcome in outcomes))


def _row(outcome: Outcome) -> dict[str, Any]:
    """`object_id` is null unless there is exactly one target, and `box` and `score` if nothing was found."""
    sentence = outcome.sentence
    return {
        "scene_id": sentence.scene_id,
        "object_id": int(sentence.object_id) if len(sentence.object_ids) == 1 else None,
        "ann_id": sentence.ann_id,
        "text": sentence.text,
        "box": outcome.boxes[0].tolist() if outcome.boxes else None,
        "score": outcome.scores[0] if outcome.scores else None,
        **outcome.measures,
    }
