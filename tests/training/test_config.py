import json
from dataclasses import replace

import pytest

from mcln_sparse.cli import main
from mcln_sparse.errors import UserError
from mcln_sparse.models.optimisation import StepSchedule
from mcln_sparse.training.config import Config, load_config, override, shipped_configs
from mcln_sparse.training.config_json import differences, from_plain, to_plain
from mcln_sparse.training.run import Run

OWN_BACKBONE = """
from dataclasses import dataclass
from pathlib import Path

import torch

from mcln_sparse.backbones.base import Backbone, BackboneConfig, Seeds
from tests.tiny import tiny_config

Path(__file__).with_suffix(".ran").touch()


class FirstPoints(Backbone):
    def __init__(self, count, width):
        super().__init__()
        self.count, self.linear = count, torch.nn.Linear(6, width)

    def forward(self, points):
        kept = points[:, : self.count]
        return Seeds(kept[..., :3], self.linear(kept), torch.arange(self.count).expand(len(points), -1))


@dataclass(frozen=True, kw_only=True)
class FirstPointsConfig(BackboneConfig):
    def build(self, width):
        return FirstPoints(self.seeds, width)


config = tiny_config(backbone=FirstPointsConfig(seeds=64))
"""


@pytest.mark.parametrize("name", shipped_configs())
def test_a_shipped_config_survives_json(name):
    for config in (load_config(name), load_config(name).for_demo()):
        assert from_plain(json.loads(json.dumps(to_plain(config))), Config, trust_code=False) == config


def test_the_three_base_configs_differ_only_in_their_backbone():
    first, *others = (to_plain(load_config(name)) for name in ("mcln_pn2", "mcln_sparse", "mcln_minkowski"))
    for other in others:
        assert [line.split(":")[0] for line in differences(first, other)] == ["model.backbone.type"]


def test_the_published_recipes():
    sr3d, two_stage = load_config("paper/sr3d"), load_config("configs/paper/scanrefer_two_stage.py")
    assert (sr3d.optimisation.global_batch, sr3d.model.loss.published_devices) == (24, 2)
    assert (two_stage.optimisation.global_batch, two_stage.model.loss.published_devices) == (48, 4)
    assert two_stage.model.examples.sentences_per_scene == 1 and two_stage.model.text.dropout
    assert [StepSchedule().factor(epoch, 100, []) for epoch in (50.9, 51, 76)] == pytest.approx(
        [1, 0.1, 0.01]
    )


def test_overrides_reach_the_chosen_backbones_own_fields():
    config = load_config("mcln_sparse")
    changed = override(config, ["--model.backbone.voxel-size", "0.05", "--model.asa.dice", "False"])
    backbone, asa = replace(config.model.backbone, voxel_size=0.05), replace(config.model.asa, dice=False)
    assert changed == replace(config, model=replace(config.model, backbone=backbone, asa=asa))


def test_a_wrong_key_on_the_command_line_is_named(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["train", "mcln_pn2", "--model.rsa.radios", "1"])
    assert stop.value.code and "--model.rsa.radios" in capsys.readouterr().err


def test_a_wrong_key_in_a_file_is_named_with_its_line(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from mcln_sparse.models.mcln.model import MclnConfig\nMclnConfig(bakbone=1)"
    )
    with pytest.raises(UserError, match=r"line 2.*bakbone"):
        load_config(str(tmp_path / "mine.py"))


def test_ones_own_backbone_trains_but_its_code_runs_only_when_trusted(train_command, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_BACKBONE)
    for steps in (1, 2):
        _, _, *options = train_command(tmp_path / "run", "--steps", steps)
        assert main(["train", str(tmp_path / "mine.py"), *options]) == 0
    (tmp_path / "mine.ran").unlink()
    with pytest.raises(UserError, match="--trust-code"):
        Run(tmp_path / "run").load_model()
    assert not (tmp_path / "mine.ran").exists()
    assert Run(tmp_path / "run", trust_code=True).load_model().network.backbone.count == 64
