"""The quirks of the real ScanNet and its benchmarks, and files that do not belong together."""

import json
import logging
import shutil

import numpy as np
import pytest

from mcln_sparse.cli import main
from mcln_sparse.datasets.prepare import prepare
from mcln_sparse.datasets.referit3d import read_nr3d
from mcln_sparse.datasets.sentence_checks import usable_rows
from mcln_sparse.datasets.source import SentenceFile
from mcln_sparse.errors import UserError
from mcln_sparse.text.tokens import Tokenizer, _locate

pytestmark = pytest.mark.usefixtures("parsed")

ON_THE_CHAIR = {"box": np.array([[3, 20, 29.9, 10, 27, 30.1]]), "class": ["chair"]}


def training_rows(source, rows):
    """Each row is the sound one, with some fields changed."""
    sound = {
        "scene_id": "scene0000_00",
        "object_id": "0",
        "object_name": "chair",
        "description": "A red chair.",
        "token": ["a", "red", "chair", "."],
    }
    rows = [sound | {"ann_id": str(index)} | changes for index, changes in enumerate(rows)]
    source.write("ScanRefer/ScanRefer_filtered_train.json", rows)


@pytest.mark.parametrize("ids", [range(62), [*range(31)] * 2], ids=["new ids", "the same ids"])
def test_guesses_for_a_scan_that_lists_its_objects_twice(source, out, ids):
    source.write(
        source.file("scene0001_00", "_vh_clean_2.0.010000.segs.json"),
        {"segIndices": (np.arange(192) % 31).tolist()},
    )
    groups = [{"objectId": i, "label": "chair" if i % 31 else "table", "segments": [i % 31]} for i in ids]
    source.write(source.file("scene0001_00", ".aggregation.json"), {"segGroups": groups})
    source.write("cls_results.json", {"scene0001_00": [*range(62), *[-1] * 194]})
    scene = prepare(source.root, out).scene("scene0001_00")
    assert scene.labels == ("table", *["chair"] * 30)
    assert scene.predicted_classes.tolist() == list(range(31))


def test_the_guess_for_a_repeat_does_not_shift_the_later_ones(source, out):
    objects = [("rare thing", [10]), ("chair", [11]), ("chair", [11]), ("table", [12])]
    source.objects("scene0001_00", objects)
    source.write("cls_results.json", {"scene0001_00": [7, 8, 9, -1]})
    assert prepare(source.root, out).scene("scene0001_00").predicted_classes.tolist() == [-1, 7, -1, 9]


@pytest.mark.parametrize("named_by", ["scannetv2_test.txt", "meta_data/scannetv2_test.txt", None])
def test_test_scans_may_lie_among_the_others(source, out, named_by, caplog):
    source.add_scan("scene0707_00", "scans_test")
    shutil.move(source.root / "scans_test/scene0707_00", source.root / "scans")
    source.write(source.file("scene0707_00", ".txt"), "colorHeight = 968\n")
    if named_by:
        source.write(named_by, "scene0707_00\nscene0708_00\n")
    else:
        source.scanrefer("test", [("scene0707_00", 25, "the sofa")])
    store = prepare(source.root, out)
    assert store.scene_ids("test") == ["scene0707_00"]
    assert store.scene("scene0707_00").instances is None
    assert "scene0708_00" not in caplog.text


@pytest.mark.parametrize("name", ["organized", "train_by_scene"])
def test_another_kind_of_json_beside_the_splits_is_no_split(source, out, caplog, name):
    source.write(f"ScanRefer/ScanRefer_filtered_{name}.json", {"scene0000_00": {"0": {"0": {}}}})
    assert prepare(source.root, out).splits("scanrefer") == ("train", "val")
    assert f"layout): ScanRefer/ScanRefer_filtered_{name}.json" in caplog.text


def test_a_split_that_is_no_list_is_refused(source, out):
    source.write("ScanRefer/ScanRefer_filtered_val.json", {})
    with pytest.raises(UserError, match="JSON list"):
        prepare(source.root, out)


def test_butd_detrs_layout_gives_the_same_store(source, out, tmp_path, snapshot, caplog):
    source.nr3d([("scene0000_00", 0, "the chair")])
    detections = source.detections("scene0000_00", ON_THE_CHAIR).parent
    expected = snapshot(prepare(source.root, tmp_path / "expected").path)
    shutil.move(detections, source.root)
    (source.root / "ReferIt3D").rename(source.root / "refer_it_3d")
    (source.root / "ScanRefer").rename(source.root / "scanrefer")
    source.write("refer_it_3d/nr3d_old.csv", "")
    source.write("boxes/scene0001_00.npy", "")
    caplog.clear()
    with caplog.at_level(logging.INFO, "mcln_sparse"):
        assert snapshot(prepare(source.root, out).path) == expected
    found, unused = caplog.messages
    assert "refer_it_3d/nr3d.csv" in found and "group_free_pred_bboxes_train/*.npy (1)" in found
    assert unused.endswith(": refer_it_3d/nr3d_old.csv, boxes/*.npy (1)")


def test_edited_descriptions_with_the_old_tokens_are_refused(source, out):
    training_rows(source, [{"description": "A blue chair."}] * 3)
    with pytest.raises(UserError, match=r"its description has 'a blue chair \.' where its token list"):
        prepare(source.root, out)


def test_edited_utterances_with_the_old_tokens_are_refused(source, out):
    header = "scan_id,target_id,instance_type,utterance,tokens\n"
    source.write("ReferIt3D/nr3d.csv", header + "scene0000_00,0,chair,a seat,\"['a', 'chair']\"\n" * 20)
    with pytest.raises(UserError, match="utterance and tokens"):
        prepare(source.root, out)


def test_ids_that_mostly_name_other_objects_are_refused(source, out):
    training_rows(source, [{"object_id": "1"}] * 6 + [{}] * 4)
    with pytest.raises(UserError, match="object_name or instance_type of 6 of 10 sentences"):
        prepare(source.root, out)


def test_a_few_odd_names_are_kept_and_counted(source, out, caplog):
    training_rows(source, [{"object_name": "sofa"}] * 2 + [{"object_name": "office_chair"}] * 8)
    assert len(prepare(source.root, out).sentences("scanrefer", "train")) == 10
    assert "2 rows are kept" in caplog.text


def test_detections_far_from_their_scan_are_refused(source, out):
    source.detections("scene0000_00", ON_THE_CHAIR | {"box": ON_THE_CHAIR["box"] + [20, 0, 0] * 2})
    with pytest.raises(UserError, match=r"scene0000_00\.npy do not lie on scene0000_00"):
        prepare(source.root, out)


@pytest.mark.parametrize("has_lists", [True, False])
def test_validation_scans_in_the_training_file_are_refused(source, out, has_lists):
    for path in [] if has_lists else source.root.glob("scannetv2_*.txt"):
        path.unlink()
    training_rows(source, [{}] * 9 + [{"scene_id": "scene0002_00"}])
    with pytest.raises(UserError, match="validation or test split: scene0002_00"):
        prepare(source.root, out)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"description": "...", "token": ["..."]}, "is empty"),
        ({"description": "chair " * 300, "token": []}, "the limit is"),
        ({"object_id": "40"}, "no object 40"),
        ({"object_id": "n/a"}, "not an object's number"),
        ({"description": "A blue chair."}, "its token list"),
    ],
)
def test_a_few_faulty_rows_of_a_published_file_are_left_out(source, out, caplog, changes, cause):
    training_rows(source, [{}, changes, changes] + [{}] * 17)
    rows = prepare(source.root, out).sentences("scanrefer", "train")
    assert [row.ann_id for row in rows] == ["0", *map(str, range(3, 20))]
    assert "2 rows are left out" in caplog.text and cause in caplog.text

    training_rows(source, [changes] * 6 + [{}] * 14)
    with pytest.raises(UserError, match=cause):
        prepare(source.root, out)


def test_the_hidden_test_set_keeps_every_row(source, out):
    source.add_scan("scene0707_00", "scans_test")
    source.scanrefer("test", [("scene0707_00", 1, text) for text in ("the sofa", "?", "a bed")])
    rows = prepare(source.root, out).sentences("scanrefer", "test")
    assert [row.text for row in rows] == ["the sofa", "the object", "a bed"]


def test_a_table_that_ends_within_a_row_is_refused(source):
    path = source.nr3d([("scene0000_00", 0, "the chair")] * 20)
    path.write_text(path.read_text() + "scene0000_00,0")
    with pytest.raises(UserError, match="row 22: it has 2 cells"):
        read_nr3d(path)


def test_only_a_published_file_may_have_a_faulty_row(reference_data, tmp_path, caplog):
    path = tmp_path / "nr3d.csv"
    row = (
        "scene0565_00-chair-2-1-0,...,True,1,2,scene0565_00,chair,1,[],nr3d,False,True,True,True,True,False\n"
    )
    path.write_bytes((reference_data / "public/referit3d/nr3d_test.csv").read_bytes() + row.encode())
    fields = {"path": path, "dataset": "nr3d", "split": None, "sentences": read_nr3d(path)}
    assert len(usable_rows(SentenceFile(**fields, published=True), {}, Tokenizer()).sentences) == 7485
    assert "1 row is left out" in caplog.text and "sentence 7486" in caplog.text
    with pytest.raises(UserError, match="sentence 7486"):
        usable_rows(SentenceFile(**fields), {}, Tokenizer())


def test_the_tokenizer_may_be_in_a_folder(source, out, tmp_path, capsys):
    folder = tmp_path / "roberta-base"
    folder.mkdir()
    command = ["prepare", "--source", str(source.root), "--out", str(out), "--model.text.name", str(folder)]
    assert main(command) == 1
    assert "--model.text.name" in capsys.readouterr().err
    shutil.copy(_locate(Tokenizer.name), folder)
    assert main(command) == 0
    assert json.loads((out / "store.json").read_text())["sentences"]


def test_no_faulty_row_of_the_test_file_is_left_out(source, out):
    source.add_scan("scene0707_00", "scans_test")
    path = source.scanrefer("test", [("scene0707_00", 1, "the sofa")] * 7)
    rows = json.loads(path.read_text())
    rows[0]["token"], rows[1]["description"] = ["a", "bed"], None
    source.write(path, rows)
    kept = prepare(source.root, out).sentences("scanrefer", "test")
    assert [row.text for row in kept] == ["the sofa", "the object", *["the sofa"] * 5]
    del rows[2]["ann_id"]
    source.write(path, rows)
    with pytest.raises(UserError, match="row 3: ann_id is missing"):
        prepare(source.root, out)


def test_scanrefers_layout_gives_the_same_store(source, out, tmp_path, snapshot):
    source.add_scan("scene0707_00", "scans_test")
    expected, root = snapshot(prepare(source.root, tmp_path / "expected").path), source.root
    (root / "scannet/meta_data").mkdir(parents=True)
    for pattern, folder in {
        "scans*": "scannet",
        "scannetv2*": "scannet/meta_data",
        "ScanRefer/*": ".",
    }.items():
        for path in list(root.glob(pattern)):
            shutil.move(path, root / folder)
    assert snapshot(prepare(root, out).path) == expected
