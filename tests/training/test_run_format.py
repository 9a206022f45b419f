"""A run folder of each released format. These examples must open for ever: never regenerate them."""

import shutil
from pathlib import Path

import pytest

from mcln_sparse.cli import main
from mcln_sparse.data.rooms import generate_room
from mcln_sparse.errors import UserError
from mcln_sparse.training.log import read_entries
from mcln_sparse.training.run import Run
from mcln_sparse.training.run_format import FORMAT_VERSION

FORMATS = Path(__file__).parents[1] / "data/formats"
OWN_FILE = """
from dataclasses import dataclass

from mcln_sparse.backbones.voxel_unet import VoxelUNetConfig


@dataclass(frozen=True, kw_only=True)
class MyBackbone(VoxelUNetConfig):
    pass
"""
VERSION_1_BOX = pytest.approx([-0.8997, 0.5319, 0.3418, 0, 0, 0.34], abs=1e-3)


@pytest.fixture
def run(tmp_path):
    return Run(shutil.copytree(FORMATS / "run-v1", tmp_path / "run"))


def answer(run):
    model = run.load_model("cpu", "fp32")
    (prediction,) = model.predict(model.encode(generate_room("val", 0)[0]), ["the red chair"])
    return prediction.candidates[0].box


def resume(path, *options):
    assert main(["train", str(path), "--steps", "2", "--device", "cpu", "--precision", "fp32", *options]) == 0
    assert [entry["step"] for entry in read_entries(path / "log.jsonl")] == [1, 2]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_version_1_answers_as_it_did(run):
    assert answer(run) == VERSION_1_BOX
    assert run.scene_statistics.spacing == pytest.approx(0.05, abs=0.02)


def test_version_1_resumes_in_the_current_format(run):
    config = run.config
    resume(run.path)
    resumed = Run(run.path)
    assert (resumed.record.format, resumed.config) == (FORMAT_VERSION, config)


def test_all_12_layers_of_version_1_are_the_default(run):
    edit(run.path / "config.json", '"layers": 1,', '"layers": 12,')
    assert run.config.model.text.layers is None


def test_version_1_with_a_users_file_opens_and_then_holds_a_copy(run, tmp_path):
    (own := tmp_path / "mine.py").write_text(OWN_FILE)
    edit(run.path / "config.json", "mcln_sparse.backbones.voxel_unet:VoxelUNetConfig", f"{own}:MyBackbone")
    with pytest.raises(UserError, match="--trust-code"):
        run.load_model()
    assert answer(Run(run.path, trust_code=True)) == VERSION_1_BOX

    sent = shutil.copytree(run.path, tmp_path / "sent")
    resume(run.path, "--trust-code")
    own.unlink()
    assert type(Run(run.path, trust_code=True).config.model.backbone).__name__ == "MyBackbone"
    with pytest.raises(UserError, match=r"Copy it into .*code"):
        Run(sent, trust_code=True).load_model()
    shutil.copytree(run.path / "code", sent / "code")
    assert Run(sent, trust_code=True).config.model.backbone.seeds == 64


def test_version_2_answers_as_it_did_and_resumes(tmp_path):
    run = Run(shutil.copytree(FORMATS / "run-v2", tmp_path / "run"), trust_code=True)
    assert answer(run) == pytest.approx([2.475, 1.6117, -0.3372, 0.4557, 0, 0], abs=1e-3)
    assert run.config.model.backbone.notes == {1: "one"}
    resume(run.path, "--trust-code")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("run.json", '"format": 1', f'"format": {FORMAT_VERSION + 1}', "newer"),
        ("run.json", '"examples": 31', '"examples": "31"', "examples is '31'"),
        ("config.json", '"width": 8', '"width": "8"', "model.transformer.width is '8'"),
        ("config.json", '"width": 8', '"breadth": 8', "model.transformer.breadth is not a field"),
        ("config.json", ":CosineSchedule", ":MclnConfig", "no Schedule called MclnConfig"),
    ],
)
def test_a_bad_value_in_a_runs_json_is_named(run, name, old, new, message):
    edit(run.path / name, old, new)
    with pytest.raises(UserError, match=message):
        Run(run.path).load_model()


@pytest.mark.parametrize("name", ["run.json", "config.json"])
@pytest.mark.parametrize("content", ["{}", "[]"])
def test_an_empty_json_file_is_named(run, name, content):
    (run.path / name).write_text(content)
    with pytest.raises(UserError, match=name):
        Run(run.path).load_model()
