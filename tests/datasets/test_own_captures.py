import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mcln_sparse import read_scan
from mcln_sparse.data.store import Store
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.datasets.prepare import prepare
from mcln_sparse.errors import UserError
from mcln_sparse.scans.aligned_scan import align_scan
from mcln_sparse.scans.alignment import measure_scenes
from mcln_sparse.structures import Sentence
from tests.captures import LABELS, TOUR, camera, cast, millimetres, save, write_folder, write_frame

pytestmark = pytest.mark.usefixtures("parsed")

ROW = {"scene_id": "office", "text": "the box"}


def write_rows(path, *rows):
    path.write_text("".join(json.dumps(ROW | row) + "\n" for row in rows))


@pytest.fixture
def own(tmp_path):
    root = tmp_path / "own"
    write_frame(root / "train/office")
    write_folder(root / "val/hall", TOUR[:2], "ScanNet")
    (root / "val/hall.json").write_text(json.dumps({"labels": LABELS}))
    write_rows(
        root / "sentences.jsonl",
        {"object_id": 3, "subset": "relation", "anchor_ids": [2]},
        {"scene_id": "hall", "object_ids": [3], "object_id": None},
    )
    write_rows(root / "sentences_multi.jsonl", {"object_ids": []}, {"object_ids": [1, 2]})
    return root


def test_captures_and_their_sentences_become_a_store(own, out):
    store = prepare(own, out)
    (trained,), (held_out,) = (store.sentences("own", split) for split in ("train", "val"))
    assert (trained.object_ids, trained.subsets, trained.anchor_ids) == ((3,), ("relation",), (2,))
    assert (held_out.object_ids, held_out.subsets) == ((3,), ())
    assert [row.object_ids for row in store.sentences("own_multi", "train")] == [(), (1, 2)]
    assert store.photos("office")[0].picture == (own / "train/office.color.jpg").read_bytes()
    for name, path, frames in (("office", "train/office.depth.png", 1), ("hall", "val/hall", 2)):
        stored = store.scene(name)
        assert (stored.labels, stored.photos) == (("", "cabinet", "table", "box"), ())
        fresh = align_scan(read_scan(own / path), measure_scenes([stored]))
        for array in ("xyz", "rgb", "superpoints"):
            assert np.array_equal(getattr(stored, array), getattr(fresh.scene, array))
        assert len(store.photos(name)) == frames
        for kept, taken in zip(store.photos(name), fresh.photos, strict=True):
            np.testing.assert_equal(vars(kept), vars(taken))


def test_a_changed_pose_redoes_its_capture(own, out):
    before = prepare(own, out).scene("hall").xyz
    np.savetxt(own / "val/hall/pose/10.txt", camera(yaw=5))
    assert not np.array_equal(prepare(own, out).scene("hall").xyz, before)


def test_a_version_1_store_can_be_prepared_into(own, out):
    shutil.copytree(Path(__file__).parents[1] / "data/formats/store-v1", out)
    assert Store(out).photos("office") == ()
    store = prepare(own, out)
    assert (store.problems(), len(store.photos("office"))) == ([], 1)


@pytest.mark.parametrize(
    "row",
    [
        {},
        {"object_ids": "12"},
        {"object_ids": [1.5]},
        {"object_id": 1, "object_ids": [2]},
        {"object_id": 1, "subset": 3},
    ],
)
def test_an_unclear_sentence_is_named(own, out, row):
    write_rows(own / "sentences_multi.jsonl", {"object_ids": []}, row)
    with pytest.raises(UserError, match=r"sentences_multi\.jsonl has lines that cannot be read: 2\."):
        prepare(own, out)


def test_every_bad_capture_is_named_at_once(own, out):
    (own / "train/office.color.jpg").unlink()
    (own / "val/hall/pose/5.txt").unlink()
    with pytest.raises(UserError, match=r"office\.color\.jpg is missing.*\n.*5\.txt is missing"):
        prepare(own, out)


def test_an_object_without_depth_is_told_from_one_that_does_not_exist(own, out):
    depth, ids = cast(TOUR[0])
    save(own / "train/office.depth.png", millimetres(depth * (ids != 3)))
    write_rows(own / "sentences_multi.jsonl", {"object_id": 12})
    for _ in range(2):  # the second run finds the scene stored
        with pytest.raises(UserError, match=r"(?s)object 3 is in the instances .* depth .*has no object 12"):
            prepare(own, out)


def test_only_benchmarks_take_object_for_a_class():
    labels = ("object", "object", "chair")
    rows = [Sentence(scene_id="a", object_ids=(index,), ann_id="0", text="that one") for index in (0, 2)]
    own, nr3d = (find_dataset(name).subsets(rows, labels, None, "official") for name in ("own", "nr3d"))
    assert own == [("view-independent",), ("unique", "easy", "view-independent")]
    assert nr3d == [("multiple", "easy", "view-independent"), own[1]]
