import logging
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from mcln_sparse.cli import main
from mcln_sparse.errors import UserError
from mcln_sparse.models.mcln.config import AdditionsConfig
from mcln_sparse.training.config import load_config
from mcln_sparse.training.convert import release_config
from mcln_sparse.training.run import Run
from mcln_sparse.training.warm_start import adapt_shipped_model, warm_start
from tests.tiny import tiny_config

KEY = "network.box_branch.project_query.weight"
ONE_STILL_STEP = ("--steps", 1, "--seed", 5, "--optimisation.learning-rate", 1e-12)


def adapted(name, trained):
    shipped = load_config(name).model
    return adapt_shipped_model(shipped, trained, shipped)


def test_a_shipped_config_takes_the_size_and_the_inputs_of_the_run():
    for trained in (load_config("mcln_pn2").for_demo().model, release_config({"butd": True}).model):
        assert adapted("mcln_pn2", trained) == trained
    for name in ("mcln_sparse_plus", "reftransformer_sparse", "paper/nr3d"):
        for trained in (load_config(name).for_demo().model, load_config(name).for_laptop().model):
            assert adapted(name, trained) == trained


def test_a_shipped_config_keeps_what_it_stands_for():
    trained, plus = load_config("mcln_pn2").for_laptop().model, load_config("mcln_sparse_plus").model
    model = adapted("mcln_sparse_plus", trained)
    assert (model.backbone, model.transformer) == (plus.backbone, trained.transformer)
    assert model.additions != trained.additions


def test_a_shipped_config_fine_tunes_a_small_run(tiny_run, tmp_path):
    options = ["--data", tiny_run / "data", "--data.dataset", "rooms", "--init", tiny_run, "--out", tmp_path]
    assert main(["train", "mcln_pn2", *map(str, [*options, "--batch-size", 4, *ONE_STILL_STEP])]) == 0
    assert Run(tmp_path).config.model == Run(tiny_run).config.model


def test_a_changed_model_is_kept_and_what_is_new_is_named(train_command, tiny_run, tmp_path, caplog):
    changes = ("--model.transformer.feed-forward", 16, "--model.additions.seed-supervision", 1)
    command = train_command(tmp_path, "--init", tiny_run, *ONE_STILL_STEP, *changes)
    assert main([*command, "--model.role-head", "False"]) == 0
    old, new = (load_file(run / "last.safetensors") for run in (tiny_run, tmp_path))
    torch.testing.assert_close(new[KEY], old[KEY])
    not_loaded, _, unused = caplog.text.partition("Not loaded")[2].partition("In the run, but")
    assert "network.seed_head (4 tensors)" in not_loaded and "feed_forward" in not_loaded
    assert "role_head" in unused and "backbone" not in not_loaded


def test_a_model_of_another_size_is_refused(tiny_run):
    run = Run(tiny_run)
    with pytest.raises(UserError, match="fit this model"):
        warm_start(load_config("mcln_pn2").model.build(run.metadata), run)


def test_a_run_resumes_only_from_the_weights_that_it_began_with(train_command, tiny_run, tmp_path, capsys):
    tuned, moved = tmp_path / "tuned", shutil.copytree(tiny_run, tmp_path / "moved")
    for start in (tiny_run, moved):
        assert main(train_command(tuned, "--init", start, "--steps", 1)) == 0
    other = shutil.copytree(tuned, tmp_path / "other")
    for out, start in ((tuned, other), (moved, tiny_run)):
        assert main(train_command(out, "--init", start, "--steps", 1)) == 1
        assert f"did not start from {start}" in capsys.readouterr().err


@pytest.mark.parametrize("names", [["sofa", "lamp", "bed"], ["sofa", "lamp", "bed", "sink"]])
@pytest.mark.parametrize("family", ["mcln", "reftransformer"])
def test_class_rows_follow_their_names(tiny_run, tmp_path, names, family, caplog):
    caplog.set_level(logging.INFO, "mcln_sparse")
    additions = AdditionsConfig(segmentation=1, class_cue=1, seed_supervision=1)
    config = tiny_config(box_stream="butd", additions=additions)
    if family == "reftransformer":
        config = replace(config, model=load_config("reftransformer_nr3d").for_demo().model)
    metadata = {"class_names": ["bed", "desk", "sofa"], "words": ["the"], "mean_colour": [0, 0, 0]}
    run = Run.create(tmp_path, config, metadata, Run(tiny_run).scene_statistics)
    run.save_weights(trained := config.model.build(metadata), "last")
    warm_start(model := config.model.build(metadata | {"class_names": names}), run)

    old, new, rows = trained.state_dict(), model.state_dict(), model.class_rows()
    assert len(rows) == {"mcln": 7, "reftransformer": 4}[family] and "Not loaded" not in caplog.text
    for key, first in rows.items():
        assert torch.equal(new[key][:first], old[key][:first])
        assert torch.equal(new[key][[first, first + 2]], old[key][[first + 2, first]])
        assert not torch.equal(new[key][first + 1], old[key][first + 1])


def test_fine_tuning_takes_the_class_names_of_the_new_store(train_command, tiny_run, tmp_path):
    start = shutil.copytree(tiny_run, tmp_path / "start")
    (start / "run.json").write_text((start / "run.json").read_text().replace('"bed"', '"cot"'))
    assert main(train_command(tmp_path / "tuned", "--init", start, "--steps", 1)) == 0
    assert Run(tmp_path / "tuned").metadata == Run(tiny_run).metadata != Run(start).metadata


def test_a_shipped_recipe_keeps_its_loss_its_engine_and_its_rates():
    plain = load_config("mcln_pn2").model
    model = adapted("paper/sr3d", plain)
    assert (model.loss.published_devices, model.examples.sentences_per_scene) == (2, 1)
    assert adapted("mcln_sparse", load_config("mcln_minkowski").model).backbone.engine == "builtin"
    small = plain.for_laptop()[0]
    assert adapt_shipped_model(plain, plain, small).backbone_rate_factor == small.backbone_rate_factor


def test_a_fine_tuned_text_encoder_is_not_loaded_into_another(tiny_run):
    run = Run(tiny_run)
    model, settings = run.load_model(), run.read_settings()["model"]
    assert model.foreign_weights(settings) == ()
    assert model.foreign_weights(settings | {"text": {"name": "bert"}}) == ("text_model.",)
