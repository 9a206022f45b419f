"""A detector's boxes for a scan, which two-stage models need."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.problems import reading
from mcln_sparse.scans.aligned_scan import AlignedScan
from mcln_sparse.scans.box_checks import misplaced_boxes
from mcln_sparse.scans.points import box_around, box_corners
from mcln_sparse.structures import Detections

Boxes = Sequence[Mapping[str, Any]]

_BOX_FORMAT = 'Give a JSON list of {"center": [x, y, z], "size": [x, y, z], "class": "chair"}.'


@dataclass(frozen=True)
class GivenBoxes:
    corners: np.ndarray
    """[n, 8, 3] float64, in the file's frame and unit."""
    classes: np.ndarray
    """[n] int64."""

    def in_scene(self, scan: AlignedScan) -> Detections:
        boxes = box_around(scan.alignment.to_aligned(self.corners)).astype(np.float32)
        if sign := misplaced_boxes(boxes, scan.scene.xyz):
            raise UserError(f"{sign}. Give --boxes in the scan file's own frame and unit.")
        return Detections(boxes, self.classes)


def read_boxes(source: Path | str | Boxes, class_names: Sequence[str]) -> GivenBoxes:
    """Each box has a "class", and either "corners" [8, 3] or a "center" and "size" along the file's axes."""
    path = Path(source if isinstance(source, str | Path) else "boxes")
    with reading(path, _BOX_FORMAT):
        rows = json.loads(path.read_bytes()) if isinstance(source, str | Path) else source
        corners = np.array([_corners(row) for row in rows], np.float64).reshape(len(rows), 8, 3)
        names = [str(row["class"]).lower().replace("_", " ") for row in rows]
        if not np.isfinite(corners).all():
            raise ValueError("a box has a number that is not finite")
    index_of = {name.lower(): index for index, name in enumerate(class_names)}
    if unknown := [name for name in names if name not in index_of]:
        raise UserError(
            f"A box has the class {unknown[0]!r}, which this model does not know. Its classes, such as "
            f"{', '.join(class_names[:3])}, are listed under class_names in the run's run.json."
        )
    return GivenBoxes(corners, np.array([index_of[name] for name in names], np.int64))


def _corners(box: Mapping[str, Any]) -> np.ndarray:
    if "corners" in box:
        return box["corners"]
    return box_corners(np.array([box["center"], box["size"]], np.float64).reshape(6))
