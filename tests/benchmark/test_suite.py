import json

import numpy as np
import pytest

from mcln_sparse.benchmark import inputs
from mcln_sparse.benchmark.model import NEW_ROOMS
from mcln_sparse.benchmark.suite import STORE_ROOMS, describe
from mcln_sparse.cli import main
from mcln_sparse.scans.aligned_scan import align_scan
from mcln_sparse.scans.alignment import SCANNET_STATISTICS
from mcln_sparse.scans.scan import scan_from_array
from mcln_sparse.text.tokens import Tokenizer


def test_the_inputs_are_no_smaller_than_those_the_release_was_timed_on():
    rooms = [inputs.dense_room(index) for index in range(STORE_ROOMS)]
    assert all(len(scene.xyz) == 150_000 and len(np.unique(scene.superpoints)) >= 576 for scene, _ in rooms)
    sentences = rooms[0][1]
    assert len({sentence.text for sentence in sentences}) == 64
    assert np.min([len(Tokenizer().encode(sentence.text).ids) for sentence in sentences]) >= 25


@pytest.mark.parametrize("index", range(NEW_ROOMS))
def test_a_loose_cloud_needs_aligning_and_keeps_its_points(index):
    aligned = align_scan(scan_from_array(inputs.loose_cloud(index)), SCANNET_STATISTICS)
    x, _, up = aligned.alignment.rotation
    assert 2.5 < np.degrees(np.arccos(up[2])) < 6.5 and np.degrees(np.arccos(x[0])) > 5
    assert np.linalg.norm(aligned.alignment.origin) > 5
    assert aligned.scene.xyz.shape == (50_000, 3)


def test_a_clouds_time_is_split_into_preparation_and_network():
    row = {"work": "cloud", "config": "c", "seconds": 0.2, "preparation_seconds": 0.05, "units": 2.0}
    row |= {"baseline": "the release", "speedup": 2.75}
    machine = {"device": "CPU", "threads": 2, "torch": "2", "precision": "fp32", "unit_seconds": 0.1}
    lines = describe({**machine, "model": [row]}).splitlines()
    assert [line.split()[:4] for line in lines[-3:]] == [
        ["cloud", "c", "200.0", "2.00"],
        ["preparation", "c", "50.0", "0.50"],
        ["network", "c", "150.0", "1.50"],
    ]


@pytest.mark.slow
@pytest.mark.parametrize("part", ["scene", "cloud"])
def test_the_command_reports_what_it_was_asked_for(part, tmp_path, capsys):
    options = ["--only", part, "--configs", "mcln_pn2", "--json", str(tmp_path / "b.json")]
    assert main(["benchmark", *options]) == 0
    (row,) = json.loads((tmp_path / "b.json").read_text())["model"]
    assert (row["work"], row["config"]) == (part, "mcln_pn2")
    assert f"{row['speedup']:.1f}x" in capsys.readouterr().out
