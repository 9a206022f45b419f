import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse.data.augmentation import Motion
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.scans.points import box_corners, object_boxes, sample_vertices
from mcln_sparse.structures import Sentence


@pytest.mark.parametrize(
    ("text", "dataset", "free"),
    [
        ("the chair left of the desk", "scanrefer", False),
        ("facing the desk , the chair", "nr3d", False),
        ("left pillow on the bed", "own", False),
        ("rightmost chair", "own_multi", False),
        ("the lefthand door", "own", False),
        ("the next chair clockwise", "scanrefer", False),
        ("the bright , upright lamp", "own", True),
        ("the backpack near the desk", "scanrefer", True),
        ("the chair that is on the left side of the desk", "sr3d", False),
        ("the chair behind the desk", "sr3d", False),
        ("the chair far away from the door behind it", "sr3d", True),
        ("the lamp that is on the desk", "sr3d", True),
    ],
)
def test_which_sentences_allow_free_rotation(text, dataset, free):
    sentence = Sentence(scene_id="room", object_ids=(0,), ann_id="0", text=text)
    assert find_dataset(dataset).allows_free_rotation(sentence) is free


@given(st.integers(0, 10_000))
def test_without_free_rotation_left_stays_left(seed):
    turn = Motion.draw(np.random.default_rng(seed), free_rotation=False).turn
    assert np.diag(turn).min() > np.cos(np.radians(6))


def test_free_rotation_reaches_all_eight_symmetries_and_keeps_z_up():
    turns = [Motion.draw(np.random.default_rng(seed), free_rotation=True).turn for seed in range(100)]
    assert len({tuple(np.rint(turn).astype(int).ravel()) for turn in turns}) == 8
    assert min(turn[2, 2] for turn in turns) > 0.99


def test_the_sample_is_the_authors():
    assert sample_vertices(81_369, 50_000)[:3].tolist() == [757, 2000, 42250]


def test_object_boxes():
    xyz = np.array([[0, 0, 0], [2, 4, 6], [9, 9, 9], [1, 1, 1]], np.float32)
    expected = [[1, 2, 3, 2, 4, 6], [0] * 6, [1, 1, 1, 0, 0, 0]]
    assert object_boxes(xyz, np.array([0, 0, -1, 2]), 3).tolist() == expected


def test_corners_are_in_the_scanrefer_benchmarks_order():
    corners = box_corners(np.array([0.0, 0, 0, 2, 2, 2]))
    assert ["".join("+" if value > 0 else "-" for value in axis) for axis in corners.T] == [
        "++--++--",
        "+--++--+",
        "++++----",
    ]
