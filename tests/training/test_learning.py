"""That the models learn. The slow tests take minutes: run them with `-m slow -s` to see the figures."""

from dataclasses import replace

import numpy as np
import pytest

from mcln_sparse.cli import main
from mcln_sparse.data.rooms import CLASS_DECIDES, guessing_accuracy
from mcln_sparse.data.store import Store
from mcln_sparse.evaluation.evaluator import Evaluation
from mcln_sparse.training.config import DataConfig, DemoRooms, load_config
from mcln_sparse.training.log import read_entries
from mcln_sparse.training.run import Run
from mcln_sparse.training.train import train


@pytest.fixture(params=["mcln_pn2", "mcln_sparse", "mcln_minkowski"])
def config_name(request, require_extra):
    if request.param == "mcln_minkowski":
        require_extra("MinkowskiEngine")
    return request.param


def test_a_short_training_finds_named_furniture_in_unseen_rooms(tmp_path):
    config = load_config("mcln_sparse_plus").for_demo()
    model = replace(config.model, inputs=replace(config.model.inputs, points=2048), backbone_rate_factor=1)
    optimisation = replace(
        config.optimisation, optimiser="muon", learning_rate=8e-3, epochs=1, global_batch=16, micro_batch=16
    )
    config = replace(config, model=model, optimisation=optimisation, rooms=DemoRooms(train=40, tune=6, val=1))
    run = train(config, tmp_path, None, device="cpu", precision="fp32")
    (figures,) = read_entries(run.path / "validation.jsonl")
    print(figures)
    assert figures[CLASS_DECIDES] > 40 and figures["miou"] > 20  # chance is 11


@pytest.mark.slow
def test_the_full_size_model_trains_on_scannets_layout(config_name, rooms_store, tmp_path):
    options = ["--data", str(rooms_store), "--out", str(tmp_path), "--steps", "8"]
    same_sentences = ["--model.examples.prompts-per-scene", "0", "--optimisation.validate-every", "100"]
    assert main(["train", config_name, *options, *same_sentences]) == 0
    losses = [entry["loss"] for entry in read_entries(tmp_path / "log.jsonl")]
    print(config_name, np.round(losses, 1))
    assert Run(tmp_path).config.model.inputs.points == 50_000
    assert len(losses) == 8 and losses[-1] < losses[0]


@pytest.mark.slow
def test_a_small_model_overfits_its_training_sentences(config_name, rooms_store, tmp_path):
    config = load_config(config_name).for_demo()
    model = replace(
        config.model,
        inputs=replace(config.model.inputs, points=8192),
        examples=replace(config.model.examples, augment=False, resample=False),
    )
    optimisation = replace(config.optimisation, epochs=200)
    config = replace(config, model=model, optimisation=optimisation, data=DataConfig(validation_split="none"))
    run = train(config, tmp_path, rooms_store)
    figures = Evaluation(Store(rooms_store), "scanrefer", "train", "region").main_metrics(run.load_model())
    print(config_name, figures)
    assert figures["box_acc50"] >= 90 and figures["miou"] >= 90


@pytest.mark.slow
def test_the_demo_model_reads_its_sentences(demo_run):
    run, rng = Run(demo_run), np.random.default_rng(0)
    evaluation = Evaluation(Store(run.store_path), "rooms", "val", "region")
    figures = {name: evaluation.main_metrics(run.load_model(precision=name)) for name in ("fp32", "bf16")}

    texts_of = {}
    for sentence in evaluation.sentences:
        texts_of.setdefault(sentence.scene_id, []).append(sentence.text)
    shuffled = {scene_id: iter(rng.permutation(texts).tolist()) for scene_id, texts in texts_of.items()}
    evaluation.sentences = [replace(row, text=next(shuffled[row.scene_id])) for row in evaluation.sentences]
    figures["shuffled"] = evaluation.main_metrics(run.load_model())
    print(figures)
    assert figures["fp32"]["box_acc25"] >= 75 and figures["fp32"]["miou"] >= 60
    for name in ("box_acc25", "box_acc50", "miou"):
        assert figures["bf16"][name] == pytest.approx(figures["fp32"][name], abs=1)
    assert figures["shuffled"]["box_acc25"] < guessing_accuracy("val", len(texts_of)).chance + 8
