from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse import ops
from mcln_sparse.data.batching import Group
from mcln_sparse.data.store import Store
from mcln_sparse.errors import UserError
from mcln_sparse.models.mcln import box_stream
from mcln_sparse.models.mcln.prompts import draw_prompt, prompted_scenes
from mcln_sparse.scans.points import object_boxes
from mcln_sparse.structures import Detections, Vocabulary
from tests.tiny import tiny_config

NAMES = ("office chair", "chair", "lamp", *(f"thing {letter}" for letter in "abcdefghijklmnop"))
VOCABULARY = Vocabulary(
    names=NAMES,
    class_of={name: i for i, name in enumerate(NAMES)},
    coarse_names=("bed", "chair"),
    coarse_of={"chair": 1, "office chair": 1},
    nyu40_of={},
)


@pytest.fixture(scope="module")
def store(tiny_run):
    return Store(tiny_run / "data")


def make_examples(store, box_stream="none", points=1024, **changes):
    model = tiny_config(box_stream=box_stream).model
    model = replace(
        model, examples=replace(model.examples, **changes), inputs=replace(model.inputs, points=points)
    )
    return model.training_examples(store, ["rooms"], {})


@given(st.integers(0, 10_000), st.lists(st.sampled_from([*NAMES, "unknown"]), max_size=30))
def test_a_prompt_targets_every_object_of_each_class_that_it_lists(seed, labels):
    prompt = draw_prompt(labels, VOCABULARY, np.random.default_rng(seed))
    listed = prompt.text.split(" . ")
    names = [("chair" if label.endswith("chair") else "") if prompt.fixed else label for label in labels]
    assert set(prompt.targets) == {i for i, name in enumerate(names) if name in listed}
    for i, (start, end) in prompt.targets.items():
        assert f" . {prompt.text} . "[start : end + 6] == f" . {names[i]} . "  # never inside a longer name


def test_two_of_scannets_training_scenes_get_no_prompts():
    assert set(range(1201)) - set(prompted_scenes(range(1201))) == {965, 977}
    assert len(prompted_scenes(range(1000))) == 1000


def test_detected_boxes_move_with_the_points(store):
    examples, scene = make_examples(store, "butd"), store.scene(store.scene_ids("train")[0])
    boxes = object_boxes(scene.xyz, scene.instances, len(scene.labels))
    scene = replace(scene, detections=Detections(boxes, np.zeros(len(boxes), np.int64)))
    for seed in range(16):
        loaded = examples.load_scene(scene, True, np.random.default_rng(seed))
        np.testing.assert_allclose(loaded.stream.boxes[0, : len(boxes), :3], loaded.boxes[:, :3], atol=0.15)


def test_repeated_draws_of_a_small_scan_keep_their_labels(store):
    examples = make_examples(store, points=50_000, resample=False, augment=False)
    scene = store.scene(store.scene_ids("train")[0])
    loaded = examples.load_scene(scene, False, np.random.default_rng(0))
    assert len(scene.xyz) < 50_000
    assert np.mean(loaded.instances == 0) == pytest.approx(np.mean(scene.instances == 0), rel=0.15)


def test_the_anchor_is_a_second_target_that_only_its_noun_names(store):
    examples = make_examples(store, anchor_target=True)
    index, sentence = next(
        (i, s)
        for i, s in enumerate(examples.sentences)
        if s.anchor_ids and s.roles.auxiliary_lemma in store.vocabulary.class_of
    )
    batch = examples.batch([Group((index,), seed=0)])
    assert batch.targets.object_ids.tolist() == [sentence.object_id, sentence.anchor_ids[0]]
    anchor = batch.targets.roles[1]
    assert anchor[0].sum() == pytest.approx(len(sentence.roles.auxiliary)) and not anchor[1:].any()
    assert (batch.targets.roles[0, 4][anchor[0] > 0] > 0).all()
    assert make_examples(store, anchor_target=False).batch([Group((index,), 0)]).counts["targets"] == 1


def test_a_target_box_and_mask_lie_on_the_targets_points(store):
    batch = make_examples(store, resample=False, augment=False, points=8192).batch([Group((0,), seed=0)])
    on_target = batch.objects.of_point[0] == batch.targets.object_ids[0]
    xyz = batch.scenes.points[0, on_target, :3]
    box = torch.cat([(xyz.amin(0) + xyz.amax(0)) / 2, xyz.amax(0) - xyz.amin(0)])
    assert ops.box_iou(box, batch.targets.boxes[0]) > 0.999
    for superpoint, truth in enumerate(batch.targets.masks[0]):
        assert truth == (on_target[batch.scenes.superpoints[0] == superpoint].float().mean() > 0.5)


@pytest.mark.parametrize(
    ("mode", "lacking", "named"),
    [("butd", "detections", "group_free_pred_bboxes"), ("butd_cls", "predicted_classes", "cls_results.json")],
)
def test_a_stream_whose_file_is_missing_refuses(store, mode, lacking, named):
    with pytest.raises(UserError, match=named):
        box_stream.check_stream(replace(store.scene(store.scene_ids()[0]), **{lacking: None}), mode)


def test_true_boxes_skip_unknown_classes_and_take_guesses_in_order(store):
    scene = replace(
        store.scene(store.scene_ids()[0]), classes=(4, -1, 7), predicted_classes=np.array([9, -1, 2])
    )
    boxes = np.arange(18).reshape(3, 6)
    assert box_stream.true_boxes(scene, boxes, "butd_gt").classes.tolist() == [4, 7]
    guessed = box_stream.true_boxes(scene, boxes, "butd_cls")
    assert guessed.classes.tolist() == [9, 2] and guessed.boxes[:, 0].tolist() == [0, 12]
