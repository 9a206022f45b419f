"""With the trained demo model: run `make demo`, or name a run in MCLN_DEMO_RUN, then `pytest -m slow`."""

import numpy as np
import pytest

from mcln_sparse import Grounder
from mcln_sparse.cli import main
from mcln_sparse.scans.scan_files import read_scan
from tests.inference.scans import FORMATS, POSES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def grounder(demo_run):
    return Grounder.load(demo_run, "cpu", "fp32")


@pytest.fixture(scope="module")
def answer(grounder, room):
    """Call with a scan for each sentence's object, by the nearest box, and its lead over the runner-up."""

    def ground(scan, pose=np.asarray):
        found = grounder.ground(
            grounder.encode(scan), [sentence.text for sentence in room.sentences], top_k=2
        )
        centres = pose(room.boxes[: len(room.items), :3])
        objects = [np.linalg.norm(centres - each.center, axis=1).argmin() for each in found]
        leads = [each.score - max((other.score for other in each.alternatives), default=0) for each in found]
        return np.array(objects), np.array(leads)

    return ground


@pytest.fixture(scope="module")
def original(answer, saved):
    return answer(saved("mesh.ply"))


def assert_same_where_sure(objects, original):
    """Where the model only guesses between two objects, another sample of points can tip it."""
    expected, leads = original
    sure = leads > 0.3
    assert sure.mean() > 0.5
    np.testing.assert_array_equal(objects[sure], expected[sure])


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_objects(name, answer, saved, original):
    objects, _ = answer(saved(name))
    if np.array_equal(read_scan(saved(name)).xyz, read_scan(saved("mesh.ply")).xyz):
        np.testing.assert_array_equal(objects, original[0])
    assert_same_where_sure(objects, original)


@pytest.mark.parametrize("name", POSES)
def test_every_pose_gives_the_same_objects(name, answer, mesh, original):
    pose = POSES[name]
    objects, _ = answer(np.hstack([pose(mesh.xyz), mesh.rgb]), pose)
    if not any(angle % 90 for angle in pose.degrees):
        np.testing.assert_array_equal(objects, original[0])
    assert_same_where_sure(objects, original)


def test_a_real_laser_scan_yields_a_page(demo_run, reference_data, tmp_path):
    scan = reference_data / "public/scans/pcl_room_scan1.pcd"
    assert main(["ground", str(demo_run), str(scan), "the table", "--html", str(tmp_path / "page.html")]) == 0
    assert "pcl_room_scan1.pcd" in (tmp_path / "page.html").read_text()
