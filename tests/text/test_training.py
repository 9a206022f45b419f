"""MCLN trained with other text encoders, frozen and fine-tuned."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from mcln_sparse.cli import main
from mcln_sparse.data.batching import Group
from mcln_sparse.data.rooms import generate_room
from mcln_sparse.data.store import Store
from mcln_sparse.evaluation.evaluator import Evaluation
from mcln_sparse.text.encoder import TextEncoderConfig
from mcln_sparse.training.run import Run
from tests.tiny import tiny_config
from tests.training.test_processes import ROOT, torchrun

FINE_TUNE = ("--model.text.learning-rate", 1e-4, "--model.text.dropout", True)
WEIGHT = "encoder.layer.0.output.dense.weight"


@pytest.fixture
def encoder(write_encoder):
    return write_encoder()


@pytest.fixture
def command(tiny_run, encoder):
    def arguments(out, *more):
        options = ["--data", tiny_run / "data", "--out", out, "--device", "cpu", "--precision", "fp32"]
        config = Path(__file__).parents[1] / "tiny.py"
        return list(map(str, ["train", config, *options, "--model.text.name", encoder, *more]))

    return arguments


def answer(model):
    (prediction,) = model.predict(model.encode(generate_room("val", 0)[0]), ["the red chair"])
    return prediction.candidates[0].box.tolist(), prediction.candidates[0].score


def test_a_frozen_encoder_stays_out_of_the_run(command, tmp_path):
    assert main(command(tmp_path / "run", "--steps", 1)) == 0
    assert not any("text_model" in key for key in load_file(tmp_path / "run/state.safetensors"))
    first, second = (answer(Run(tmp_path / "run").load_model("cpu", "fp32")) for _ in range(2))
    assert first == second


def test_a_fine_tuned_encoder_moves_at_its_own_rate_and_resumes_exactly(command, encoder, tmp_path):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    assert main(command(resumed, *FINE_TUNE, "--steps", 1)) == 0
    pretrained = load_file(encoder / "model.safetensors")[WEIGHT]
    change = load_file(resumed / "last.safetensors")[f"text_model.{WEIGHT}"] - pretrained
    # Adam's first step is as large as the rate, and the warm-up starts at 5% of it.
    assert change.abs().max().item() == pytest.approx(0.05 * 1e-4, rel=0.05)

    for out in (whole, resumed):
        assert main(command(out, *FINE_TUNE, "--steps", 2)) == 0
    assert (whole / "state.safetensors").read_bytes() == (resumed / "state.safetensors").read_bytes()
    model = Run(whole).load_model("cpu", "fp32")
    saved = load_file(whole / "last.safetensors")[f"text_model.{WEIGHT}"]
    assert torch.equal(model.text_encoder.model.state_dict()[WEIGHT], saved)
    assert answer(model) == answer(model)


def test_two_processes_fine_tune(command, encoder, tmp_path):
    _, *arguments = command(tmp_path / "run", *FINE_TUNE, "--optimisation.micro-batch", 2, "--steps", 2)
    (job,) = torchrun(1, 2, ROOT / "tools/train.py", *arguments)
    assert job.wait(300) == 0
    saved = load_file(tmp_path / "run/last.safetensors")[f"text_model.{WEIGHT}"]
    assert not torch.equal(saved, load_file(encoder / "model.safetensors")[WEIGHT])


@pytest.mark.parametrize(("model_type", "precision"), [("bert", "fp32"), ("distilbert", "bf16")])
def test_every_part_takes_the_encoders_width_and_gets_a_gradient(
    tiny_run, write_encoder, model_type, precision
):
    text = TextEncoderConfig(name=str(write_encoder(model_type)), learning_rate=1e-4)
    config, store = (
        tiny_config("mcln_sparse_plus", box_stream="butd", text=text).model,
        Store(tiny_run / "data"),
    )
    model = config.build({"class_names": store.vocabulary.names})
    model.precision = precision
    model.initialise()
    batch = config.training_examples(store, ["rooms"], {}).batch([Group((0, 1), seed=1)])
    model(batch, batch.counts)["loss"].backward()
    assert [key for key, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []


def test_too_many_layers_are_refused_before_the_run_is_written(command, tmp_path, capsys):
    assert main(command(tmp_path / "run", "--model.text.layers", 12)) == 1
    assert "has only 2" in capsys.readouterr().err
    assert not (tmp_path / "run/run.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "distilbert/distilbert-base-uncased",
        "sentence-transformers/all-MiniLM-L6-v2",
    ],
)
def test_published_encoders_learn_the_rooms_and_answer_the_same_on_each_load(name, tmp_path):
    assert (
        main(["train", "mcln_sparse_plus", "--demo", "--out", str(tmp_path), "--model.text.name", name]) == 0
    )
    figures = []
    for _ in range(2):
        run = Run(tmp_path)
        model = run.load_model()
        figures.append(
            (Evaluation(Store(run.store_path), "rooms", "val", "region").main_metrics(model), answer(model))
        )
    print(name, figures[0][0])
    assert figures[0] == figures[1]
    assert figures[0][0]["box_acc25"] >= 75 and figures[0][0]["miou"] >= 60  # as for RoBERTa
