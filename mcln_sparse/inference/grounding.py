"""An answer, in the frame and unit of the scan's own file."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcln_sparse.scans.aligned_scan import AlignedScan
from mcln_sparse.scans.points import box_corners
from mcln_sparse.structures import Candidate, Prediction, Roles


@dataclass(frozen=True, kw_only=True, eq=False)
class Grounding:
    """The object that a sentence describes. Its box is upright, and follows the walls or the first camera."""

    text: str
    score: float
    center: np.ndarray
    """[3] float64."""
    size: np.ndarray
    """[3]: the box's sides, each listed under the file axis that it runs closest to."""
    corners: np.ndarray = field(repr=False)
    """[8, 3]: the top four in turn, then the four below them."""
    point_count: int
    object_id: int | None
    """One of the given instance ids, from models that choose among them."""
    roles: Roles = field(repr=False)
    alternatives: list["Grounding"] = field(repr=False)
    """The next best distinct objects, best first."""
    _scan: AlignedScan = field(repr=False)
    _candidate: Candidate = field(repr=False)

    @property
    def mask(self) -> np.ndarray:
        """[N] bool over the scan's own points. Built on each use, so that many answers stay small."""
        return self._scan.point_mask(self._candidate.mask)

    @property
    def prediction(self) -> Prediction:
        """This answer and its alternatives as the model gave them, in the aligned frame."""
        return Prediction(
            candidates=[each._candidate for each in (self, *self.alternatives)], roles=self.roles
        )

    def to_json(self) -> dict[str, Any]:
        described = {
            "text": self.text,
            "score": self.score,
            "center": self.center.tolist(),
            "size": self.size.tolist(),
            "corners": self.corners.tolist(),
            "point_count": self.point_count,
        }
        if self.object_id is not None:
            described["object_id"] = self.object_id
        if self.alternatives:
            described["alternatives"] = [alternative.to_json() for alternative in self.alternatives]
        return described


def to_grounding(text: str, prediction: Prediction, scan: AlignedScan, object_ids: np.ndarray) -> Grounding:
    """`object_ids` gives the user's id for each of the scene's objects."""

    def place(candidate: Candidate, alternatives: list[Grounding]) -> Grounding:
        box = candidate.box.astype(np.float64)
        box[3:] = np.maximum(box[3:], 0)  # a regressed size can dip below zero
        return Grounding(
            text=text,
            score=float(candidate.score),
            center=scan.alignment.to_file(box[:3]),
            size=scan.alignment.size_to_file(box[3:]),
            corners=scan.alignment.to_file(box_corners(box)),
            point_count=int(scan.points_of_vertex[candidate.mask].sum()),
            object_id=None if candidate.object_id is None else int(object_ids[candidate.object_id]),
            roles=prediction.roles,
            alternatives=alternatives,
            _scan=scan,
            _candidate=candidate,
        )

    best, *others = prediction.candidates
    return place(best, [place(candidate, []) for candidate in others])
