import json
import pkgutil
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import pytest
from torch import nn

import mcln_sparse
from mcln_sparse.cli import main
from mcln_sparse.datasets.custom import CustomDataset
from mcln_sparse.errors import UserError
from mcln_sparse.models.mcln.config import LossConfig, TransformerConfig
from mcln_sparse.models.mcln.model import MclnConfig
from mcln_sparse.models.optimisation import StepSchedule
from mcln_sparse.settings import PositiveInt, Settings
from mcln_sparse.training.config import Config, DataConfig, load_config, override, shipped_configs
from mcln_sparse.training.config_json import checked, differences, from_plain, to_plain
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
        assert from_plain(json.loads(json.dumps(to_plain(config))), Config) == config


def test_the_three_base_configs_differ_only_in_their_backbone():
    first, *others = (to_plain(load_config(name)) for name in ("mcln_pn2", "mcln_sparse", "mcln_minkowski"))
    for other in others:
        assert [line.split(":")[0] for line in differences(first, other)] == ["model.backbone.class"]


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


OWN_SETTINGS = """
from __future__ import annotations

from dataclasses import dataclass, field

from my_defaults import WEIGHTS

from mcln_sparse.models.mcln.config import LossConfig
from tests.tiny import tiny_config


@dataclass(frozen=True, kw_only=True)
class MyLoss(LossConfig):
    by_class: dict[int, tuple[float, ...]] = field(default_factory=lambda: WEIGHTS)
    extra: float = 1.0


config = tiny_config(loss=MyLoss())
"""


def test_a_moved_run_holds_all_that_it_needs(train_command, tmp_path, capsys):
    (source := tmp_path / "source").mkdir()
    (source / "mine.py").write_text(OWN_SETTINGS)
    (source / "my_defaults.py").write_text("WEIGHTS = {3: (0.5, 2.0)}")
    _, _, *options = train_command(tmp_path / "run", "--steps", 1, "--model.loss.extra", 2)
    command = ["train", str(source / "mine.py"), *options]
    assert main(command) == 0

    (source / "mine.py").write_text(OWN_SETTINGS + "# a comment")
    assert main(command) == 0
    (source / "mine.py").write_text(OWN_SETTINGS + "SCALE = 2")
    assert main(command) == 1 and "other code" in capsys.readouterr().err
    assert main(train_command(tmp_path / "run")) == 1 and "mine.py:MyLoss" in capsys.readouterr().err

    shutil.rmtree(source)
    del sys.modules["my_defaults"]
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert main(["train", str(moved)]) == 1 and "--trust-code" in capsys.readouterr().err
    assert main(["train", str(moved), "--trust-code", "--steps", "2", "--precision", "fp32"]) == 0
    loss = Run(moved, trust_code=True).load_model().config.loss
    assert (loss.by_class, loss.extra) == ({3: (0.5, 2.0)}, 2)
    del sys.modules["my_defaults"]


@pytest.mark.parametrize(
    "override",
    [
        "--optimisation.clip-norm -0.1",
        "--optimisation.schedule.warm-up 500",
        "--optimisation.weight-decay -0.1",
        "--optimisation.epochs inf",
        "--optimisation.learning-rate nan",
        "--model.backbone.radii -1 1 1 1",
        "--model.backbone.hidden-layers -1",
        "--model.loss.box -5",
        "--model.text.layers -1",
        "--model.transformer.dropout 1.5",
        "--model.transformer.width 0",
        "--model.transformer.heads 0",
        "--model.rsa.neighbours 1000",
        "--seed -1",
        "--workers -1",
    ],
)
def test_a_value_out_of_range_is_refused_before_anything_is_written(override, tmp_path, capsys):
    assert main(["train", "mcln_pn2", "--demo", "--out", str(tmp_path / "run"), *override.split()]) == 1
    name = override.split()[0].removeprefix("--").removeprefix("model.").replace("-", "_")
    assert name in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_all_bad_values_are_named_in_one_message():
    config = override(load_config("mcln_sparse"), ["--model.backbone.voxel-size", "0", "--seed", "-1"])
    with pytest.raises(UserError, match=r"model.backbone.voxel_size is 0.*\n.*seed is -1"):
        checked(config)


@dataclass(frozen=True, kw_only=True)
class Untyped(LossConfig):
    value: Any = None


@dataclass(frozen=True, kw_only=True)
class WithModule(LossConfig):
    layer: nn.Module = field(default_factory=nn.ReLU)


def local_class():
    class Local(LossConfig):
        pass

    return Local()


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (Untyped(value={1: 2}), "model.loss.value"),
        (Untyped(value=LossConfig()), "model.loss.value"),
        (Untyped(value=len), "cannot store"),
        (WithModule(), "cannot store.*Module"),
        (local_class(), "top level"),
    ],
)
def test_what_a_run_could_not_read_back_is_refused(loss, message):
    with pytest.raises(UserError, match=message):
        checked(Config(model=MclnConfig(loss=loss)))


@dataclass(frozen=True, kw_only=True)
class Notes(CustomDataset):
    name: str = "notes"
    limit: PositiveInt = 5

    def read(self, store):
        return []


def test_a_field_can_hold_a_name_or_a_config():
    config = Config(model=MclnConfig(), data=DataConfig(dataset=Notes(), also_train_on=("nr3d", Notes())))
    assert checked(config) == config
    assert checked(override(config, ["--data.dataset.limit", "7"])).data.dataset == Notes(limit=7)
    assert override(load_config("mcln_pn2"), ["--data.also-train-on", "a", "b"]).data.also_train_on == (
        "a",
        "b",
    )
    with pytest.raises(UserError, match=r"valid:\n  data.dataset.limit is 0[^\n]*$"):
        checked(replace(config, data=DataConfig(dataset=Notes(limit=0))))


def test_a_list_may_stand_for_a_tuple():
    config = load_config("mcln_pn2")
    listed = replace(config.optimisation, schedule=StepSchedule(milestones=[50, 75]))
    assert checked(replace(config, optimisation=listed)) == config


def test_a_new_process_finds_every_config_class_by_its_name():
    for package in ("backbones", "datasets", "models", "text"):
        for module in pkgutil.walk_packages(
            [f"{mcln_sparse.__path__[0]}/{package}"], f"mcln_sparse.{package}."
        ):
            import_module(module.name)
    family = [Settings]
    for kind in family:
        family += kind.__subclasses__()
    names = {kind.__name__ for kind in family if kind.__module__.startswith("mcln_sparse.")} - {"JobOptions"}
    # Runs store these names. Renaming a class needs a migration.
    assert names >= {
        *("MclnConfig", "RefTransformerConfig", "PointNet2Config", "VoxelUNetConfig", "PointObjectsConfig"),
        *("VoxelObjectsConfig", "StepSchedule", "CosineSchedule", "PlateauSchedule"),
    }
    script = (
        "from mcln_sparse.settings import Settings;"
        "from mcln_sparse.training.config_classes import ClassNames;"
        f"[ClassNames().find(name, Settings) for name in {names}]"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_two_configs_each_get_the_module_beside_them(tmp_path):
    for seed in (1, 2):
        (folder := tmp_path / str(seed)).mkdir()
        (folder / "my_seed.py").write_text(f"SEED = {seed}")
        (folder / "mine.py").write_text(
            "import dataclasses, my_seed, tests.tiny\n"
            "config = dataclasses.replace(tests.tiny.config, seed=my_seed.SEED)"
        )
        assert load_config(str(folder / "mine.py")).seed == seed


def test_the_laptop_size_keeps_a_subclass_of_the_transformers_config():
    wider = dataclass(frozen=True, kw_only=True)(type("Gated", (TransformerConfig,), {}))
    assert type(MclnConfig(transformer=wider()).for_laptop()[0].transformer) is wider


def test_a_run_of_the_released_plus_config_resumes_by_its_command(tmp_path):
    small = "--demo --rooms.train 1 --rooms.tune 1 --rooms.val 1 --batch-size 2 --precision fp32"
    released = {"segmentation": 0, "class-cue": 0, "seed-supervision": 3, "trim-mask": True}
    additions = [
        str(word) for name, value in released.items() for word in (f"--model.additions.{name}", value)
    ]
    command = ["train", "configs/mcln_sparse_plus.py", *small.split(), "--out", str(tmp_path), "--steps"]
    assert main([*command, "1", *additions]) == 0
    assert main([*command, "2"]) == 0
    assert Run(tmp_path).config.model.additions.seed_supervision == 3
