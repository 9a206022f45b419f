import argparse
from pathlib import Path

import pytest
import torch

from mcln_sparse.cli import main
from mcln_sparse.text.encoder import TextEncoderConfig
from mcln_sparse.text.pretrained import load_pretrained
from mcln_sparse.text.tokens import _locate
from mcln_sparse.training.convert import release_config
from mcln_sparse.training.run import Run
from tests.seeded import without_box_stream


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def refusal(tmp_path, capsys):
    def convert(content):
        torch.save(content, tmp_path / "given.pth")
        assert main(["convert", str(tmp_path / "given.pth"), "--out", str(tmp_path / "run")]) == 1
        assert not (tmp_path / "run").exists()
        return capsys.readouterr().err

    return convert


def test_another_models_checkpoint(refusal):
    assert "not a checkpoint of the MCLN release" in refusal({"fc.weight": torch.zeros(2)})


def test_an_unknown_key_is_not_dropped(refusal, seeded_weights):
    weights = without_box_stream(seeded_weights) | {"extra.weight": torch.zeros(1)}
    assert "1 unknown (such as extra.weight)" in refusal({"config": argparse.Namespace(), "model": weights})


def test_a_pickle_runs_no_code(refusal, tmp_path):
    assert "never loaded" in refusal({"model": Touch(tmp_path / "touched")})
    assert not (tmp_path / "touched").exists()


def test_the_authors_options_choose_the_recipe():
    config = release_config({"butd": False, "butd_cls": True, "test_dataset": "sr3d"})
    assert (config.data.dataset, config.model.inputs.box_stream) == ("sr3d", "butd_cls")
    assert config.model.inputs.pad_token and not config.model.role_head


def test_roberta_may_be_in_a_folder_and_the_checkpoints_history_is_printed(
    seeded_weights, tmp_path, capsys, monkeypatch
):
    text = TextEncoderConfig()
    roberta = {f"text_encoder.{key}": value for key, value in load_pretrained(text.name).state_dict().items()}
    options = argparse.Namespace(butd=True, small_lr=True, checkpoint_path="logs/start.pth")
    content = {"config": options, "epoch": 72, "model": seeded_weights | roberta}
    monkeypatch.setattr("mcln_sparse.training.convert.read_checkpoint", lambda _: content)
    folder = Path(_locate(text.name)).parent
    monkeypatch.chdir(folder.parent)
    assert (
        main(["convert", "given.pth", "--out", str(tmp_path / "run"), "--model.text.name", folder.name]) == 0
    )
    printed = capsys.readouterr().out.splitlines()
    assert printed == [
        "epoch: 72",
        "small_lr: True",
        "checkpoint_path: logs/start.pth",
        str(tmp_path / "run"),
    ]
    assert Run(tmp_path / "run").config.model.text.name == str(folder.resolve())
