"""Full-size MCLN: a new scene, a new cloud, evaluation, training and training's peak memory."""

import resource
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import torch

from mcln_sparse.benchmark.inputs import dense_room, loose_cloud
from mcln_sparse.data.rooms import DATASET
from mcln_sparse.data.store import Store
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.errors import UserError
from mcln_sparse.evaluation.overlap import OverlapProtocol
from mcln_sparse.inference.grounder import Grounder
from mcln_sparse.models.base import GroundingModel, Precision
from mcln_sparse.models.mcln.model import MclnConfig
from mcln_sparse.ops import plain_torch
from mcln_sparse.scans.aligned_scan import align_scan
from mcln_sparse.scans.alignment import SCANNET_STATISTICS
from mcln_sparse.scans.scan import scan_from_array
from mcln_sparse.training.config import Config, load_config
from mcln_sparse.training.devices import choose_device
from mcln_sparse.training.loading import StepBatches
from mcln_sparse.training.step import TrainStep

MEMORY_BATCH = 16
NEW_ROOMS = 6
"""The first warms up."""


@dataclass(frozen=True)
class Subject:
    """A shipped config, as it runs by default or as a `baseline`."""

    name: str
    device: str
    precision: Precision
    store: Path
    text_encoder: Path
    baseline: bool = False
    """Plain torch operators, one sentence a scene and no cached text, as the authors' code works."""

    def config(self) -> Config:
        config = load_config(self.name)
        if not isinstance(model := config.model, MclnConfig):
            raise UserError(f"The benchmark times MCLN, and {self.name} is another model.")
        text = replace(model.text, name=str(self.text_encoder), dropout=self.baseline)
        examples = replace(model.examples, sentences_per_scene=1) if self.baseline else model.examples
        return replace(config, model=replace(model, text=text, examples=examples))

    def model(self) -> GroundingModel:
        torch.manual_seed(0)
        config = self.config().model
        model = config.build(config.read_metadata(Store(self.store), [DATASET])).to(
            choose_device(self.device)
        )
        model.precision = self.precision
        return model

    def seconds(self, work: Callable[[int], object], repeats: int) -> float:
        """The median of `repeats` runs after one that warms up. `work` is given the run's number."""
        times = []
        with plain_torch() if self.baseline else nullcontext():
            for run in range(1 + repeats):
                start = time.perf_counter()
                work(run)
                if torch.device(self.device).type == "cuda":
                    torch.cuda.synchronize(self.device)
                times.append(time.perf_counter() - start)
        return median(times[1:])


def time_unit() -> float:
    """Seconds for the best of eight float32 products of two 2048 x 2048 matrices, on the CPU."""
    a, b = torch.randn(2, 2048, 2048)
    best = float("inf")
    for _ in range(8):
        start = time.perf_counter()
        torch.mm(a, b)
        best = min(best, time.perf_counter() - start)
    return best


def time_new_scene(subject: Subject) -> float:
    model, rooms = subject.model().eval(), [dense_room(index) for index in range(NEW_ROOMS)]
    return subject.seconds(
        lambda i: model.predict(model.encode(rooms[i][0]), [rooms[i][1][0].text]), NEW_ROOMS - 1
    )


def time_new_cloud(subject: Subject) -> float:
    """One sentence through `Grounder`, which is told neither the up axis nor the unit."""
    grounder = Grounder(subject.model().eval(), SCANNET_STATISTICS)
    clouds = [loose_cloud(index) for index in range(NEW_ROOMS)]
    texts = [dense_room(index)[1][0].text for index in range(NEW_ROOMS)]
    return subject.seconds(lambda i: grounder.ground(grounder.encode(clouds[i]), texts[i]), NEW_ROOMS - 1)


def time_preparation(subject: Subject) -> float:
    """The part of `time_new_cloud` that comes before the network: strays, alignment and superpoints."""
    clouds = [loose_cloud(index) for index in range(NEW_ROOMS)]
    return subject.seconds(
        lambda i: align_scan(scan_from_array(clouds[i]), SCANNET_STATISTICS), NEW_ROOMS - 1
    )


def time_evaluation(subject: Subject) -> float:
    """Seconds a sentence, with the scene's encoding and the scoring included."""
    model, rooms = subject.model().eval(), [dense_room(index) for index in range(3)]
    protocol = OverlapProtocol("official", find_dataset(DATASET), Store(subject.store).vocabulary)

    def evaluate(index: int) -> None:
        scene, sentences = rooms[index]
        for together in [[sentence] for sentence in sentences] if subject.baseline else [sentences]:
            protocol.score_scene(model, scene, together)

    return subject.seconds(evaluate, 2) / len(rooms[0][1])


def time_training(subject: Subject, batch: int | None = None) -> float:
    """Seconds a sentence in the first epoch, with loading done in the same process.

    A step is one micro-batch, so the optimiser's share is larger than in the shipped recipe.
    """
    config, model = subject.config(), subject.model()
    batch = batch or config.optimisation.micro_batch
    optimisation = replace(config.optimisation, global_batch=batch, micro_batch=batch)
    examples = config.model.training_examples(Store(subject.store), [DATASET], {})
    batches, train_step = StepBatches(examples, optimisation, seed=0), TrainStep(model, optimisation)
    repeats = 10 if model.device.type == "cuda" else 3
    return subject.seconds(lambda step: train_step.step(batches.step(step), 1.0), repeats) / batch


def peak_training_bytes(subject: Subject) -> int:
    """Call it in a new process: on the CPU it reads the peak of the whole process."""
    time_training(subject, MEMORY_BATCH)
    if torch.device(subject.device).type == "cuda":
        torch.cuda.reset_peak_memory_stats(subject.device)  # the kernels' first-use checks ran plain torch
        time_training(subject, MEMORY_BATCH)
        return torch.cuda.max_memory_allocated(subject.device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
