import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mcln_sparse.backbones.base import Seeds
from mcln_sparse.models.mcln.answers import object_scores
from mcln_sparse.models.mcln.batch import Objects, Scenes
from mcln_sparse.models.mcln.class_cue import RANK_MARGIN, pointing_loss, ranks
from mcln_sparse.models.mcln.config import AdditionsConfig
from mcln_sparse.models.mcln.refinement import refine
from mcln_sparse.models.mcln.segmentation import Segmenter, Segments, likeliest_superpoints
from mcln_sparse.models.mcln.segmentation_losses import class_loss, count_points, object_mask_loss
from mcln_sparse.models.mcln.superpoint_graph import describe_superpoints


def patches(seed, count, points=600):
    """Points [points, 6] in `count` flat patches of any size and direction, and each one's patch."""
    rng = np.random.default_rng(seed)
    ids = np.arange(points) % count
    local = rng.normal(size=(points, 3)) * ([0.3, 0.1, 0.01] * rng.uniform(0.5, 2, (count, 1)))[ids]
    xyz = Rotation.random(count, rng)[ids].apply(local) + rng.uniform(-2, 2, (count, 3))[ids]
    return np.hstack([xyz, rng.uniform(-0.3, 0.5, (points, 3))]).astype(np.float32), ids


def test_a_superpoints_shape_is_that_of_its_points():
    points, ids = patches(0, 5)
    shapes = describe_superpoints(Scenes.stack([points], [ids], None))
    own = points[ids == 3]
    normal = np.linalg.svd(own[:, :3] - own[:, :3].mean(0))[2][2]
    assert shapes.sizes[0, 3] == len(own)
    np.testing.assert_allclose(shapes.surfaces[0, 3, [0, 1, 2, 6, 7, 8]], own.mean(0), atol=1e-5)
    assert abs(shapes.surfaces[0, 3, 3:6].numpy() @ normal) == pytest.approx(1, abs=1e-4)
    assert shapes.half_extents[0, 3, 1].item() == pytest.approx(3**0.5 * own[:, 2].std(), rel=1e-3)


@given(st.integers(0, 1000), st.floats(0, 360), st.sampled_from([-1, 1]))
def test_descriptors_ignore_a_turn_a_mirror_and_a_level_shift(seed, degrees, mirror):
    points, ids = patches(seed, 6)
    moved = points.copy()
    moved[:, :3] = Rotation.from_euler("z", degrees, degrees=True).apply(points[:, :3]) * [mirror, 1, 1] + [
        3,
        -2,
        0,
    ]
    before, after = describe_superpoints(Scenes.stack([points, moved], [ids, ids], None)).descriptors
    torch.testing.assert_close(before, after, atol=5e-3, rtol=0)


@pytest.mark.parametrize("count", [1, 3, 20])
def test_a_scenes_segments_do_not_depend_on_its_batch(count):
    torch.manual_seed(0)
    segmenter = Segmenter(width=16, dense_width=0, classes=4, seeds=8, config=AdditionsConfig()).eval()

    def segment(*scenes):
        stacked = Scenes.stack(*zip(*scenes, strict=True), None)
        xyz, indices = stacked.points[:, :32, :3].contiguous(), torch.arange(32).expand(len(scenes), -1)
        return segmenter(stacked, Seeds(xyz, xyz.repeat(1, 1, 6)[..., :16], indices))

    (seeds, alone), (_, crowded) = segment(patches(0, count)), segment(patches(1, 30), patches(0, count))
    torch.testing.assert_close(crowded.classes[1, :count], alone.classes[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(crowded.masks[1, :, :count], alone.masks[0], atol=2e-2, rtol=0)
    assert (crowded.masks[1, :, count:] < -10).all()
    assert (seeds.indices % count == alone.seeds).all()  # each seed's point lies on its superpoint


def test_a_cup_becomes_a_seed_before_a_patch_of_wall_and_an_empty_superpoint_never():
    wall, cup = [0.99, 0.01], [0.1, 0.9]
    classes = torch.tensor([[wall, wall, cup, cup]]).log()
    assert likeliest_superpoints(classes, torch.tensor([[9.0, 16, 1, 0]]), 5).tolist() == [[2, 1, 0, 2, 1]]


def test_the_losses_on_two_objects():
    scenes = Scenes.stack([np.zeros((6, 6), np.float32)], [np.array([0, 0, 0, 1, 1, 2])], None)
    objects = Objects(torch.tensor([[0, 0, 0, 0, 1, -1]]), None, torch.tensor([[1, 0]]))
    counts = count_points(scenes, objects)
    assert counts.tolist() == [[[3, 0], [1, 1], [0, 0]]]
    classes, sizes = torch.tensor([[[0.2, 0.8], [0.5, 0.5], [0.9, 0.1]]]).log(), torch.tensor([[3.0, 2, 1]])
    segments = Segments(None, sizes, classes, torch.tensor([[0, 1, 2]]), torch.zeros(1, 3, 3), None)
    first, second = -(3 * math.log(0.8) + math.log(0.5)) / 4, -math.log(0.5)
    assert class_loss(segments, counts, objects).item() == pytest.approx((first + second) / 2)
    # Only seed 0 lies on an object. Its truth is (1, 0.5, 0), and it claims half of everything.
    dice, errors = 1 - 2 * 2 / (3 + 4 + 1), (3 + 2 + 1) * math.log(2)
    assert object_mask_loss(segments, counts).item() == pytest.approx(dice + errors / 23)


@given(st.integers(0, 1000))
def test_ranks_are_the_shares_clearly_above_and_below(seed):
    torch.manual_seed(seed)
    keys, shares = torch.randn(2, 9, 3), torch.randn(2, 9).softmax(1)
    leads = keys[:, None] - keys[:, :, None]
    expected = [
        (side * shares[:, None, :, None]).sum(2) for side in (leads > RANK_MARGIN, leads < -RANK_MARGIN)
    ]
    torch.testing.assert_close(ranks(keys, shares), torch.cat(expected, -1))


def test_any_seed_on_the_target_will_do_and_none_gives_no_loss():
    logits = torch.tensor([[0.1, 0.2, 0.7]] * 2).log()
    on_target = torch.tensor([[True, True, False], [False] * 3])
    assert pointing_loss(logits, on_target).item() == pytest.approx(-math.log(0.3))


def test_the_queries_of_one_object_add_up():
    same = torch.tensor([[[1.0, -1, -1], [-1, 1, 1], [-1, 1, 1]]]) * 20
    scores = object_scores(torch.tensor([[0.4, 0.35, 0.25]]).log(), same)
    assert scores.argmax() == 1 and scores[0, 0].item() == pytest.approx(0.4)


def test_the_box_follows_a_segmented_mask_however_far_off_it_was():
    box, extents = np.array([9.0, 9, 9, 1, 1, 1]), np.array([[0, 0, 1, 1, 1, 2], [1, 0, 1, 1, 1, 2], [0] * 6])
    config = AdditionsConfig(segmentation=1, box_from_mask=1)
    assert refine(box, np.ones(3, bool), extents, config)[0].tolist() == [0.5, 0, 1, 2, 1, 2]
    assert refine(box, np.zeros(3, bool), extents, config)[0].tolist() == box.tolist()
