import json
import shutil

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from mcln_sparse.cli import main
from mcln_sparse.datasets.prepare import prepare
from tests.captures import BOXES, COLOURS, camera, cast

pytestmark = pytest.mark.usefixtures("parsed")

NAMES = ("wall", "cabinet", "box", "toilet")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """NYU's layout. Boxes 1 and 2 are cabinets; box 3 is a toilet in the first frame, and a box after it."""
    folder = tmp_path_factory.mktemp("nyu")
    depth, ids = cast(camera((0, -1, 1.4)), (480, 640), (518.858, 519.470, 325.582, 253.736))
    with h5py.File(folder / "labeled.mat", "w", userblock_size=512) as file:
        file["images"] = [COLOURS[ids].T] * 2
        file["depths"] = [depth.T.astype(np.float32)] * 2
        file["labels"] = [np.array([1, 2, 2, last], np.uint16)[ids].T for last in (4, 3)]
        file["instances"] = [np.array([1, 1, 2, 1], np.uint8)[ids].T] * 2
        names = [
            file.create_dataset(f"#refs#/{name}", data=np.array([[ord(c)] for c in name], np.uint16)).ref
            for name in NAMES
        ]
        file.create_dataset("names", data=[names], dtype=h5py.ref_dtype)
    savemat(folder / "splits.mat", {"trainNdxs": [[2]], "testNdxs": [[1]]})
    return folder


def run(file, splits, out):
    return main(["import-nyu", str(file), "--splits", str(splits), "--out", str(out)])


def test_the_file_becomes_a_source_with_true_sentences(files, tmp_path, out):
    assert run(files / "labeled.mat", files / "splits.mat", tmp_path / "source") == 0
    store = prepare(tmp_path / "source", out)
    assert [store.scene_ids(split) for split in ("train", "val")] == [["NYU0002"], ["NYU0001"]]
    scene = store.scene("NYU0002")
    expected = {
        "box": 3,
        "leftmost cabinet": 1,
        "rightmost cabinet": 2,
        "cabinet closest to the box": 2,
        "cabinet farthest from the box": 1,
    }
    for row in store.sentences("own", "train"):
        box = expected.pop(row.text.lower().removeprefix("find ").removeprefix("the ").removesuffix("."))
        own = scene.instances == row.object_id
        assert row.subsets == ("class" if box == 3 else "relation",)
        assert np.array_equal(np.median(scene.rgb[own], axis=0).argmax(), COLOURS[box].argmax())
        assert scene.xyz[own, 2].max() == pytest.approx(BOXES[box][1, 2], abs=0.04)
        assert np.ptp(scene.xyz[own, 0]) == pytest.approx(np.ptp(BOXES[box][:, 0]), abs=0.05)
    assert not expected
    several, *absent = store.sentences("own_multi", "train")
    assert (several.text, len(several.object_ids)) == ("every cabinet", 2)
    assert all("toilet" in row.text and not row.object_ids for row in absent)


def test_wrong_files_are_named(files, tmp_path, capsys):
    labelled, splits, beyond = files / "labeled.mat", files / "splits.mat", tmp_path / "beyond.mat"
    savemat(beyond, {"trainNdxs": [[1]], "testNdxs": [[3]]})
    for *arguments, cause in [
        (splits, splits, tmp_path / "a", "splits.mat cannot be read"),
        (labelled, labelled, tmp_path / "a", "labeled.mat is damaged"),
        (tmp_path / "none.mat", splits, tmp_path / "a", "none.mat is missing"),
        (labelled, beyond, tmp_path / "a", "frames 1 to 2"),
        (labelled, splits, files, "is in use"),
    ]:
        assert run(*arguments) == 1
        assert cause in capsys.readouterr().err


def test_unknown_objects_are_not_described_and_names_are_respelt(files, tmp_path):
    with h5py.File(shutil.copy(files / "labeled.mat", tmp_path), "r+") as file:
        for index, name in ((1, "refridgerator"), (2, "unknown"), (3, "unknown")):
            letters = np.array([[ord(c)] for c in name], np.uint16)
            file["names"][0, index] = file.create_dataset(f"#refs#/{index}", data=letters).ref
    source = tmp_path / "source"
    assert run(tmp_path / "labeled.mat", files / "splits.mat", source) == 0
    labels = json.loads((source / "train/NYU0002.json").read_text())["labels"]
    assert set(labels.values()) == {"wall", "refrigerator", "object"}
    rows = [json.loads(line) for path in source.glob("*.jsonl") for line in path.read_text().splitlines()]
    assert rows and all("refrigerator" in row["text"] and "anchor_ids" not in row for row in rows)
