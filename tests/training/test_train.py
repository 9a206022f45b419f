import errno
import os
import shutil
import signal
import sys
from argparse import Namespace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from mcln_sparse.cli import main
from mcln_sparse.cli.options import at_chosen_size
from mcln_sparse.data.store import Store
from mcln_sparse.errors import UserError
from mcln_sparse.models.mcln.model import Mcln, MclnConfig
from mcln_sparse.models.mcln.pretrained import load_backbone
from mcln_sparse.training.config import Config, load_config
from mcln_sparse.training.log import read_entries
from mcln_sparse.training.loop import JobOptions
from mcln_sparse.training.run import Run, exclusive
from mcln_sparse.training.step import TrainStep
from mcln_sparse.training.train import train
from tests.tiny import tiny_config

SHORT_EPOCHS = ("--batch-size", 40, "--model.examples.sentences-per-scene", 20)
"""Two steps an epoch, four in all."""
UNTIMED = {"log.jsonl": b""}
"""Masks the one file that holds timings."""


def losses(run):
    return [(entry["step"], entry["loss"]) for entry in read_entries(run / "log.jsonl")]


def snapshot(run):
    return {path.name: path.read_bytes() for path in run.iterdir() if path.is_file()}


@pytest.fixture
def begun(train_command, tmp_path):
    assert main(train_command(tmp_path / "run", "--steps", 1)) == 0
    return tmp_path / "run"


def test_a_resumed_run_is_the_run_left_alone(train_command, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    assert main(train_command(whole, *SHORT_EPOCHS)) == 0
    for steps in (1, 2):
        assert main(train_command(broken, *SHORT_EPOCHS, "--steps", steps)) == 0
    assert not (broken / "best.safetensors").exists()  # --steps ends without a validation
    with (broken / "log.jsonl").open("a") as log:
        log.write('{"step": 3, "loss": 0}\n{"step": 4, "lo')  # as a killed job leaves it
    assert main(train_command(broken, *SHORT_EPOCHS, "--workers", 1)) == 0

    assert losses(broken) == losses(whole) and [step for step, _ in losses(whole)] == [1, 2, 3, 4]
    assert snapshot(broken) | UNTIMED == snapshot(whole) | UNTIMED
    assert [entry["step"] for entry in read_entries(whole / "validation.jsonl")] == [2, 4]
    assert list((whole / "tensorboard").glob("events.*"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_saves_and_exits(train_command, tmp_path, monkeypatch, number):
    step = TrainStep.step
    monkeypatch.setattr(TrainStep, "step", lambda *args: os.kill(os.getpid(), number) or step(*args))
    assert main(train_command(tmp_path / "run")) == 75
    assert load_file(tmp_path / "run/state.safetensors")["steps"][0] == 1


def test_a_changed_config_names_the_difference(train_command, begun, capsys):
    before = snapshot(begun)
    assert main(train_command(begun, "--model.rsa.radius", 0.7)) == 1
    message = capsys.readouterr().err
    assert "model.rsa.radius: 0.4 in the run, 0.7 now" in message and f"`mcln train {begun}`" in message
    assert snapshot(begun) == before


def test_a_second_job_cannot_enter_a_run(train_command, begun, capsys):
    with exclusive(begun):
        assert main(train_command(begun)) == 1
    assert "Another job" in capsys.readouterr().err


def test_a_folder_of_other_files_is_left_alone(train_command, tmp_path, capsys):
    (tmp_path / "config.json").write_text("mine")
    assert main(train_command(tmp_path)) == 1
    assert "something other than a run" in capsys.readouterr().err
    assert snapshot(tmp_path) == {"config.json": b"mine"}


def test_a_non_finite_loss_stops_the_run_and_damages_nothing(train_command, begun, monkeypatch, capsys):
    before, forward = snapshot(begun), Mcln.forward

    def diverged(model, *args):
        with torch.no_grad():
            model.network.box_branch.project_query.weight.fill_(torch.nan)
        return forward(model, *args)

    monkeypatch.setattr(Mcln, "forward", diverged)
    assert main(train_command(begun)) == 1
    assert "not finite" in capsys.readouterr().err
    assert snapshot(begun) == before


def test_a_full_disk_leaves_the_last_checkpoint_whole(train_command, begun, monkeypatch, capsys):
    before, write = snapshot(begun), Path.write_bytes

    def half_written(path, content):
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half_written)
        assert main(train_command(begun, "--steps", 2)) == 1
    assert "No space left" in capsys.readouterr().err
    assert snapshot(begun) | UNTIMED == before | UNTIMED
    assert main(train_command(begun, "--steps", 2)) == 0 and len(losses(begun)) == 2


def test_without_a_store_train_says_where_data_comes_from(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "mcln_pn2"]) == 1
    message = capsys.readouterr().err
    assert all(word in message for word in ("ScanNet", "prepare", "--demo")) and not list(tmp_path.iterdir())


def test_fine_tuning_starts_from_the_other_runs_weights(train_command, tiny_run, tmp_path):
    rate = ("--optimisation.learning-rate", 1e-12)
    assert main(train_command(tmp_path / "tuned", "--init", tiny_run, "--seed", 5, "--steps", 1, *rate)) == 0
    key = "network.box_branch.project_query.weight"
    torch.testing.assert_close(
        *(load_file(run / "last.safetensors")[key] for run in (tiny_run, tmp_path / "tuned"))
    )


def test_weights_of_another_model_are_refused(begun, tmp_path, capsys):
    from safetensors.torch import save_file

    save_file({"fc.weight": torch.zeros(2)}, begun / "last.safetensors")
    assert main(["evaluate", str(begun)]) == 1
    assert "another model" in capsys.readouterr().err


def test_a_demo_run_finds_its_store_after_a_move(tiny_run, tmp_path):
    shutil.copytree(tiny_run, tmp_path / "moved")
    assert Run(tmp_path / "moved").store_path == tmp_path / "moved/data"


def test_weights_without_their_state_are_not_trained_over(train_command, begun, capsys):
    (begun / "state.safetensors").unlink()
    before = snapshot(begun)
    assert main(train_command(begun)) == 1
    assert "cannot resume" in capsys.readouterr().err and snapshot(begun) == before


def test_a_kill_between_the_state_and_the_weights_is_made_good(train_command, begun):
    before = snapshot(begun)
    (begun / "last.safetensors").unlink()
    assert main(train_command(begun, "--steps", 1)) == 0 and snapshot(begun) == before


def test_a_minkowski_run_opens_without_minkowski(tiny_run, tmp_path, monkeypatch, require_extra):
    require_extra("MinkowskiEngine")
    run = train(
        tiny_config("mcln_minkowski"), tmp_path, tiny_run / "data", options=JobOptions(steps=1), device="cpu"
    )
    store = Store(tiny_run / "data")

    def box():
        model = run.load_model("cpu", "fp32")
        return (
            model.predict(model.encode(store.scene(store.scene_ids()[0])), ["the bed"])[0].candidates[0].box
        )

    expected = box()
    monkeypatch.setitem(sys.modules, "MinkowskiEngine", None)
    assert box() == pytest.approx(expected, abs=1e-4)


def test_demo_with_a_store_trains_at_laptop_size_on_that_store(tiny_run, tmp_path):
    options = ["--data", tiny_run / "data", "--data.dataset", "rooms", "--out", tmp_path, "--batch-size", 4]
    assert main(["train", "mcln_pn2", "--demo", "--steps", "1", *map(str, options)]) == 0
    run = Run(tmp_path)
    assert run.config.model == load_config("mcln_pn2").for_laptop().model
    assert run.store_path == tiny_run / "data" and not (tmp_path / "data").exists()


def test_demo_says_that_it_leaves_out_the_backbone_weights(caplog):
    config = Config(model=MclnConfig(backbone_weights="detector.pth"))
    assert at_chosen_size(config, Namespace(demo=True, data=None)).model.backbone_weights is None
    assert "detector.pth" in caplog.text


class WithHead(Mcln):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.head = torch.nn.Linear(2, 2)


def test_a_module_of_a_subclass_trains_without_being_listed():
    config = tiny_config()
    model = WithHead(config.model, {"class_names": ["bed"]})
    groups = TrainStep(model, config.optimisation).optimiser.param_groups
    assert sorted(id(p) for group in groups for p in group["params"]) == sorted(map(id, model.parameters()))


@pytest.mark.parametrize("chosen", [(1, 2), (0, 0, 1, 2)])
def test_a_parameter_in_no_group_or_in_two_is_refused(chosen):
    config = tiny_config()
    model = config.model.build({"class_names": ["bed"]})
    groups = model.parameter_groups(1)
    model.parameter_groups = lambda rate: [groups[index] for index in chosen]
    with pytest.raises(UserError, match="exactly one"):
        TrainStep(model, config.optimisation)


@pytest.mark.parametrize(
    ("section", "prefix"), [("state_dict", "module.backbone."), ("model", "network.backbone."), (None, "")]
)
def test_backbone_weights_load_from_the_usual_layouts(tmp_path, section, prefix):
    saved, new = (tiny_config().model.backbone.build(32) for _ in range(2))
    weights = {prefix + key: value for key, value in saved.state_dict().items()}
    torch.save({section: weights, "epoch": 3} if section else weights, tmp_path / "weights.pth")
    load_backbone(new, str(tmp_path / "weights.pth"))
    torch.testing.assert_close(new.state_dict(), saved.state_dict())


@pytest.mark.parametrize("contrastive", [0.5, 0])
def test_contrastive_losses_keep_their_micro_batches(tiny_run, tmp_path, contrastive, capsys):
    weights = ["--model.loss.object-to-text", contrastive, "--model.loss.text-to-object", contrastive]
    options = ["--data", tiny_run / "data", "--data.dataset", "rooms", "--out", tmp_path, "--batch-size", 8]
    assert main(["train", "reftransformer_nr3d", "--demo", "--steps", "1", *map(str, options + weights)]) == 0
    status = main(["train", str(tmp_path), "--steps", "1", "--optimisation.micro-batch", "4"])
    assert status == bool(contrastive) == ("negatives" in capsys.readouterr().err)
