import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from mcln_sparse.cli import main
from mcln_sparse.data.store import Store, StoreWriter
from mcln_sparse.datasets.referit3d import read_nr3d
from mcln_sparse.datasets.scanrefer import ScanRefer
from mcln_sparse.datasets.vocabulary import scannet_vocabulary
from tests.evaluation.test_overlap import VOCABULARY, official_subsets, paper_subsets, sentence

SPELLINGS = pytest.mark.parametrize("spelling", ["refridgerator", "refrigerator"])


def with_fridges(spelling):
    fridges = {"refrigerator": spelling, "mini fridge": spelling, "trash can": "otherfurniture"}
    return replace(VOCABULARY, coarse_names=("refrigerator",), nyu40_of=VOCABULARY.nyu40_of | fridges)


def uniqueness(find_subsets, labels, vocabulary):
    rows = [sentence(index, label) for index, label in enumerate(labels)]
    return [names[0] for names in find_subsets(rows, labels, "scanrefer", vocabulary)]


@SPELLINGS
def test_fridges_are_a_class_of_the_benchmark_and_other_in_the_paper(spelling):
    vocabulary, kitchen = with_fridges(spelling), ("refrigerator", "trash can")
    assert uniqueness(official_subsets, kitchen, vocabulary) == ["unique"] * 2
    assert uniqueness(official_subsets, ("refrigerator", "mini fridge"), vocabulary) == ["multiple"] * 2
    assert uniqueness(paper_subsets, kitchen, vocabulary) == ["multiple"] * 2


@SPELLINGS
def test_both_copies_of_the_real_label_table_give_the_same_subsets(reference_data, tmp_path, spelling):
    table = (reference_data / "rooms/scannetv2-labels.combined.tsv").read_bytes()
    (tmp_path / "labels.tsv").write_bytes(table.replace(b"refridgerator", spelling.encode()))
    vocabulary, kitchen = scannet_vocabulary(tmp_path / "labels.tsv"), ("refrigerator", "trash can", "sink")
    assert uniqueness(official_subsets, kitchen, vocabulary) == ["unique"] * 3
    assert uniqueness(paper_subsets, kitchen, vocabulary) == ["multiple", "multiple", "unique"]


def test_a_dropped_repeat_is_no_distractor():
    assert (
        paper_subsets([sentence(0, "lamp")], ("lamp", "", "chair"), "scanrefer", VOCABULARY)[0][0] == "unique"
    )


@SPELLINGS
def test_a_submission_has_all_that_the_benchmarks_scorer_reads(tmp_path, spelling):
    names = ["chair", "office chair", "refrigerator", "trash can"]
    rows = [sentence(index, name) for index, name in enumerate(names)]
    rows += [rows[2], replace(rows[0], scene_id="hall")]
    ScanRefer().write_submission(
        tmp_path, "test", [(row, np.ones(6)) for row in rows], with_fridges(spelling)
    )
    records = json.loads(zipfile.ZipFile(tmp_path / "submission.zip").read("pred.json"))
    assert [record["unique_multiple"] for record in records] == [1, 1, 0, 0, 0, 0]
    assert [record["others"] for record in records] == [0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("The chair on the left.", "view-dependent"),
        ("the left-hand chair", "view-dependent"),
        ("Left of the door", "view-independent"),
    ],
)
def test_the_release_splits_off_punctuation_and_keeps_the_case(text, name):
    assert paper_subsets([sentence(0, "chair", text)], ("chair",), "nr3d", VOCABULARY)[0][2] == name


def test_the_papers_view_dependent_share_of_nr3d(reference_data):
    rows = [s for s in read_nr3d(reference_data / "public/referit3d/nr3d_test.csv") if s.correct_guess]
    subsets = paper_subsets(rows, ("chair",), "nr3d", VOCABULARY)
    assert (sum("view-dependent" in names for names in subsets), len(rows)) == (2189, 6910)


@pytest.fixture
def evaluate_own(tiny_run, tmp_path):
    """Call with the changes to each sentence about a built-in room, and perhaps one label for all objects."""

    def evaluate(changes, label=None):
        rooms = Store(tiny_run / "data")
        row = replace(rooms.sentences("rooms", "val")[0], object_name="", distractor_ids=None, subsets=())
        scene = rooms.scene(row.scene_id)
        with StoreWriter(tmp_path / "store") as writer:
            writer.add_scene(replace(scene, labels=tuple(label or name for name in scene.labels)))
            writer.add_sentences("own", "val", [replace(row, **each) for each in changes])
            writer.finish(rooms.vocabulary, {"val": [row.scene_id]})
        options = ["--data", str(tmp_path / "store"), "--dataset", "own", "--out", str(tmp_path / "out")]
        return main(["evaluate", str(tiny_run), *options])

    return evaluate


def test_each_subset_of_own_data_has_a_row(evaluate_own, capsys):
    subsets = [("human",), ("human",), ("hard",), ()]
    assert evaluate_own([{"subsets": names, "text": "the chair"} for names in subsets], "object") == 0
    table = capsys.readouterr().out.split("\n\n")[1].splitlines()[1:]
    counts = {line.split()[0]: int(line.split()[1]) for line in table}
    # Without labels nothing is unique or easy.
    assert counts == {"overall": 4, "hard": 1, "view-independent": 4, "human": 2}


def test_own_sentences_with_no_target_or_several_are_scored_by_f1(evaluate_own, tmp_path, capsys):
    assert evaluate_own([{}, {"object_ids": ()}, {"object_ids": (0, 1), "subsets": ("pairs",)}]) == 0
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    rows = [json.loads(line) for line in (tmp_path / "out/predictions.jsonl").read_text().splitlines()]
    assert [row["object_ids"] for row in rows] == [[rows[0]["object_id"]], [], [0, 1]]
    assert metrics["f1"]["at25"] == pytest.approx(100 * np.mean([row["f1"]["at25"] for row in rows]))
    assert metrics["subsets"]["no target"]["f1"]["at50"] == 100 * (not rows[1]["boxes"])
    assert metrics["subsets"]["pairs"]["count"] == 1 and "F1@0.25" in capsys.readouterr().out
    assert "2 true" in (tmp_path / "out/results.html").read_text()
