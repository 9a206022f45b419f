import codecs
import json

import numpy as np
import pytest

from mcln_sparse.data.rooms import generate_room
from mcln_sparse.data.rooms.room import Room
from mcln_sparse.datasets.prepare import prepare
from mcln_sparse.errors import UserError
from mcln_sparse.scans.points import object_boxes
from tests.inference.scans import Mesh, textured_mesh

pytestmark = pytest.mark.usefixtures("parsed")


@pytest.fixture(scope="module")
def room():
    return generate_room("train", 0)[0]


@pytest.fixture
def own(tmp_path, room):
    """One scan for training, whose objects are numbered from 1."""
    root = tmp_path / "own"
    (root / "train").mkdir(parents=True)
    np.save(root / "train/den.npy", np.c_[room.xyz, room.rgb])
    np.save(root / "train/den.instances.npy", room.instances + 1)
    write_sentences(root, [("den", 1, "the first thing")])
    return root


def write_sentences(root, rows):
    lines = [json.dumps(dict(zip(("scene_id", "object_id", "text"), row, strict=True))) for row in rows]
    (root / "sentences.jsonl").write_bytes(codecs.BOM_UTF8 + "\r\n\r\n".join(lines).encode())


def refusal(root, out):
    with pytest.raises(UserError) as error:
        prepare(root, out)
    return str(error.value)


def test_scans_in_any_frame_become_a_store(own, out, room):
    (own / "val").mkdir()
    y_up_millimetres = room.xyz[:, [1, 2, 0]].astype(np.float64) * 1000 + [5e8, 1e5, 4e9]
    np.save(own / "val/den v1.2.npy", np.r_[np.full((1, 6), np.nan), np.c_[y_up_millimetres, room.rgb]])
    np.savetxt(own / "val/den v1.2.instances.txt", np.r_[np.nan, room.instances], "%.6f")
    settings = {"up": "y", "unit": "mm", "labels": {"0": "Office_Chair", "1": "wall"}}
    (own / "val/den v1.2.json").write_text(json.dumps(settings))
    write_sentences(own, [("den v1.2", "0", "the office chair"), ("den", 1, "the first thing")])
    store = prepare(own, out)

    (trained,), (held_out,) = (store.sentences("own", split) for split in ("train", "val"))
    assert (trained.scene_id, trained.object_id, trained.ann_id, trained.roles.main) == (
        "den",
        1,
        "3",
        [(10, 15)],
    )
    assert (held_out.scene_id, held_out.object_id, held_out.roles) == ("den v1.2", 0, None)
    in_place, moved = store.scene("den"), store.scene("den v1.2")
    assert np.array_equal(in_place.xyz, room.xyz)
    assert in_place.labels[:2] == ("", "object")
    assert moved.labels[:3] == ("office chair", "wall", "object")
    found, true = (object_boxes(scene.xyz, scene.instances, len(room.labels)) for scene in (moved, room))
    np.testing.assert_allclose(found[:, [2, 5]], true[:, [2, 5]], atol=0.05)
    np.testing.assert_allclose(np.sort(found[:, 3:5]), np.sort(true[:, 3:5]), atol=0.1)
    assert store.vocabulary.names == ("object", "office chair", "wall")
    assert store.vocabulary.coarse_names == ("object", "office chair")


def test_a_file_name_from_macos_matches_the_typed_one(own, out):
    for path in list(own.glob("train/*")):
        path.rename(path.with_name(path.name.replace("den", "cafe\u0301")))
    write_sentences(own, [("caf\u00e9", 1, "the first thing")])
    assert prepare(own, out).scene_ids("train") == ["caf\u00e9"]


def test_new_labels_are_picked_up(own, out):
    prepare(own, out)
    (own / "train/den.json").write_text('{"labels": {"1": "lamp"}}')
    assert prepare(own, out).scene("den").labels[1] == "lamp"


def test_a_texture_that_is_added_later_is_picked_up(own, out, room, tmp_path):
    (own / "train/den.npy").unlink()
    textured_mesh(own / "train/den.obj", Mesh(room.xyz, room.rgb, Room("train", 0).scan.faces))
    (picture,) = own.glob("train/*.png")
    forgotten = picture.rename(tmp_path / picture.name)
    assert not np.ptp(prepare(own, out).scene("den").rgb, axis=0).any()
    forgotten.rename(picture)
    np.testing.assert_array_equal(prepare(own, out).scene("den").rgb, room.rgb)


def test_every_problem_is_named_in_one_message(own, out):
    (own / "train/cut.ply").write_text("ply\nformat ascii 1.0\n")
    (own / "train/cut.json").write_text('{"units": "mm"}')
    write_sentences(own, [("den", 0, "absent object"), ("attic", 1, "absent scan"), ("den", 1, "")])
    message = refusal(own, out)
    for part in (
        "cut.ply is damaged",
        "cut.instances.txt is missing",
        "'units'",
        "no object 0",
        "attic",
        "empty",
    ):
        assert part in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda ids: ids[1:], "ids and the scan has"),
        (lambda ids: ids / 2, "whole numbers"),
        (lambda ids: np.c_[ids, ids], "one column"),
        (lambda ids: ids * 1000, "Number the objects from 0 to 999"),
    ],
)
def test_wrong_instance_ids_are_refused(own, out, room, change, cause):
    np.save(own / "train/den.instances.npy", change(room.instances))
    assert cause in refusal(own, out)


def test_unreadable_lines_are_numbered(own, out):
    with (own / "sentences.jsonl").open("a") as file:
        file.write('\n{"scene_id": "den", "object_id": 1.5, "text": "a"}\n[]\n{"scene_id": "den"')
    assert "cannot be read: 2, 3, 4." in refusal(own, out)


def test_one_name_in_two_splits_is_refused(own, out):
    (own / "val").mkdir()
    (own / "val/den.xyz").write_text("0 0 0")
    assert "both called den" in refusal(own, out)


def test_a_wrong_unit_says_where_to_set_it(own, out):
    (own / "train/den.json").write_text('{"unit": "mm"}')
    assert "den.json" in refusal(own, out)
