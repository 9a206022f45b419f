import os
import pickle

import numpy as np
import pytest

from mcln_sparse.datasets.scannet import (
    label_vertices,
    place_guesses,
    read_detections,
    read_mesh,
    read_objects,
)
from mcln_sparse.datasets.vocabulary import scannet_vocabulary
from mcln_sparse.errors import UserError

SEGMENTS = np.array([10, 10, 11, 12, 13])


@pytest.fixture
def vocabulary(source):
    return scannet_vocabulary(source.root / "scannetv2-labels.combined.tsv")


def labelled(source, objects):
    instances, labels = label_vertices(SEGMENTS, read_objects(source.objects("scene0000_00", objects)))
    return instances.tolist(), labels


def test_repeated_objects_are_dropped_and_the_others_keep_their_ids(source):
    objects = [("chair", [10, 11]), ("chair", [11, 10]), ("table", [12]), ("table", [12])]
    assert labelled(source, objects) == ([0, 0, 0, 2, -1], ["chair", "", "table"])


def test_a_shared_segment_goes_to_the_last_object_unless_one_would_vanish(source):
    assert labelled(source, [("chair", [10, 11]), ("table", [11, 12])])[0] == [0, 0, 1, 1, -1]
    assert labelled(source, [("cup", [11]), ("table", [11, 12])])[0] == [-1, -1, 0, 1, -1]


def test_classes_are_ranks_of_the_ids_that_are_kept(vocabulary):
    assert vocabulary.names[:4] == ("wall", "chair", "table", "thing 0")
    assert vocabulary.class_of["seat"] == 1
    assert "rare thing" not in vocabulary.class_of
    assert vocabulary.coarse_names[vocabulary.coarse_of["rare thing"]] == "other furniture"
    assert "wall" not in vocabulary.coarse_of


def test_another_label_table_is_refused(source):
    table = source.write("short.tsv", "id\traw_category\tnyu40id\tnyu40class\n1\twall\t1\twall\n")
    with pytest.raises(UserError, match="1 classes instead of 485"):
        scannet_vocabulary(table)


@pytest.mark.parametrize(
    ("guesses", "expected"),
    [([7, -1, 9, -1], [7, -1, 9]), ([7, 9, -1, -1], [7, -1, 9]), ([-1, -1, 9, -1], [-1, -1, 9])],
)
def test_guesses_skip_objects_without_a_class(vocabulary, guesses, expected):
    assert place_guesses(guesses, ["chair", "rare thing", "table"], vocabulary).tolist() == expected


@pytest.mark.parametrize("guesses", [[485], [1, 1]])
def test_guesses_for_another_scan_are_refused(vocabulary, guesses):
    with pytest.raises(ValueError, match="class"):
        place_guesses(guesses, ["chair"], vocabulary)


def test_a_mesh_cut_anywhere_is_refused(source):
    path = source.file("scene0000_00", "_vh_clean_2.ply")
    whole = path.read_bytes()
    end_of_header = whole.index(b"end_header\n") + 11
    for length in (3, 60, end_of_header, end_of_header + 192 * 15, len(whole) - 13, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match="cut short"):
            read_mesh(path)


def test_a_face_beyond_the_vertices_is_refused(source):
    path = source.file("scene0000_00", "_vh_clean_2.ply")
    path.write_bytes(path.read_bytes()[:-4] + np.int32(192).tobytes())
    with pytest.raises(UserError, match="vertex that does not exist"):
        read_mesh(path)


def test_detections_as_lists_of_numpy_values_or_none_at_all(source, vocabulary):
    content = {"box": [np.arange(6, dtype=np.float32)], "class": [np.str_("table")], "score": np.float32(1)}
    found = read_detections(source.detections("a", content), vocabulary)
    assert (found.boxes.tolist(), found.classes.tolist()) == ([[1.5, 2.5, 3.5, 3, 3, 3]], [2])
    assert read_detections(source.detections("a", {"box": [], "class": []}), vocabulary).boxes.shape == (0, 6)


def test_a_detector_file_runs_no_code(source, vocabulary, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UserError, match="mkdir; only plain values"):
        read_detections(source.detections("a", {"box": MakesFolder()}), vocabulary)
    assert not (tmp_path / "made").exists()


def test_a_detector_file_cut_anywhere_is_refused(source, vocabulary):
    path = source.detections("a", {"box": np.zeros((1, 6)), "class": ["chair"]})
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match=r"a\.npy is damaged"):
            read_detections(path, vocabulary)


def test_a_detector_file_of_numpy_1_is_read(source, vocabulary):
    content = np.array({"box": np.full((1, 6), 1.5), "class": ["chair"]})
    path = source.detections("a", content)
    header = path.read_bytes().partition(b"\n")[0] + b"\n"
    path.write_bytes(header + pickle.dumps(content, protocol=2).replace(b"numpy._core", b"numpy.core"))
    assert read_detections(path, vocabulary).boxes.tolist() == [[1.5, 1.5, 1.5, 0, 0, 0]]
