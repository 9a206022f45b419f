import json
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from mcln_sparse.cli import main
from mcln_sparse.data.store import Store, StoreWriter
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.evaluation.metrics import overlap_metrics
from mcln_sparse.evaluation.overlap import OverlapAndSelectionProtocol, OverlapProtocol
from mcln_sparse.structures import Candidate, Prediction, Roles, Scene, Sentence, Vocabulary
from tests.evaluation.test_placement import as_test_scan

VOCABULARY = Vocabulary(
    names=(),
    class_of={},
    coarse_names=("chair", "couch"),
    coarse_of={},
    nyu40_of={"chair": "chair", "office chair": "chair", "couch": "sofa", "lamp": "lamp"},
)


def sentence(object_id, name, text="it", **fields):
    return Sentence(
        scene_id="room", object_ids=(object_id,), ann_id="0", text=text, object_name=name, **fields
    )


def official_subsets(sentences, labels, dataset, vocabulary):
    return find_dataset(dataset).subsets(sentences, labels, vocabulary, "official")


def paper_subsets(sentences, labels, dataset, vocabulary):
    return find_dataset(dataset).subsets(sentences, labels, vocabulary, "paper")


def boxes_on_a_line(*spans):
    """[n, 6] boxes of unit height and depth, from their ends along x."""
    return np.array([[(a + b) / 2, 0.5, 0.5, b - a, 1, 1] for a, b in spans], np.float32).reshape(-1, 6)


def scene_on_a_line(*spans):
    xyz = np.array([corner for a, b in spans for corner in ([a, 0, 0], [b, 1, 1])], np.float32)
    ids, labels = np.arange(len(xyz)) // 2, ("chair",) * len(spans)
    return Scene(scene_id="room", xyz=xyz, rgb=xyz, superpoints=ids, instances=ids, labels=labels)


def test_a_box_selects_the_object_that_it_overlaps_most_or_else_the_nearest():
    scene, mask = scene_on_a_line((0, 1), (2, 3), (9, 10)), np.zeros(6, bool)
    boxes = boxes_on_a_line((0, 1), (0.9, 2.2), (7, 8), (2, 3))
    answers = [
        Prediction(candidates=[Candidate(box=box, score=1, mask=mask)], roles=Roles()) for box in boxes
    ]
    model = SimpleNamespace(encode=id, predict=lambda *_: answers)
    protocol = OverlapAndSelectionProtocol("official", find_dataset("nr3d"), VOCABULARY)
    outcomes = protocol.score_scene(model, scene, [sentence(target, "chair") for target in (0, 1, 2, 0)])
    metrics = protocol.summarise(outcomes)
    assert [outcome.measures["selected"] for outcome in outcomes] == [0, 1, 2, 1]
    assert (metrics["box"]["acc25"], metrics["accuracy"], metrics["subsets"]["hard"]["accuracy"]) == (
        25,
        75,
        75,
    )
    header, overall = (line.split() for line in protocol.table(metrics).splitlines()[3:5])
    assert (header[-1], overall[-1]) == ("selection", "75.00")


def test_metrics_on_a_case_worked_on_paper():
    box, mask = np.array([0.25, 0.5, 0.6, 0.1]), np.array([0.3, 0.1, 0.2, 0.6])
    official, paper = (overlap_metrics(box, mask, inclusive) for inclusive in (True, False))
    assert official["box"] == {"acc25": 75, "acc50": 50}
    assert paper["box"] == {"acc25": 50, "acc50": 25}
    assert official["mask"] == pytest.approx({"acc25": 50, "acc50": 25, "miou": 0.3})
    assert official["inconsistency"] == 50


def test_the_benchmark_counts_described_objects_and_the_release_all():
    labels = ("chair", "office chair", "couch", "lamp")
    sentences = [sentence(0, "chair", "The chair on the Left."), sentence(2, "couch")]
    assert official_subsets(sentences, labels, "scanrefer", VOCABULARY) == [
        ("unique", "easy", "view-dependent"),
        ("unique", "easy", "view-independent"),
    ]
    # The release spells it "couch", so a sofa is "other", like the lamp.
    assert [names[0] for names in paper_subsets(sentences, labels, "scanrefer", VOCABULARY)] == [
        "multiple"
    ] * 2


def test_hard_means_more_than_one_distractor():
    sentences = [sentence(0, "chair", distractor_ids=(1,)), sentence(0, "chair", distractor_ids=(1, 2))]
    assert [names[1] for names in paper_subsets(sentences, ("chair",) * 3, "sr3d", VOCABULARY)] == [
        "easy",
        "hard",
    ]


def test_the_paper_protocol_keeps_the_releases_rows():
    rows = [sentence(0, "a", correct_guess=False), sentence(1, "b", mentions_target_class=False)]
    nr3d, sr3d = find_dataset("nr3d"), find_dataset("sr3d")
    assert [nr3d.keeps(row, "paper", training=False) for row in rows] == [False, True]
    assert [nr3d.keeps(row, "paper", training=True) for row in rows] == [True, True]
    for training in (False, True):
        assert [sr3d.keeps(row, "paper", training) for row in rows] == [True, False]


def test_overlaps_are_taken_against_all_vertices():
    xyz = np.array([[0, 0, 0], [2, 1, 1], [1, 1, 1], [5, 5, 5]], np.float32)
    scene = Scene(
        scene_id="room",
        xyz=xyz,
        rgb=xyz,
        superpoints=xyz,
        instances=np.array([0, 0, 0, -1]),
        labels=("chair",),
    )
    answer = Candidate(
        box=np.array([0.5, 0.5, 0.5, 1, 1, 1], np.float32), score=1, mask=np.array([1, 0, 1, 1], bool)
    )
    model = SimpleNamespace(encode=id, predict=lambda *_: [Prediction(candidates=[answer], roles=Roles())])
    (outcome,) = OverlapProtocol("official", find_dataset("scanrefer"), VOCABULARY).score_scene(
        model, scene, [sentence(0, "chair")]
    )
    assert outcome.measures == pytest.approx({"box_iou": 0.5, "mask_iou": 0.5})


def test_evaluate_writes_consistent_files_in_the_annotations_order(tiny_run, tmp_path, capsys):
    assert main(["evaluate", str(tiny_run), "--out", str(tmp_path)]) == 0
    rows = [json.loads(line) for line in (tmp_path / "predictions.jsonl").read_text().splitlines()]
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert [row["text"] for row in rows] == [
        s.text for s in Store(tiny_run / "data").sentences("rooms", "val")
    ]
    assert (
        metrics["count"]
        == len(rows)
        == sum(metrics["subsets"][name]["count"] for name in ("unique", "multiple"))
    )
    assert metrics["mask"]["miou"] == pytest.approx(np.mean([row["mask_iou"] for row in rows]))
    printed = capsys.readouterr().out
    assert "official protocol" in printed and str(tmp_path / "results.html") in printed


def test_unlabelled_scans_give_the_scanrefer_submission(tiny_run, tmp_path):
    rooms = Store(tiny_run / "data")
    scene = replace(as_test_scan(rooms.scene(rooms.scene_ids()[0]), 30), scene_id="room")
    with StoreWriter(tmp_path / "store") as writer:
        writer.add_scene(scene)
        writer.add_sentences("scanrefer", "test", [replace(sentence(41, "chair", "the chair"), ann_id="3")])
        writer.finish(rooms.vocabulary, {"test": ["room"]})
    options = ["--data", str(tmp_path / "store"), "--dataset", "scanrefer", "--split", "test"]
    assert main(["evaluate", str(tiny_run), *options, "--out", str(tmp_path / "out")]) == 0

    (record,) = json.loads(zipfile.ZipFile(tmp_path / "out/submission.zip").read("pred.json"))
    box = json.loads((tmp_path / "out/predictions.jsonl").read_text())["box"]
    assert (record["scene_id"], record["object_id"], record["ann_id"]) == ("room", "41", "3")
    assert (record["unique_multiple"], record["others"]) == (0, 0)
    np.testing.assert_allclose(np.mean(record["bbox"], 0), box[:3], atol=1e-5)
    np.testing.assert_allclose(np.ptp(record["bbox"], 0), box[3:], atol=1e-5)
