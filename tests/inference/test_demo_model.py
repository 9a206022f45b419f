"""With the trained demo model: run `make demo`, or name a run in MCLN_DEMO_RUN, then `pytest -m slow`."""

import os
from pathlib import Path

import numpy as np
import pytest

from mcln_sparse import Grounder
from mcln_sparse.cli import main
from tests.inference.scans import FORMATS, POSES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo_run():
    path = Path(os.environ.get("MCLN_DEMO_RUN", Path(__file__).parents[2] / "runs" / "demo"))
    if not (path / "run.json").exists():
        pytest.skip("there is no demo model: run `make demo`")
    return path


@pytest.fixture(scope="module")
def grounder(demo_run):
    return Grounder.load(demo_run, "cpu", "fp32")


@pytest.fixture(scope="module")
def chosen_objects(grounder, room):
    """Call with a scan for the object whose box lies nearest to the answer, for each sentence."""

    def choose(scan, pose=np.asarray):
        found = grounder.ground(grounder.encode(scan), [sentence.text for sentence in room.sentences])
        centres = pose(room.boxes[: len(room.items), :3])
        return np.array([np.linalg.norm(centres - each.center, axis=1).argmin() for each in found])

    return choose


@pytest.fixture(scope="module")
def expected(chosen_objects, saved):
    return chosen_objects(saved("mesh.ply"))


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_objects(name, chosen_objects, saved, expected):
    np.testing.assert_array_equal(chosen_objects(saved(name)), expected)


@pytest.mark.parametrize("name", POSES)
def test_every_pose_gives_the_same_objects(name, chosen_objects, mesh, expected):
    pose = POSES[name]
    np.testing.assert_array_equal(chosen_objects(np.hstack([pose(mesh.xyz), mesh.rgb]), pose), expected)


def test_a_real_laser_scan_yields_a_page(demo_run, reference_data, tmp_path):
    scan = reference_data / "public/scans/pcl_room_scan1.pcd"
    assert main(["ground", str(demo_run), str(scan), "the table", "--html", str(tmp_path / "page.html")]) == 0
    assert "pcl_room_scan1.pcd" in (tmp_path / "page.html").read_text()
