"""Run under torchrun, or alone: one step's gradients and an evaluation, saved for comparison."""

import sys
from dataclasses import replace
from pathlib import Path

import torch

from mcln_sparse import processes
from mcln_sparse.data.store import Store
from mcln_sparse.evaluation.evaluator import Evaluation
from mcln_sparse.training.loading import StepBatches
from mcln_sparse.training.run import Run
from mcln_sparse.training.step import TrainStep
from tests.tiny import tiny_config


def measure(run, names):
    store, results = Store(run / "data"), {}
    for name in names:
        config = tiny_config(name, dropout=0, box_stream="butd")
        config = replace(
            config,
            model=replace(config.model, examples=replace(config.model.examples, sentences_per_scene=2)),
        )
        torch.manual_seed(0)
        model = config.model.build({"class_names": store.vocabulary.names})
        batches = StepBatches(config.model.training_examples(store, ["rooms"], {}), config.optimisation, 0)
        loss = TrainStep(model, config.optimisation).accumulate(batches.step(0))["loss"]
        gradients = {key: parameter.grad.clone() for key, parameter in model.named_parameters()}
        results[name] = {"loss": loss, "gradients": gradients, "buffers": dict(model.named_buffers())}
    evaluation = Evaluation(store, "rooms", "val", "region")
    outcomes = evaluation.outcomes(Run(run).load_model("cpu", "fp32"))
    results["metrics"] = evaluation.protocol.summarise(outcomes)
    results["boxes"] = [outcome.boxes[0].tolist() for outcome in outcomes]
    return results


if __name__ == "__main__":
    with processes.joined(torch.device("cpu")):
        results = measure(Path(sys.argv[1]), sys.argv[3:])
        if processes.is_first():
            torch.save(results, sys.argv[2])
