import csv
import io
import json

import pytest

from mcln_sparse.datasets.referit3d import read_nr3d, read_sr3d
from mcln_sparse.datasets.scanrefer import read_scanrefer
from mcln_sparse.errors import UserError
from mcln_sparse.structures import Sentence

NR3D = """\
stimulus_id,utterance,correct_guess,scan_id,instance_type,target_id,tokens,mentions_target_class
room-1-desk_chair-3-7-8-12,"The café, it's",False,room-1,desk chair,7,"['the', 'café', ""it's""]",True
room-1-lamp-2-4,The lamp,True,room-1,lamp,4,"['the', 'lamp']",False
"""
SR3D = """\
scan_id,target_id,distractor_ids,utterance,instance_type,anchor_ids
room,3,[],the box between the bed and the door,box,"[0, 9]"
"""
ROW = {"scene_id": "room", "object_id": "2", "object_name": "trash_can", "ann_id": "3"}


@pytest.fixture
def saved(tmp_path):
    def save(content, encoding="utf-8"):
        path = tmp_path / "annotations"
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode(encoding))
        return path

    return save


def separated_by(delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(csv.reader(io.StringIO(NR3D)))
    return text.getvalue()


def test_nr3d(saved):
    chair, lamp = read_nr3d(saved(NR3D))
    assert chair == Sentence(
        scene_id="room-1",
        object_ids=(7,),
        ann_id="0",
        text="The café, it's",
        object_name="desk chair",
        tokens=("the", "café", "it's"),
        distractor_ids=(8, 12),
        correct_guess=False,
    )
    assert (lamp.ann_id, lamp.distractor_ids, lamp.mentions_target_class) == ("1", None, False)


def test_sr3d(saved):
    (box,) = read_sr3d(saved(SR3D))
    assert (box.object_id, box.distractor_ids, box.anchor_ids) == (3, (), (0, 9))


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + NR3D.replace("\n", "\r\n"),
        NR3D.replace("True", "TRUE").replace("False", "FALSE").replace(",7,", ",7.0,"),
        "Sentences of room 1\n\n" + NR3D.replace("\n", "\n,,,,,,,\n"),
        separated_by(";"),
        separated_by("\t"),
    ],
    ids=["windows", "spreadsheet values", "title and blank rows", "semicolons", "tabs"],
)
def test_a_table_saved_again_reads_the_same(saved, content):
    assert read_nr3d(saved(content)) == read_nr3d(saved(NR3D))


@pytest.mark.parametrize(
    ("content", "encoding", "cause"),
    [
        (NR3D, "cp1252", "CSV UTF-8"),
        (NR3D, "utf-16", "CSV UTF-8"),
        (NR3D[:-12], "utf-8", "row 3.*cut short"),
        (NR3D.replace("The lamp", "The lamp, tall"), "utf-8", "row 3: it has 9 cells"),
        (NR3D.replace("utterance", "text"), "utf-8", "column named each of: utterance"),
        (NR3D.replace("['the', 'lamp']", "list('ab')"), "utf-8", "row 3: tokens"),
        ("", "utf-8", "no header"),
    ],
    ids=["ansi", "utf-16", "truncated", "unquoted comma", "missing column", "code in a cell", "empty"],
)
def test_a_damaged_table_names_the_cause(saved, content, encoding, cause):
    with pytest.raises(UserError, match=cause):
        read_nr3d(saved(content, encoding))


def test_all_bad_rows_are_reported_together(saved):
    path = saved(NR3D.replace(",7,", ",seven,").replace(",True,room", ",WAHR,room"))
    with pytest.raises(
        UserError, match=r"(?s)annotations.*row 2: target_id.*seven.*row 3: correct_guess.*WAHR"
    ):
        read_nr3d(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scanrefer_keeps_the_text_as_typed(saved, encoding):
    token = ["it", "'s", "a", "can", "."]
    assert read_scanrefer(saved([ROW | {"description": "It's a can.", "token": token}], encoding)) == [
        Sentence(
            scene_id="room",
            object_ids=(2,),
            ann_id="3",
            text="It's a can.",
            object_name="trash can",
            tokens=(*token,),
        )
    ]


@pytest.mark.parametrize(
    ("description", "token"), [("a can.", ["a", "object", "."]), ("a object .", ["a", "can", "."])]
)
def test_without_names_the_field_that_hides_the_name_wins(saved, description, token):
    path = saved([ROW | {"description": description, "token": token}])
    (row,) = read_scanrefer(path.rename(path.with_name("val_wo_obj_name.json")))
    assert row.text == "a object ."


def test_a_word_list_that_is_only_split_otherwise_wins(saved):
    (row,) = read_scanrefer(
        saved([ROW | {"description": 'gonna "sit"', "token": ["gon", "na", "``", "sit"]}])
    )
    assert row.text == "gon na `` sit"


def test_scanrefer_needs_neither_class_nor_word_list(saved):
    (row,) = read_scanrefer(
        saved([{"scene_id": "room", "object_id": 0, "ann_id": 0, "description": "a can"}])
    )
    assert (row.object_id, row.ann_id, row.text, row.object_name) == (0, "0", "a can", "")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"scene_id": "ro', "not valid JSON"),
        (ROW, "JSON list"),
        ([ROW, 3], "(?s)row 1: .*description.*row 2"),
    ],
)
def test_damaged_scanrefer_names_the_cause(saved, content, cause):
    with pytest.raises(UserError, match=cause):
        read_scanrefer(saved(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match="absent"):
        read_sr3d(tmp_path / "absent")


def test_the_public_files_have_their_known_counts(reference_data):
    public = reference_data / "public"
    assert [len(read_scanrefer(path)) for path in public.glob("scanrefer/*")] == [1000]
    assert [len(read_sr3d(path)) for path in sorted(public.glob("referit3d/sr3d*"))] == [752, 1672, 304, 572]
    assert len(read_nr3d(public / "referit3d" / "nr3d_sampled_05.csv")) == 208
    rows = read_nr3d(public / "referit3d" / "nr3d_test.csv")
    view_words = {
        "front",
        "behind",
        "back",
        "right",
        "left",
        "facing",
        "leftmost",
        "rightmost",
        "looking",
        "across",
    }
    assert len(rows) == 7485
    assert len({row.scene_id for row in rows}) == 130
    assert sum(len(row.distractor_ids) <= 1 for row in rows) == 3669
    assert sum(not view_words.isdisjoint(row.tokens) for row in rows) == 2478
    assert sum(row.correct_guess for row in rows) == 6910
