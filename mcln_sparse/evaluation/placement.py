"""ScanNet's test scans come without an alignment. A model sees them placed as its training scans were."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from mcln_sparse.scans.alignment import SCANNET_STATISTICS, find_alignment
from mcln_sparse.scans.points import box_around, box_corners, object_boxes
from mcln_sparse.structures import Prediction, Scene

_CENTRED = replace(SCANNET_STATISTICS, centre_offset=0.0, floor_offset=0.0)
"""Only a scan within training's random shift of the origin may stay where it is, whatever the model."""
_MARGIN = 0.1
"""Metres beyond a box within which points may still belong to its object."""
_LEAST_COVER = 0.5
"""Of a box's length and width: points that span less do not show its object's outline."""


class PlacedScene:
    """A stored scene as the model is to see it, and the way back for its answers."""

    def __init__(self, stored: Scene) -> None:
        self.stored = self.scene = stored
        if stored.instances is not None:  # a scan with labels was aligned when it was stored
            return
        self._alignment = find_alignment(stored.xyz.astype(np.float64), _CENTRED, up="z", unit="m")
        if self._alignment.is_identity:
            return
        self.scene = replace(stored, xyz=self._alignment.to_aligned(stored.xyz).astype(np.float32))
        if stored.detections is not None:
            raw = _Frame(stored, self._alignment.to_aligned)
            boxes = np.array([raw.carry(box) for box in stored.detections.boxes], np.float32).reshape(-1, 6)
            self.scene = replace(self.scene, detections=replace(stored.detections, boxes=boxes))

    def restore(self, prediction: Prediction) -> Prediction:
        """The answer to `scene`, with its boxes along the stored scan's own axes."""
        if self.scene is self.stored:
            return prediction
        candidates = [
            replace(one, box=self._placed.carry(one.box, one.mask)) for one in prediction.candidates
        ]
        return replace(prediction, candidates=candidates)

    @cached_property
    def _placed(self) -> "_Frame":
        return _Frame(self.scene, self._alignment.to_file)


class _Frame:
    """Carries boxes out of a scene's frame. `move` takes points [n, 3] into the other one."""

    def __init__(self, scene: Scene, move: Callable[[np.ndarray], np.ndarray]) -> None:
        self.scene, self.move = scene, move
        self.extents = object_boxes(scene.xyz, scene.superpoints, int(scene.superpoints.max()) + 1)

    def carry(self, box: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """[6] float32, along the other frame's axes, from box [6] and its object's mask [V] if there is one.

        The hull of a turned box has up to twice the area of a round table's own box. So the object's points
        are stretched to fill the box, and moved in place of its corners. Without a turn the box is unchanged.
        """
        for points in self._outlines(box, mask):
            if len(points) and ((own := box_around(points))[3:5] >= _LEAST_COVER * box[3:5]).all():
                filling = (points - own[:3]) / np.maximum(own[3:], 1e-6) * box[3:] + box[:3]
                # The box's height holds even where the points are level, as a table's top is.
                ends = box[:3] + np.outer([-0.5, 0.5], [0, 0, box[5]])
                return box_around(self.move(np.concatenate([filling, ends]))).astype(np.float32)
        return box_around(self.move(box_corners(box))).astype(np.float32)

    def _outlines(self, box: np.ndarray, mask: np.ndarray | None) -> Iterator[np.ndarray]:
        """Points [n, 3] that may be the box's object, likeliest first."""
        reach = box[3:] / 2 + _MARGIN
        if mask is not None:
            points = self.scene.xyz[mask]
            yield points[(np.abs(points - box[:3]) <= reach).all(axis=1)]
        # The floor and the walls cross the box, but their superpoints reach far beyond it.
        inside = (np.abs(self.extents[:, :3] - box[:3]) + self.extents[:, 3:] / 2 <= reach).all(axis=1)
        yield self.scene.xyz[inside[self.scene.superpoints]]
