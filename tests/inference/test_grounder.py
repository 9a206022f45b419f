import json
import subprocess
import sys

import numpy as np
import pytest

from mcln_sparse import Grounder
from mcln_sparse.cli import main
from mcln_sparse.data.store import Store
from mcln_sparse.errors import UserError
from mcln_sparse.scans.points import box_around, box_corners
from mcln_sparse.scans.scan_files import read_scan
from mcln_sparse.structures import Candidate, Prediction, Roles
from mcln_sparse.training.config import load_config
from mcln_sparse.training.loop import JobOptions
from mcln_sparse.training.train import train
from tests.inference.scans import POSES, Pose
from tests.tiny import tiny_config

MAGENTA = (255, 0, 255)


class MagentaFinder:
    """Answers every sentence with the magenta points, then with all others."""

    answers = "region"
    class_names = ("chair", "trash can")

    def encode(self, scene):
        return scene

    def predict(self, scene, texts, top_k):
        mask = (scene.rgb == MAGENTA).all(axis=1)
        chosen = None if scene.instances is None else scene.instances[mask][0]
        candidates = [
            Candidate(box=box_around(scene.xyz[points]), score=score, mask=points, object_id=chosen)
            for points, score in [(mask, 0.9), (~mask, 0.1)]
        ]
        return [Prediction(candidates=candidates[:top_k], roles=Roles()) for _ in texts]


@pytest.fixture
def finder(statistics):
    return Grounder(MagentaFinder(), statistics)


@pytest.fixture
def target(scene):
    return scene.instances == 0


def painted(mesh, target, pose):
    return np.hstack([pose(mesh.xyz), np.where(target[:, None], MAGENTA, mesh.rgb)])


@pytest.mark.parametrize(("name", "sides"), [("survey", [0, 1, 2]), ("all-at-once", [0, 2, 1])])
def test_answers_come_back_in_the_files_frame_and_unit(name, sides, finder, mesh, target):
    pose, box = POSES[name], box_around(mesh.xyz[target])
    found = finder.ground(finder.encode(painted(mesh, target, pose)), "it", top_k=2)
    close = {"rtol": 0, "atol": 0.01 * pose.scale}
    np.testing.assert_allclose(found.center, pose(box[:3]), **close)
    np.testing.assert_allclose(found.size, box[3:][sides] * pose.scale, **close)
    np.testing.assert_allclose(
        np.sort(found.corners, axis=0), np.sort(pose(box_corners(box)), axis=0), **close
    )
    np.testing.assert_array_equal(found.mask, target)
    assert found.point_count == target.sum()
    assert [(other.score, other.point_count) for other in found.alternatives] == [(0.1, (~target).sum())]


def test_the_mask_of_a_thinned_scan_covers_its_own_points(finder, mesh, target):
    found = finder.ground(finder.encode(np.tile(painted(mesh, target, Pose()), (4, 1))), "it")
    assert found.point_count == found.mask.sum()
    assert np.mean(found.mask == np.tile(target, 4), where=found.mask | np.tile(target, 4)) > 0.9


def test_boxes_are_read_in_the_files_frame(finder, mesh, target, tmp_path):
    pose, box = Pose((0, 0, -90), 1000, 5000), box_around(mesh.xyz[target])
    rows = [
        {"center": pose(box[:3]).tolist(), "size": (1000 * box[[3, 5, 4]]).tolist(), "class": "Trash_can"},
        {"corners": pose(box_corners(box)).tolist(), "class": "chair"},
    ]
    (tmp_path / "boxes.json").write_text(json.dumps(rows), encoding="utf-8-sig")
    detections = finder.encode(painted(mesh, target, pose), boxes=tmp_path / "boxes.json").features.detections
    np.testing.assert_allclose(detections.boxes, [box, box], atol=0.03)
    assert detections.classes.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"class": "piano"}, "'piano'"),
        ({"size": [1, 1]}, "Give a JSON list"),
        ({"size": [1, 1, float("nan")]}, "not finite"),
        ({"center": [900, 900, 400]}, "own frame and unit"),
    ],
)
def test_bad_boxes_are_refused(changes, message, finder, mesh):
    with pytest.raises(UserError, match=message):
        finder.encode(mesh.xyz, boxes=[{"center": [0, 0, 0], "size": [1, 1, 1], "class": "chair"} | changes])


def test_a_model_that_chooses_objects_answers_with_the_users_ids(finder, mesh, scene, target, tmp_path):
    finder.model.answers = "object"
    points = painted(mesh, target, Pose())
    np.savetxt(tmp_path / "ids.txt", 7000 - 10 * scene.instances, "%d")
    encoded = finder.encode(points, instances=tmp_path / "ids.txt")
    assert np.unique(encoded.features.instances).tolist() == list(range(len(encoded.features.labels)))
    assert finder.ground(encoded, "it").to_json()["object_id"] == 7000
    with pytest.raises(UserError, match="--instances"):
        finder.encode(points)
    with pytest.raises(UserError, match="has 10 ids"):
        finder.encode(points, instances=np.arange(10))


def test_importing_the_package_does_not_import_torch():
    code = "import sys, mcln_sparse, mcln_sparse.cli.ground; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_ground_agrees_with_evaluate_and_needs_no_spacy(tiny_run, saved, tmp_path, capsys, monkeypatch):
    assert main(["evaluate", str(tiny_run), "--precision", "fp32", "--out", str(tmp_path)]) == 0
    rows = map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines())
    first_room = Store(tiny_run / "data").scene_ids("val")[0]
    rows = [row for row in rows if row["scene_id"] == first_room][:3]
    (tmp_path / "more.txt").write_text(f"{rows[1]['text']}\r\n\r\n{rows[2]['text']}", encoding="utf-8-sig")
    capsys.readouterr()

    for module in [name for name in sys.modules if name.startswith(("spacy", "en_core_web_sm"))]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, "spacy", None)
    arguments = ["ground", tiny_run, saved("mesh.ply"), "--json", rows[0]["text"], "--precision", "fp32"]
    arguments += [
        "--sentences",
        tmp_path / "more.txt",
        "--html",
        tmp_path / "a.html",
        "--ply",
        tmp_path / "a.ply",
    ]
    assert main(list(map(str, arguments))) == 0
    for found, row in zip(json.loads(capsys.readouterr().out), rows, strict=True):
        assert list(found) == ["text", "score", "center", "size", "corners", "point_count"]
        assert found["text"] == row["text"]
        expected = [*row["box"][:3], *np.maximum(row["box"][3:], 0), row["score"]]
        assert [*found["center"], *found["size"], found["score"]] == pytest.approx(expected, abs=1e-3)
    assert "Model: run" in (tmp_path / "a.html").read_text()
    np.testing.assert_array_equal(read_scan(tmp_path / "a.ply").xyz, read_scan(saved("mesh.ply")).xyz)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no sentence"),
        (["--sentences", "absent.txt"], "absent.txt is missing"),
        (["the chair", "--ply", "{scan}"], "Name a new file"),
        (["the chair", "--up", "w"], "--up is one of"),
        (["the chair", " "], "Cannot use ' '"),
        (["chair " * 300], "Cannot use 'chair chair"),
    ],
)
def test_mistakes_get_one_message(arguments, message, tiny_run, saved, capsys):
    scan = saved("mesh.ply")
    before = scan.read_bytes()
    assert main(["ground", str(tiny_run), str(scan), *(each.format(scan=scan) for each in arguments)]) == 1
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out
    assert scan.read_bytes() == before


def barely_trained(config, tiny_run, out):
    options = {"options": JobOptions(steps=1), "device": "cpu", "precision": "fp32"}
    return Grounder.load(train(config, out, tiny_run / "data", **options).path, "cpu", "fp32")


@pytest.mark.slow
def test_a_two_stage_run_takes_boxes_and_asks_for_them(tiny_run, saved, scene, tmp_path):
    grounder = barely_trained(tiny_config(box_stream="butd"), tiny_run, tmp_path / "run")
    with pytest.raises(UserError, match="--boxes"):
        grounder.encode(saved("mesh.ply"))
    boxes = [
        {"center": box[:3], "size": box[3:], "class": grounder.model.class_names[index]}
        for box, index in zip(scene.detections.boxes, scene.detections.classes, strict=True)
    ]
    found = grounder.ground(grounder.encode(saved("mesh.ply"), boxes=boxes), "the chair")
    expected = grounder.model.predict(grounder.model.encode(scene), ["the chair"])[0].candidates[0]
    np.testing.assert_allclose(found.center, expected.box[:3], atol=1e-4)


@pytest.mark.slow
def test_a_reftransformer_run_chooses_among_the_given_instances(tiny_run, saved, scene, tmp_path):
    grounder = barely_trained(load_config("reftransformer_nr3d").for_demo(), tiny_run, tmp_path / "run")
    ids = 100 + 2 * scene.instances
    found = grounder.ground(grounder.encode(saved("mesh.ply"), instances=ids), "the chair", top_k=2)
    expected = grounder.model.predict(grounder.model.encode(scene), ["the chair"])[0].candidates[0]
    assert found.object_id == 100 + 2 * expected.object_id != found.alternatives[0].object_id
    np.testing.assert_array_equal(found.mask, ids == found.object_id)
