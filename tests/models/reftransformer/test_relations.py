import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse.models.reftransformer.relations import RELATIONS, draw_triples, find_relations
from mcln_sparse.scans.points import box_corners

ANCHOR = [0, 0, 0.5, 1, 1, 1]


def relations_of(boxes, labels=None):
    boxes = np.array(boxes, float)
    return find_relations(boxes, box_corners(boxes), np.array(labels or range(len(boxes))))


def names(found):
    return {name for name, holds in zip(RELATIONS, found, strict=True) if holds}


def cube(x, y, z=0.5, side=0.2):
    return [x, y, z, side, side, side]


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        (cube(0, 0, 1.12), {"above"}),
        (cube(0, 0, 1.105), set()),  # a gap of 5 mm
        (cube(0, 0, -0.2), {"below"}),
        (cube(0.55, 0, 2), {"above"}),  # a quarter of its footprint is over the anchor
        (cube(0.57, 0, 2), set()),  # 15%, and two corners are short of the sector
        (cube(0, 0, 2, side=0.03), set()),  # IoU 0.0009
        (cube(-2, 0), {"front"}),
        (cube(2, 0), {"back"}),
        (cube(0, 2), {"left"}),
        (cube(0, -2), {"right"}),
        (cube(2, 2), set()),
        # From 1 m on, the sector's half width is 0.5 + tan 10° = 0.676 m, and it ends 5 m from the face.
        (cube(3, 0.57), {"back"}),
        (cube(3, 0.58), set()),
        (cube(5.39, 0), {"back"}),
        (cube(5.41, 0), set()),
        # At the near corners' depth of 0.4 m it is 0.5705 m.
        (cube(1, 0.46), {"back"}),
        (cube(1, 0.48), set()),
    ],
)
def test_direction_from_a_unit_cube(box, expected):
    assert names(relations_of([box, ANCHOR])[0, 1]) == expected


def test_a_thin_anchor_widens_its_sector_for_twice_its_length():
    thin = [0, 0, 0.5, 0.1, 1, 1]  # half width 0.5 + 0.2 tan 10° = 0.535 m
    assert names(relations_of([cube(3, 0.43), thin])[0, 1]) == {"back"}
    assert names(relations_of([cube(3, 0.44), thin])[0, 1]) == set()


@pytest.mark.parametrize(("strays", "expected"), [(1, {"back"}), (2, set())])
def test_more_than_nine_points_in_ten_must_lie_in_the_sector(strays, expected):
    xyz = np.zeros((2, 20, 3))
    xyz[0, :, 0], xyz[0, :strays, 1] = 2, 1
    found = find_relations(np.array([[2, 0.5, 0.5, 0.1, 1, 1], ANCHOR]), xyz, np.arange(2))
    assert names(found[0, 1]) == expected


@pytest.mark.parametrize(
    ("places", "closest", "farthest"),
    [
        ((1, 2, 3), [0], [2]),
        ((1, -1.1, 3), [], [2]),
        ((1, 3, -3.1), [0], []),
        ((1, -1.25), [0], [1]),
        ((1,), [], []),
    ],
)
def test_closest_and_farthest_need_rivals_and_a_margin(places, closest, farthest):
    found = relations_of([*(cube(x, 0) for x in places), ANCHOR], ["chair"] * len(places) + ["table"])
    assert np.argwhere(found[..., 6]).tolist() == [[i, len(places)] for i in closest]
    assert np.argwhere(found[..., 7]).tolist() == [[i, len(places)] for i in farthest]


def test_distance_is_the_gap_between_boxes():
    long = [3, 0, 0.5, 4.8, 0.2, 0.2]  # its centre is the farther, and its gap of 0.1 m the smaller
    assert "closest" in names(relations_of([long, cube(-1.5, 0), ANCHOR], ["a", "a", "b"])[0, 2])


@given(st.integers(0, 2**32))
def test_a_quarter_turn_and_a_new_order_only_rename_relations(seed):
    rng = np.random.default_rng(seed)
    boxes, labels = (
        np.hstack([rng.uniform(-2, 2, (12, 3)), rng.uniform(0.1, 1, (12, 3))]),
        rng.integers(4, size=12),
    )
    order = rng.permutation(12)
    turned = (boxes[:, [1, 0, 2, 4, 3, 5]] * [-1, 1, 1, 1, 1, 1])[order]
    before, after = relations_of(boxes, list(labels)), relations_of(turned, list(labels[order]))
    becomes = {"back": "left", "left": "front", "front": "right", "right": "back"}
    renamed = [RELATIONS.index(becomes.get(name, name)) for name in RELATIONS]
    assert np.array_equal(before[order][:, order], after[..., renamed])


def test_triples_are_a_random_choice_among_the_true_ones():
    found = relations_of([cube(1, 0), cube(2, 0), ANCHOR], ["a", "a", "b"])
    every = {tuple(row) for row in draw_triples(found, 200, np.random.default_rng(0))}
    assert {(0, 2, RELATIONS.index("back")), (0, 2, RELATIONS.index("closest"))} < every
    assert len(every) == found.sum()
    assert {tuple(*draw_triples(found, 1, np.random.default_rng(seed))) for seed in range(60)} == every
