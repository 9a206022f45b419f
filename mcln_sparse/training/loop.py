"""The training loop of every model: steps, validation, checkpoints and stopping on a signal."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from tqdm import tqdm

from mcln_sparse import processes
from mcln_sparse.errors import Interrupted
from mcln_sparse.evaluation.evaluator import Evaluation
from mcln_sparse.models.optimisation import Optimisation
from mcln_sparse.settings import NonNegative, NonNegativeInt, PositiveInt, Settings
from mcln_sparse.training.checkpoint import Progress, save_checkpoint
from mcln_sparse.training.loading import STOP_SIGNALS, StepBatches
from mcln_sparse.training.log import TrainingLog
from mcln_sparse.training.run import Run
from mcln_sparse.training.step import TrainStep

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class JobOptions(Settings):
    """Settings of one job. They do not change what is learnt, so they may differ when a run resumes."""

    steps: PositiveInt | None = None
    """End after this optimiser step."""
    save_every_steps: PositiveInt | None = None
    save_every_minutes: NonNegative = 15
    workers: NonNegativeInt | None = None
    """Loader processes. By default 4 beside a GPU, and none where the CPU trains."""
    validate: bool = True
    """False skips validation, unless the learning-rate schedule needs its scores."""

    def workers_for(self, device: torch.device) -> int:
        return self.workers if self.workers is not None else 4 * (device.type == "cuda")


class Trainer:
    def __init__(
        self,
        run: Run,
        train_step: TrainStep,
        batches: StepBatches,
        validation: Evaluation | None,
        progress: Progress,
        options: JobOptions,
    ) -> None:
        self.run, self.train_step, self.batches, self.validation = run, train_step, batches, validation
        self.progress, self.options, self.model = progress, options, train_step.model
        self.config: Optimisation = train_step.config
        self.final_step = max(round(self.config.epochs * batches.per_epoch), 1)
        self.log = (
            TrainingLog(run.path, progress.step, progress.validated_step) if processes.is_first() else None
        )
        self.saved_at, self.signalled = time.monotonic(), False

    def train(self) -> None:
        options, progress = self.options, self.progress
        last = min(options.steps or self.final_step, self.final_step)
        workers = options.workers_for(self.model.device)
        bar = tqdm(
            total=last, initial=progress.step, desc="train", unit="step", disable=not processes.is_first()
        )
        with self.catching_signals(), bar:
            began = time.perf_counter()
            for batches in self.batches.load(range(progress.step, last), workers):
                loading = time.perf_counter() - began
                self.validate_if_due()
                began = time.perf_counter() - loading
                seeds = np.random.SeedSequence([self.batches.seed, progress.step, processes.rank()])
                torch.manual_seed(int(seeds.generate_state(1)[0]))
                epoch = progress.step / self.batches.per_epoch
                factor = self.config.schedule.factor(epoch, self.config.epochs, progress.scores)
                values = self.train_step.step(batches, factor)
                progress.step += 1
                if self.log:
                    spent = {
                        "epoch": progress.step / self.batches.per_epoch,
                        "seconds": time.perf_counter() - began,
                    }
                    self.log.add_step(progress.step, values | spent)
                bar.set_postfix(epoch=f"{epoch:.1f}", loss=f"{values['loss']:.3f}", refresh=False)
                bar.update()
                self.save_if_due(last)
                began = time.perf_counter()
            if options.steps is None:
                self.validate_if_due()

    def validate_if_due(self) -> None:
        progress, step = self.progress, self.progress.step
        due = step % (self.batches.per_epoch * self.config.validate_every) == 0 or step == self.final_step
        if self.validation is None or not due or step == progress.validated_step:
            return
        figures = self.validation.main_metrics(self.model.eval())
        score = figures["score"]
        if self.log:
            self.log.add_validation(step, figures)
            logger.info(
                "Step %d: %s", step, ", ".join(f"{name} {value:.1f}" for name, value in figures.items())
            )
            if score >= max(progress.scores, default=score):
                self.run.save_weights(self.model, "best")
        progress.scores.append(score)
        progress.validated_step = step
        self.save()

    def save_if_due(self, last: int) -> None:
        step, every = self.progress.step, self.options.save_every_steps
        overdue = time.monotonic() - self.saved_at > 60 * self.options.save_every_minutes
        # Signals and clocks differ among processes. If one process wants to save or stop, all do.
        votes = processes.summed({"stop": float(self.signalled), "overdue": float(overdue)})
        if (
            any(votes.values())
            or step == last
            or step % self.batches.per_epoch == 0
            or (every and step % every == 0)
        ):
            self.save()
        if votes["stop"]:
            processes.gathered(None)  # torchrun kills the rest once one process ends, so wait for the save
            raise Interrupted(f"Saved {self.run.path} at step {step}. The same command resumes it.")

    def save(self) -> None:
        if processes.is_first():
            save_checkpoint(self.run, self.model, self.train_step.optimiser, self.progress)
        self.saved_at = time.monotonic()

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        def note(*_: object) -> None:
            self.signalled = True

        handlers = {number: signal.signal(number, note) for number in STOP_SIGNALS}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
            if self.log:
                self.log.close()
