"""The files that `evaluate` writes."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path

from mcln_sparse.evaluation.protocol import Outcome
from mcln_sparse.evaluation.subsets import benchmark_class, described_rivals
from mcln_sparse.files import replacing, write_text
from mcln_sparse.scans.points import box_corners
from mcln_sparse.structures import Vocabulary


def write_predictions(path: Path, outcomes: Sequence[Outcome]) -> None:
    rows = (
        {
            "scene_id": outcome.sentence.scene_id,
            "object_id": outcome.sentence.object_id,
            "ann_id": outcome.sentence.ann_id,
            "text": outcome.sentence.text,
            "box": outcome.box.tolist(),
            "score": outcome.score,
            **outcome.measures,
        }
        for outcome in outcomes
    )
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))


def write_submission(path: Path, outcomes: Sequence[Outcome], vocabulary: Vocabulary) -> None:
    """The archive that the ScanRefer benchmark's server takes. Its ids are strings, as in the test file."""
    rivals = described_rivals([outcome.sentence for outcome in outcomes], vocabulary)
    records = [
        {
            "scene_id": outcome.sentence.scene_id,
            "object_id": str(outcome.sentence.object_id),
            "ann_id": outcome.sentence.ann_id,
            "bbox": box_corners(outcome.box).tolist(),
            "unique_multiple": int(count > 0),
            "others": int(benchmark_class(outcome.sentence.object_name, vocabulary) is None),
        }
        for outcome, count in zip(outcomes, rivals, strict=True)
    ]
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("pred.json", json.dumps(records))
