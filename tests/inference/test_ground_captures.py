import json
from dataclasses import replace

import numpy as np
import pytest

from mcln_sparse import Grounder, read_scan
from mcln_sparse.cli import main
from mcln_sparse.errors import UserError
from tests.captures import BOXES, TOUR, cast, distance_to, frame, write_folder, write_frame


@pytest.fixture(scope="module")
def grounder(tiny_run):
    return Grounder.load(tiny_run, "cpu", "fp32")


def test_answers_move_with_the_world(grounder):
    world = np.array([[0, 1, 0, 10], [0, 0, 1, 0], [1, 0, 0, -20], [0, 0, 0, 1.0]])
    frames = [frame(pose) for pose in TOUR]
    here = grounder.ground(grounder.encode(frames), "the table")
    there = grounder.ground(grounder.encode([frame(pose, world) for pose in TOUR]), "the table")
    np.testing.assert_allclose(there.corners, here.corners @ world[:3, :3].T + world[:3, 3], atol=1e-3)
    assert (len(here.mask), here.mask.sum()) == (len(read_scan(frames).xyz), here.point_count)


def test_a_single_frame_takes_a_picture_of_ids(grounder, tmp_path):
    path, ids = write_frame(tmp_path / "a"), cast(TOUR[0])[1]
    for capture, instances in ((path, tmp_path / "a.instances.png"), (frame(TOUR[0]), ids)):
        encoded = grounder.encode(capture, instances=instances)
        assert encoded.object_ids.tolist() == list(BOXES)
        for index, box in enumerate(BOXES.values()):
            assert (
                distance_to(box, encoded.aligned.scan.xyz[encoded.aligned.scene.instances == index]).max()
                < 0.01
            )
    with pytest.raises(UserError, match="same view"):
        grounder.encode(path, instances=ids.T)
    with pytest.raises(UserError, match="one frame of several"):
        grounder.encode([frame(pose) for pose in TOUR], instances=ids)


def test_the_unit_is_that_of_the_depths(grounder):
    view = frame(TOUR[0])
    scaled = grounder.encode(replace(view, depth=view.depth * 1000), unit="mm")
    np.testing.assert_allclose(scaled.aligned.scan.xyz, read_scan(view).xyz, atol=1e-3)
    with pytest.raises(UserError, match="were read in m"):
        grounder.encode(read_scan(view), unit="mm")


def test_the_command_writes_the_fused_points_but_never_over_the_capture(tiny_run, tmp_path, capsys):
    folder, single = write_folder(tmp_path / "den"), write_frame(tmp_path / "a")
    outputs = ["--ply", str(folder / "masks.ply"), "--html", str(tmp_path / "a.html"), "--json"]
    assert main(["ground", str(tiny_run), str(folder), "the table", *outputs]) == 0
    assert json.loads(capsys.readouterr().out)[0]["text"] == "the table"
    assert np.array_equal(read_scan(folder / "masks.ply").xyz, read_scan(folder).xyz)
    for capture, taken in [
        (folder, folder / "frame-10.pose.txt"),
        (folder, folder / "camera-intrinsics.txt"),
        (single, tmp_path / "a.json"),
        (single, tmp_path / "a.color.jpg"),
    ]:
        assert main(["ground", str(tiny_run), str(capture), "the table", "--html", str(taken)]) == 1
        assert "a file that this command uses" in capsys.readouterr().err
