"""The batches of each optimiser step. They depend only on the seed and the step, so a run resumes exactly."""

import math
import signal
from collections.abc import Iterable, Sequence

import numpy as np
from torch.utils.data import DataLoader, Dataset

from mcln_sparse import processes
from mcln_sparse.data.batching import Batch, Examples, Group, plan_epoch, split_step
from mcln_sparse.errors import UserError
from mcln_sparse.models.optimisation import Optimisation

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1)


class StepBatches(Dataset):
    """Item i holds this process's micro-batches of step i, counted from 0."""

    def __init__(self, examples: Examples, optimisation: Optimisation, seed: int) -> None:
        self.examples, self.seed = examples, seed
        self.rank, self.processes = processes.rank(), processes.count()
        self.step_size = min(optimisation.global_batch, len(examples.keys))
        if self.step_size < self.processes:
            raise UserError(
                f"A step has {self.step_size} sentences, too few for {self.processes} processes. Use fewer "
                "processes, a larger batch, or a store with more training sentences."
            )
        self.per_epoch = len(examples.keys) // self.step_size
        wanted = math.ceil(self.step_size / (self.processes * optimisation.micro_batch))
        self.accumulation = min(wanted, self.step_size // self.processes)
        self.micro_batches = self.processes * self.accumulation
        self.plans: dict[int, list[list[Group]]] = {}

    def step(self, step: int) -> list[Batch]:
        epoch, within = divmod(step, self.per_epoch)
        if epoch not in self.plans:
            rng = np.random.default_rng([self.seed, epoch])
            self.plans = {epoch: plan_epoch(self.examples, self.step_size, rng)}
        parts = split_step(self.plans[epoch][within], self.micro_batches)
        return [self.examples.batch(groups) for groups in parts[self.rank :: self.processes]]

    def __getitem__(self, step: int) -> list[Batch] | UserError:
        try:
            return self.step(step)
        except UserError as error:
            return error  # raised in a worker, it would come back wrapped in a traceback

    def load(self, steps: Sequence[int], workers: int) -> Iterable[list[Batch]]:
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=steps,
            num_workers=workers,
            collate_fn=_unchanged,
            worker_init_fn=_ignore_stop_signals,
        )
        for batches in loader:
            if isinstance(batches, UserError):
                raise batches
            yield batches


def _unchanged(batches: object) -> object:
    return batches


def _ignore_stop_signals(worker: int) -> None:
    """A scheduler signals every process of a job. The workers must outlive the last step."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
