import errno
import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse.data.store import Store, StoreWriter
from mcln_sparse.errors import UserError
from mcln_sparse.structures import Detections, Photo, Roles, Scene, Sentence, Vocabulary

KEPT_EXAMPLE = Path(__file__).parent / "formats" / "store-v1"
VOCABULARY = Vocabulary(
    names=("wall", "chair"),
    class_of={"wall": 0, "chair": 1},
    coarse_names=("chair",),
    coarse_of={"chair": 0},
    nyu40_of={"chair": "chair"},
)
BARE = Scene(
    scene_id="hall",
    xyz=np.arange(12, dtype=np.float32).reshape(4, 3) / 4,
    rgb=np.arange(12, dtype=np.uint8).reshape(4, 3) * 20,
    superpoints=np.array([0, 0, 1, 2], np.int32),
)
LABELLED = replace(
    BARE,
    scene_id="office",
    instances=np.array([1, 1, 0, -1], np.int32),
    labels=("wall", "chair"),
    classes=(0, 1),
    detections=Detections(np.array([[1, 2, 3, 0.5, 0.5, 1]], np.float32), np.array([1])),
    predicted_classes=np.array([-1, 1]),
)
SENTENCE = Sentence(
    scene_id="office",
    object_ids=(1,),
    ann_id="0",
    text="The café chair by the wall.",
    object_name="chair",
    roles=Roles([(9, 14)], [(4, 8)], [], [(15, 17)], [(22, 26)], [(22, 26)], "wall"),
    tokens=("the", "café", "chair"),
    distractor_ids=(),
    anchor_ids=(0,),
    correct_guess=False,
    subsets=("near a wall",),
)
PHOTOS = tuple(
    Photo(
        picture=np.arange(6 * width, dtype=np.uint8).reshape(2, width, 3),
        size=(width, 2),
        intrinsics=np.array([4, 5, width / 2, 0.5]),
        pose=np.eye(4)[[1, 2, 0, 3]],
        depth=1000 + np.arange(width, dtype=np.uint16).reshape(1, width),
        depth_intrinsics=np.array([4, 2.5, width / 2, 0]),
    )
    for width in (3, 4)
)
GROUPS = [replace(SENTENCE, object_ids=ids) for ids in ((), (0, 1))]


def write_example(path, sentences=(SENTENCE,), photos=()):
    with StoreWriter(path) as writer:
        writer.add_scene(replace(LABELLED, photos=photos))
        writer.add_scene(BARE)
        writer.add_sentences("own", "train", sentences)
        writer.finish(VOCABULARY, {"train": ["office"], "test": ["hall"]})
    return path


def plain(value):
    if isinstance(value, Scene | Detections):
        return {name: plain(part) for name, part in vars(value).items()}
    return (value.dtype, value.tolist()) if isinstance(value, np.ndarray) else value


@pytest.fixture
def path(tmp_path):
    return write_example(tmp_path / "store")


@pytest.mark.parametrize("kept", [False, True], ids=["written now", "kept from version 1"])
def test_a_store_gives_back_what_was_written(path, kept):
    store = pickle.loads(pickle.dumps(Store(KEPT_EXAMPLE if kept else path)))
    assert (store.datasets, store.splits("own"), store.vocabulary) == (("own",), ("train",), VOCABULARY)
    assert [store.scene_ids(split) for split in ("train", "test", "val")] == [["office"], ["hall"], []]
    assert plain(store.scene("office")) == plain(LABELLED)
    assert plain(store.scene("hall")) == plain(BARE)
    assert store.sentences("own", "train") == [SENTENCE]
    assert store.problems() == []


@pytest.mark.parametrize("kept", [False, True], ids=["written now", "kept from version 2"])
def test_a_store_gives_back_photos_and_any_number_of_targets(tmp_path, kept):
    store = Store(KEPT_EXAMPLE.with_name("store-v2") if kept else write_example(tmp_path, GROUPS, PHOTOS))
    assert plain(store.scene("office")) == plain(LABELLED)
    assert (store.sentences("own", "train"), store.photos("hall"), store.problems()) == (GROUPS, (), [])
    for found, written in zip(store.photos("office"), PHOTOS, strict=True):
        np.testing.assert_equal(vars(found) | {"picture": found.color()}, vars(written))


@given(st.lists(st.text(st.characters() | st.sampled_from('\n\r\u2028\x85"\\')), max_size=3))
def test_any_text_is_kept(tmp_path_factory, texts):
    sentences = [replace(SENTENCE, text=text) for text in texts]
    assert (
        Store(write_example(tmp_path_factory.mktemp("s"), sentences)).sentences("own", "train") == sentences
    )


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's /proc")
def test_scenes_hold_no_file_or_mapping(path):
    store = Store(path)
    open_files = len(list(Path("/proc/self/fd").iterdir()))
    scenes = [store.scene("office") for _ in range(50)]
    assert len(list(Path("/proc/self/fd").iterdir())) < open_files + len(scenes) / 2
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_what_is_absent_is_named_with_what_there_is(path):
    store = Store(path)
    with pytest.raises(UserError, match="no nr3d sentences; it has own"):
        store.sentences("nr3d", "train")
    with pytest.raises(UserError, match="no val split of own; it has train"):
        store.sentences("own", "val")
    with pytest.raises(UserError, match="no scan attic"):
        store.scene("attic")


def test_a_missing_store_says_how_to_get_one(tmp_path):
    for folder in (tmp_path / "absent", tmp_path):
        with pytest.raises(UserError, match=r"ScanNet.*mcln prepare.*--demo"):
            Store(folder)


def test_an_unfinished_store_does_not_open_but_keeps_its_scenes(tmp_path):
    with StoreWriter(tmp_path) as writer:
        writer.add_scene(BARE, "first")
    with pytest.raises(UserError, match="unfinished"):
        Store(tmp_path)
    with StoreWriter(tmp_path) as writer:
        assert writer.has_scene("hall", "first")
        assert not writer.has_scene("hall", "second")


@pytest.mark.parametrize(
    ("change", "cause"), [({"version": 99}, "format version 99"), ({"format": "x"}, "not a store")]
)
def test_a_newer_or_foreign_store_is_neither_read_nor_written(path, change, cause):
    index = path / "store.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | change))
    for use in (Store, write_example):
        with pytest.raises(UserError, match=cause):
            use(path)


def test_a_folder_in_use_is_left_alone(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    for target in (tmp_path, notes):
        with pytest.raises(UserError, match="other than a store"):
            write_example(target)
        with pytest.raises(UserError, match="not a store"):
            Store(target)
    assert list(tmp_path.iterdir()) == [notes]


def test_a_second_writer_is_refused_while_readers_go_on(path):
    with StoreWriter(path):
        with pytest.raises(UserError, match="Another process"):
            write_example(path)
        assert Store(path).problems() == []


def test_a_full_disk_leaves_the_store_whole(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(UserError, match="No space left"):
        write_example(path, [])
    assert Store(path).sentences("own", "train") == [SENTENCE]
    assert Store(path).problems() == []


def test_problems_name_each_damaged_file(tmp_path):
    path = shutil.copytree(KEPT_EXAMPLE, tmp_path / "store")
    (path / "scenes/hall.safetensors").unlink()
    office, sentences = path / "scenes/office.safetensors", next(path.glob("sentences/*"))
    office.write_bytes(office.read_bytes()[:-1])
    sentences.write_text("")
    problems = Store(path).problems()
    for problem, name in zip(problems, (office.name, "hall.safetensors", sentences.name), strict=True):
        assert name in problem
