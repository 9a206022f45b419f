"""A run folder of each released format. These examples must open for ever: never regenerate them."""

import json
import shutil
from pathlib import Path

import pytest

from mcln_sparse.data.rooms import generate_room
from mcln_sparse.errors import UserError
from mcln_sparse.training.log import read_entries
from mcln_sparse.training.loop import JobOptions
from mcln_sparse.training.run import Run
from mcln_sparse.training.train import train


@pytest.fixture
def run(tmp_path):
    return Run(shutil.copytree(Path(__file__).parents[1] / "data/formats/run-v1", tmp_path / "run"))


def test_version_1_answers_as_it_did(run):
    model = run.load_model("cpu", "fp32")
    (prediction,) = model.predict(model.encode(generate_room("val", 0)[0]), ["the red chair"])
    assert prediction.candidates[0].box == pytest.approx([-0.8997, 0.5319, 0.3418, 0, 0, 0.34], abs=1e-3)
    assert run.scene_statistics.spacing == pytest.approx(0.05, abs=0.02)


def test_version_1_resumes(run):
    train(run.config, run.path, None, options=JobOptions(steps=2), device="cpu", precision="fp32")
    assert [entry["step"] for entry in read_entries(run.path / "log.jsonl")] == [1, 2]


def test_a_newer_format_is_refused(run):
    (run.path / "run.json").write_text(json.dumps(run.record | {"format": 2}))
    with pytest.raises(UserError, match="newer"):
        Run(run.path)
