import argparse
import codecs
import json
import shutil

import numpy as np
import pytest

from mcln_sparse.cli import prepare as command
from mcln_sparse.data.store import Store
from mcln_sparse.datasets.prepare import prepare
from mcln_sparse.datasets.scannet import ScanNetScan
from mcln_sparse.errors import UserError
from mcln_sparse.structures import Roles

pytestmark = pytest.mark.usefixtures("parsed")


@pytest.fixture
def scans_read(monkeypatch):
    names, read = [], ScanNetScan.read
    monkeypatch.setattr(ScanNetScan, "read", lambda scan: names.append(scan.folder.name) or read(scan))
    return names


def refusal(source, out):
    with pytest.raises(UserError) as error:
        prepare(source.root, out)
    return str(error.value)


def test_a_scan_is_aligned_labelled_and_segmented(source, out):
    store = prepare(source.root, out)
    scene = store.scene("scene0000_00")
    assert scene.xyz[64 + 8 * 2 + 3].tolist() == [10 - 2, 20 + 3, 30 + 1]
    assert scene.rgb[64 + 8 * 2 + 3].tolist() == [3, 2, 101]
    assert scene.instances.tolist() == [0] * 64 + [1] * 64 + [-1] * 64
    assert scene.superpoints.tolist() == [0] * 64 + [1] * 64 + [2] * 64
    assert (scene.labels, scene.detections, scene.predicted_classes) == (("chair", "table"), None, None)
    assert store.scene_ids("train") == ["scene0001_00", "scene0000_00"]


def test_only_training_sentences_get_roles(source, out):
    store = prepare(source.root, out)
    assert [row.roles.main for row in store.sentences("scanrefer", "train")] == [[(8, 13)], [(6, 11)]]
    assert store.sentences("scanrefer", "val")[0].roles is None


def test_referit3d_rows_follow_their_scan(source, out):
    source.nr3d([("scene0002_00", 0, "first"), ("scene0001_00", 0, "second"), ("scene0002_00", 1, "third")])
    store = prepare(source.root, out)
    assert [row.text for row in store.sentences("nr3d", "val")] == ["first", "third"]
    assert [row.text for row in store.sentences("nr3d", "train")] == ["second"]


def test_the_hidden_test_set_and_the_file_without_names(source, out):
    source.add_scan("scene0707_00", "scans_test")
    source.scanrefer("test", [("scene0707_00", 25, "the sofa")])
    source.scanrefer("val_wo_obj_name", [("scene0002_00", 1, "the object")])
    store = prepare(source.root, out)
    scene = store.scene(*store.scene_ids("test"))
    assert scene.instances is None
    assert scene.xyz[64 + 8 * 2 + 3].tolist() == [3, 2, 1]
    assert store.sentences("scanrefer", "test")[0].object_id == 25
    assert store.sentences("scanrefer_wo_name", "val")[0].text == "the object"


def test_without_split_lists_no_unknown_scan_is_trained_on(source, out):
    for path in source.root.glob("scannetv2_*.txt"):
        path.unlink()
    source.add_scan("scene0002_01")
    store = prepare(source.root, out)
    assert store.scene_ids("train") == ["scene0000_00"]
    assert store.scene_ids("val") == ["scene0002_00", "scene0002_01"]
    source.nr3d([("scene0001_00", 0, "the chair")])
    assert "scene0001_00, whose split is unknown" in refusal(source, out)


def test_listed_scans_that_no_sentence_needs_may_be_absent(source, out, caplog):
    shutil.rmtree(source.root / "scans/scene0001_00")
    assert prepare(source.root, out).scene_ids("train") == ["scene0000_00"]
    assert "scene0001_00" in caplog.text


def test_a_second_run_repeats_no_work(source, out, scans_read, parsed, snapshot):
    prepare(source.root, out)
    before = snapshot(out)
    prepare(source.root, out)
    assert (len(scans_read), len(parsed)) == (3, 2)
    assert snapshot(out) == before


@pytest.mark.parametrize("version", ["PARSER_VERSION", "NORMALISER_VERSION"])
def test_a_new_parser_labels_the_sentences_again(source, out, scans_read, monkeypatch, version):
    prepare(source.root, out)
    monkeypatch.setattr(f"mcln_sparse.datasets.prepare.{version}", 1000)
    monkeypatch.setattr(
        "mcln_sparse.datasets.prepare.parse_roles", lambda texts: [Roles([(0, 1)])] * len(texts)
    )
    store = prepare(source.root, out)
    assert [row.roles.main for row in store.sentences("scanrefer", "train")] == [[(0, 1)]] * 2
    assert (len(scans_read), len(list(out.glob("sentences/*")))) == (3, 2)


def test_changed_and_added_files_are_picked_up(source, out, scans_read, parsed, snapshot, tmp_path):
    source.add_scan("scene0002_01")
    prepare(source.root, out)
    del scans_read[:], parsed[:]
    source.objects("scene0000_00", [("chair", [10]), ("table", [11, 12])])
    source.detections("scene0001_00", {"box": np.array([[4, 20, 28, 6, 24, 34.0]]), "class": ["seat"]})
    source.write("cls_results.json", {"scene0002_00": [2, 2, -1]})
    source.nr3d([("scene0000_00", 0, "the red chair"), ("scene0000_00", 0, "a new one")])
    store = prepare(source.root, out)

    assert sorted(scans_read) == ["scene0000_00", "scene0001_00", "scene0002_00"]
    assert parsed == ["a new one"]
    assert store.scene("scene0000_00").instances[-1] == 1
    detections = store.scene("scene0001_00").detections
    assert (detections.boxes.tolist(), detections.classes.tolist()) == ([[5, 22, 31, 2, 4, 6]], [1])
    assert store.scene("scene0002_00").predicted_classes.tolist() == [2, 2]
    assert snapshot(out) == snapshot(prepare(source.root, tmp_path / "fresh", workers=1).path)


def test_a_damaged_store_is_mended(source, out, snapshot):
    prepare(source.root, out)
    sound = snapshot(out)
    for path in [next(out.glob("scenes/*")), *out.glob("sentences/*")]:
        path.write_bytes(path.read_bytes()[:-9])
    assert len(Store(out).problems()) == 3
    prepare(source.root, out)
    assert snapshot(out) == sound


def test_every_problem_is_named_in_one_message(source, out):
    mesh = source.file("scene0001_00", "_vh_clean_2.ply")
    mesh.write_bytes(mesh.read_bytes()[:-100])
    source.file("scene0001_00", ".txt").unlink()
    source.write(source.file("scene0002_00", ".aggregation.json"), '{"segGroups": [')
    source.detections("scene0002_00", {"box": np.zeros((1, 6)), "class": ["unicorn"]})
    source.write("cls_results.json", "[]")
    source.write("ReferIt3D/sr3d.csv", "")
    source.scanrefer("val", [])
    rows = [("scene0009_00", 0, "a"), ("scene0000_00", 2, "b"), ("scene0000_00", 0, " ")]
    source.scanrefer("train", [*rows, ("scene0000_00", 0, "chair " * 300)])
    message = refusal(source, out)
    for part in (
        "scene0001_00_vh_clean_2.ply is damaged: it is cut short",
        "scene0001_00.txt is missing",
        "scene0002_00.aggregation.json is damaged",
        "scene0002_00.npy is damaged: 'unicorn'",
        "cls_results.json is damaged",
        "sr3d.csv",
        "val.json holds no sentence",
        "scene0009_00, which is not in the source",
        "sentence 2 (scene0000_00, 'b'): the scan has no object 2",
        "sentence 3 (scene0000_00, ' '): the sentence is empty",
        "train.json, sentence 4",
    ):
        assert part in message
    with pytest.raises(UserError, match="unfinished"):
        Store(out)


def test_sound_scans_are_kept_when_others_are_not(source, out, scans_read):
    table = source.file("scene0001_00", ".txt")
    moved = table.rename(table.with_suffix(".away"))
    refusal(source, out)
    moved.rename(table)
    prepare(source.root, out)
    assert scans_read[3:] == ["scene0001_00"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("_vh_clean_2.ply", "", "cut short"),
        ("_vh_clean_2.ply", "<html>Forbidden</html>", "not a PLY"),
        (".txt", "sceneType = Office", "no axisAlignment"),
        (".txt", "axisAlignment = 1 0 0", "not 16"),
        ("_vh_clean_2.0.010000.segs.json", {"segIndices": [10, 11]}, "2 vertices and the mesh has 192"),
        ("_vh_clean_2.0.010000.segs.json", {"segIndices": [10] * 192}, "segment 11"),
        ("_vh_clean_2.0.010000.segs.json", {}, "no 'segIndices'"),
        (".aggregation.json", [], "aggregation.json is damaged"),
    ],
)
def test_a_damaged_file_is_named_with_its_cause(source, out, name, content, cause):
    path = source.write(source.file("scene0001_00", name), content)
    message = refusal(source, out)
    assert path.name in message
    assert cause in message


def test_a_failed_run_leaves_a_finished_store_as_it_was(source, out, snapshot):
    prepare(source.root, out)
    before = snapshot(out)
    source.objects("scene0000_00", [("chair", [10])])
    assert "no object 1" in refusal(source, out)
    assert before.items() <= snapshot(out).items()
    assert Store(out).scene("scene0000_00").labels == ("chair", "table")


@pytest.mark.parametrize(
    ("removed", "named"),
    [("scans/scene0001_00", "scene0001_00"), ("ScanRefer", "val sentences of scanrefer")],
)
def test_a_store_never_shrinks(source, out, snapshot, removed, named):
    prepare(source.root, out)
    before = snapshot(out)
    shutil.rmtree(source.root / removed)
    assert named in refusal(source, out)
    assert snapshot(out) == before


def test_a_wrong_source_makes_no_store(tmp_path, out):
    for folder, cause in ((tmp_path / "absent", "not a folder"), (tmp_path, "holds neither")):
        with pytest.raises(UserError, match=cause):
            prepare(folder, out)
    assert not out.exists()


def test_files_saved_by_windows_give_the_same_store(source, out, tmp_path):
    clean = prepare(source.root, tmp_path / "clean")
    for path in source.root.rglob("*"):
        if path.suffix in (".txt", ".tsv", ".json"):
            path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    store = prepare(source.root, out)
    assert (store.vocabulary, store.scene_ids("train")) == (clean.vocabulary, clean.scene_ids("train"))
    assert store.sentences("scanrefer", "train") == clean.sentences("scanrefer", "train")
    assert np.array_equal(store.scene("scene0000_00").xyz, clean.scene("scene0000_00").xyz)


def test_the_command_prints_what_the_store_holds(source, out, capsys):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args(["--source", str(source.root), "--out", str(out), "--workers", "2"]))
    lines = capsys.readouterr().out.splitlines()
    assert lines == [f"Store {out}", "  scans: 2 train, 1 val", "  scanrefer sentences: 2 train, 1 val"]


def test_the_reference_rooms_give_the_authors_input(reference_data, parity_data, out):
    store = prepare(reference_data / "rooms", out)
    scene, theirs = store.scene("scene9004_00"), np.load(parity_data / "scene.npz")
    sample = np.random.RandomState(1184).choice(len(scene.xyz), 50_000, replace=False)
    # A BLAS without fused multiply-add rounds one of these 150,000 numbers the other way.
    np.testing.assert_array_max_ulp(scene.xyz[sample], theirs["points"][:, :3], 1)
    assert np.count_nonzero(scene.xyz[sample] != theirs["points"][:, :3]) <= 1
    colours = (scene.rgb[sample] - [109.8, 97.2, 83.8]) / 256
    np.testing.assert_allclose(colours, theirs["points"][:, 3:], atol=1e-6)
    np.testing.assert_allclose(scene.detections.boxes, theirs["detected_boxes"], atol=1e-6)
    assert np.array_equal(scene.detections.classes, theirs["detected_classes"])
    prompt = np.load(parity_data / "detection_prompt.npz")
    classes = store.vocabulary
    assert str(prompt["text"]).startswith(" . ".join(classes.coarse_names))
    targets = [index for index, label in enumerate(scene.labels) if label in classes.coarse_of]
    for number, object_id in enumerate(targets):
        assert np.array_equal(scene.instances[sample] == object_id, prompt["target_of_point"] == number)
    assert len(targets) == 13
    assert [classes.names[index] for index in (0, 1, 325)] == ["wall", "chair", "object"]
    rows = json.loads((reference_data / "rooms/ScanRefer/ScanRefer_filtered_val.json").read_text())
    assert [row.text for row in store.sentences("scanrefer", "val")] == [row["description"] for row in rows]
