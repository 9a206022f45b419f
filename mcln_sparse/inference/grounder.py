"""Ground sentences in a scan of your own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.inference.given_boxes import Boxes, read_boxes
from mcln_sparse.inference.grounding import Grounding, to_grounding
from mcln_sparse.models.base import GroundingModel, Precision
from mcln_sparse.scans.aligned_scan import AlignedScan, align_scan
from mcln_sparse.scans.alignment import SceneStatistics
from mcln_sparse.scans.capture import Frame
from mcln_sparse.scans.instance_files import instances_of
from mcln_sparse.scans.scan import Direction, Scan, scan_from_array
from mcln_sparse.scans.scan_files import read_scan
from mcln_sparse.training.run import Run

MAX_OBJECTS = 1000


@dataclass(frozen=True, eq=False)
class EncodedScan:
    """All that `Grounder.ground` needs of a scan."""

    aligned: AlignedScan = field(repr=False)
    features: Any = field(repr=False)
    object_ids: np.ndarray = field(repr=False)
    """The user's instance id for each of the scene's objects."""


class Grounder:
    """A trained model that takes scans in any frame and unit, and answers in the same."""

    def __init__(self, model: GroundingModel, statistics: SceneStatistics) -> None:
        self.model, self.statistics = model, statistics

    @classmethod
    def load(
        cls,
        run: Path | str,
        device: str | None = None,
        precision: Precision | None = None,
        trust_code: bool = False,
    ) -> Self:
        """The defaults are a GPU if there is one, and bf16 where the hardware has it."""
        opened = Run(run, trust_code)
        return cls(opened.load_model(device, precision), opened.scene_statistics)

    def encode(
        self,
        scan: Path | str | np.ndarray | Scan | Frame | Sequence[Frame],
        *,
        up: Direction | None = None,
        unit: str | None = None,
        boxes: Path | str | Boxes | None = None,
        instances: Path | str | np.ndarray | None = None,
    ) -> EncodedScan:
        """Do all the work that no sentence changes.

        scan: a file, or [n, 6] xyz and rgb in 0-255, or [n, 3]; or an RGB-D capture, as a path or frames.
        up, unit: such as "y" and "mm". Left out, they are worked out from the scan.
            For a capture, `up` may also be a vector in the world's frame, and `unit` is that of its depths.
        boxes: for two-stage models, a detector's {"center", "size", "class"} in the scan's frame and unit.
        instances: for 3DRefTransformer, [n] object ids, negative for points of no object.
            A single frame also takes a picture of ids, with 0 for none.
        """
        if isinstance(scan, str | Path | Frame) or (
            isinstance(scan, Sequence) and any(isinstance(each, Frame) for each in scan)
        ):
            scan = read_scan(scan, unit)
        elif not isinstance(scan, Scan):
            scan = scan_from_array(np.asarray(scan))
        if instances is None and self.model.answers == "object":
            raise UserError(
                "This model chooses among a scan's segmented objects. Pass --instances, with an object id "
                "for each point."
            )
        given_boxes = None if boxes is None else read_boxes(boxes, self.model.class_names)
        ids = None if instances is None else instances_of(scan, instances)
        aligned = align_scan(scan, self.statistics, scene_id=scan.name, up=up, unit=unit, instances=ids)

        scene, object_ids = aligned.scene, np.empty(0, np.int64)
        if given_boxes is not None:
            scene = replace(scene, detections=given_boxes.in_scene(aligned))
        if scene.instances is not None:
            object_ids = np.unique(scene.instances[scene.instances >= 0])
            if not 0 < len(object_ids) <= MAX_OBJECTS:
                raise UserError(f"--instances names {len(object_ids):,} objects. Give 1 to {MAX_OBJECTS:,}.")
            numbered = np.where(scene.instances < 0, -1, np.searchsorted(object_ids, scene.instances))
            scene = replace(scene, instances=numbered.astype(np.int32), labels=("object",) * len(object_ids))
        return EncodedScan(replace(aligned, scene=scene), self.model.encode(scene), object_ids)

    @overload
    def ground(self, scene: EncodedScan, sentences: str, top_k: int = 1) -> Grounding: ...  # type: ignore[overload-overlap]
    @overload
    def ground(self, scene: EncodedScan, sentences: Sequence[str], top_k: int = 1) -> list[Grounding]: ...
    def ground(
        self, scene: EncodedScan, sentences: str | Sequence[str], top_k: int = 1
    ) -> Grounding | list[Grounding]:
        """An answer for each sentence, with up to `top_k` - 1 alternatives; for one string, one answer."""
        if isinstance(sentences, str):
            return self.ground(scene, [sentences], top_k)[0]
        if not isinstance(scene, EncodedScan):
            raise UserError("`ground` takes what `encode` returns. Call `grounder.encode(scan)` first.")
        if top_k < 1:
            raise UserError(f"top_k is {top_k}; it must be at least 1.")
        predictions = self.model.predict(scene.features, sentences, top_k)
        return [
            to_grounding(text, prediction, scene.aligned, scene.object_ids)
            for text, prediction in zip(sentences, predictions, strict=True)
        ]
