"""One room, from its seed to a scene with sentences."""

from random import Random

import numpy as np

from mcln_sparse.data.rooms.catalogue import KINDS, VOCABULARY
from mcln_sparse.data.rooms.descriptions import Description, describe_room
from mcln_sparse.data.rooms.layout import draw_layout
from mcln_sparse.data.rooms.scanning import scan_layout
from mcln_sparse.data.rooms.wording import put_into_words, split_tokens
from mcln_sparse.scans.points import object_boxes
from mcln_sparse.scans.superpoints import mesh_superpoints
from mcln_sparse.structures import Detections, Scene, Sentence

ID_PREFIX = "room_"
_MISSED = 0.04
_MISCLASSIFIED = 0.1
_BOX_ERROR = 0.06


def generate_room(split: str, index: int) -> tuple[Scene, list[Sentence]]:
    """A room that depends on nothing but its split and index."""
    room = Room(split, index)
    return room.scene(), room.sentences


def room_id(split: str, index: int) -> str:
    return f"{ID_PREFIX}{split}_{index:04d}"


class Room:
    """A scanned and described room. Its superpoints, the slowest step, wait for `scene`."""

    def __init__(self, split: str, index: int) -> None:
        self.scene_id = room_id(split, index)
        rng = Random(self.scene_id)
        descriptions = None
        while descriptions is None:
            layout = draw_layout(rng)
            self.items = layout.items
            self.scan = scan_layout(layout, np.random.default_rng(rng.getrandbits(64)))
            self.boxes = object_boxes(self.scan.xyz, self.scan.instances, len(self.scan.labels))
            descriptions = describe_room(self.items, self.boxes[: len(self.items)], rng)
        self.sentences = [self._sentence(*numbered, rng) for numbered in enumerate(descriptions)]
        self._detector_seed = rng.getrandbits(64)

    def scene(self) -> Scene:
        rng = np.random.default_rng(self._detector_seed)
        classes = np.array([VOCABULARY.class_of[label] for label in self.scan.labels], np.int64)
        return Scene(
            scene_id=self.scene_id,
            xyz=self.scan.xyz,
            rgb=self.scan.rgb,
            superpoints=mesh_superpoints(self.scan.xyz, self.scan.faces),
            instances=self.scan.instances,
            labels=self.scan.labels,
            detections=_detections(self.boxes[: len(self.items)], classes, rng),
            predicted_classes=_confused(classes, rng),
        )

    def _sentence(self, number: int, description: Description, rng: Random) -> Sentence:
        text, roles = put_into_words(description, self.items, rng)
        target, name = description.target, self.items[description.target].name
        return Sentence(
            scene_id=self.scene_id,
            object_ids=(target,),
            ann_id=str(number),
            text=text,
            object_name=name,
            roles=roles,
            tokens=split_tokens(text),
            distractor_ids=tuple(i for i, item in enumerate(self.items) if item.name == name and i != target),
            anchor_ids=description.relation.anchors if description.relation else (),
            subsets=(description.subset,),
        )


def _confused(classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    guesses = rng.integers(len(KINDS), size=len(classes))
    return np.where(rng.random(len(classes)) < _MISCLASSIFIED, guesses, classes)


def _detections(boxes: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> Detections:
    """The true boxes with errors: a few are missed, and two more are reported well off their object."""
    found = np.flatnonzero(rng.random(len(boxes)) >= _MISSED)
    sources = np.concatenate([found, rng.integers(len(boxes), size=2)])
    errors = rng.normal(0, _BOX_ERROR, (len(sources), 6))
    errors[len(found) :] *= 5
    centres, sizes = boxes[sources, :3], boxes[sources, 3:]
    noisy = np.hstack([centres + sizes * errors[:, :3], sizes * np.exp(errors[:, 3:])])
    order = rng.permutation(len(sources))
    return Detections(noisy[order].astype(np.float32), _confused(classes[sources[order]], rng))
