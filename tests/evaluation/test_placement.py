from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from mcln_sparse import ops
from mcln_sparse.data.store import Store
from mcln_sparse.datasets.scanrefer import ScanRefer
from mcln_sparse.evaluation.overlap import OverlapProtocol
from mcln_sparse.evaluation.placement import PlacedScene
from mcln_sparse.scans.points import box_around, box_corners, object_boxes
from mcln_sparse.structures import Candidate, Detections, Prediction, Roles, Sentence

SHIFT = np.array([3.4, 2.7, 0.6])


@pytest.fixture(scope="module")
def store(tiny_run):
    return Store(tiny_run / "data")


@pytest.fixture(scope="module")
def room(store):
    return store.scene(store.scene_ids()[0])


def as_test_scan(scene, degrees):
    turn = Rotation.from_euler("z", degrees, degrees=True)
    xyz = (turn.apply(scene.xyz) + SHIFT).astype(np.float32)
    return replace(scene, xyz=xyz, instances=None, labels=(), classes=(), detections=None)


def furniture(scene):
    return [i for i, label in enumerate(scene.labels) if label not in ("", "wall", "floor", "ceiling")]


def boxes_of(xyz, room):
    return object_boxes(xyz, room.instances, len(room.labels))[furniture(room)]


def ious(a, b):
    return ops.box_iou(torch.from_numpy(np.float32(a)), torch.from_numpy(np.float32(b))).numpy()


class Oracle:
    """Answers an object's id rightly, in whatever frame it is shown the room."""

    def __init__(self, instances, with_masks=True):
        self.instances, self.with_masks = instances, with_masks

    def encode(self, scene):
        self.seen = scene
        return scene

    def predict(self, scene, texts):
        masks = [self.instances == int(text) for text in texts]
        best = [Candidate(box=box_around(scene.xyz[m]), score=1, mask=m & self.with_masks) for m in masks]
        return [Prediction(candidates=[one], roles=Roles()) for one in best]


def answers(oracle, raw, room, vocabulary):
    rows = [Sentence(scene_id="room", object_ids=(i,), ann_id="0", text=str(i)) for i in furniture(room)]
    return np.array(
        [
            o.boxes[0]
            for o in OverlapProtocol("official", ScanRefer(), vocabulary).score_scene(oracle, raw, rows)
        ]
    )


@pytest.mark.parametrize("degrees", [0, 20, 44, -31])
def test_the_model_sees_a_test_scan_in_place_and_answers_along_its_raw_axes(store, room, degrees):
    raw, oracle = as_test_scan(room, degrees), Oracle(room.instances)
    found = answers(oracle, raw, room, store.vocabulary)
    moved = oracle.seen.xyz - room.xyz
    assert np.ptp(moved, axis=0).max() < 0.1, "the walls are not along the axes"
    low, high = np.quantile(oracle.seen.xyz, [0.005, 0.995], axis=0)
    assert np.abs(low + high)[:2].max() / 2 < 0.15 and abs(low[2]) < 0.1
    np.testing.assert_allclose(found, boxes_of(raw.xyz, room), atol=1e-3)


def test_a_box_without_a_mask_is_still_tighter_than_its_hull(store, room):
    raw, true = as_test_scan(room, 40), boxes_of(room.xyz, room)
    found = answers(Oracle(room.instances, with_masks=False), raw, room, store.vocabulary)
    turned = Rotation.from_euler("z", 40, degrees=True).apply(box_corners(true).reshape(-1, 3))
    hulls, wanted = box_around(turned.reshape(-1, 8, 3) + SHIFT), boxes_of(raw.xyz, room)
    assert ious(found, wanted).mean() > ious(hulls, wanted).mean()


def test_without_a_turn_the_models_box_is_only_shifted(room):
    placed = PlacedScene(raw := as_test_scan(room, 0))
    mask = room.instances == furniture(room)[0]
    box = box_around(placed.scene.xyz[mask]) + np.float32([0.03, 0, 0.02, 0.1, -0.05, 0.1])
    prediction = Prediction(candidates=[Candidate(box=box, score=1, mask=mask)], roles=Roles())
    shift = np.append(raw.xyz[0] - placed.scene.xyz[0], [0, 0, 0])
    np.testing.assert_allclose(placed.restore(prediction).candidates[0].box, box + shift, atol=1e-3)


def test_detections_move_with_the_scan(room):
    raw = as_test_scan(room, 35)
    given = Detections(boxes_of(raw.xyz, room), np.array(furniture(room)))
    placed = PlacedScene(replace(raw, detections=given)).scene
    assert np.median(ious(placed.detections.boxes, boxes_of(placed.xyz, room))) > 0.7
    assert placed.detections.classes is given.classes


def test_a_scan_with_labels_stays_where_it_is(room):
    shifted = replace(room, xyz=room.xyz + 5)
    assert PlacedScene(shifted).scene is shifted
