"""Train and score several configs over several seeds at an equal budget."""

import json
import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from mcln_sparse.data.rooms import write_rooms
from mcln_sparse.data.store import Store
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.errors import UserError
from mcln_sparse.evaluation.evaluator import Evaluation
from mcln_sparse.files import write_json
from mcln_sparse.models.base import Precision
from mcln_sparse.training.config import Config
from mcln_sparse.training.config_json import checked, differences
from mcln_sparse.training.devices import choose_device, choose_precision
from mcln_sparse.training.loading import StepBatches
from mcln_sparse.training.log import LOG, read_entries
from mcln_sparse.training.loop import JobOptions
from mcln_sparse.training.run import DEMO_STORE
from mcln_sparse.training.step import TrainStep
from mcln_sparse.training.train import build_model, check_resumable, train

logger = logging.getLogger(__name__)

TRIAL_STEPS = 15
Figures = dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Everything is kept under `out`, so the same comparison continues where it stopped."""

    out: Path
    store_path: Path | None
    """None for the built-in rooms."""
    split: str = "val"
    minutes: float | None = None
    """Give each run this much time. Without it, all see the same number of sentences."""
    device: str | None = None
    precision: Precision | None = None

    def run(self, configs: Mapping[str, Config], seeds: Sequence[int]) -> dict[str, list[Figures]]:
        """Each label's figures for each seed."""
        configs = {label: checked(config) for label, config in configs.items()}
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise UserError(f"--minutes is {self.minutes}. Give a number above 0.")
        budgets = {
            label: (find_dataset(c.data.dataset).name, c.rooms, self.minutes or c.optimisation.epochs)
            for label, c in configs.items()
        }
        if len(set(budgets.values())) > 1:
            raise UserError(
                f"{', '.join(budgets)} differ in their data set or epochs, so the budgets are not equal. "
                "Set --optimisation.epochs for all of them, or give --minutes."
            )
        if self.store_path is None:
            write_rooms(self.out / DEMO_STORE, asdict(next(iter(configs.values())).rooms))
        store = Store(self.store_path or self.out / DEMO_STORE)
        self.check_setting(store)
        results: dict[str, list[Figures]] = {label: [] for label in configs}
        for seed in seeds:  # outermost, so that an interrupted comparison has whole seeds
            for label, config in configs.items():
                config = self.fit_to_minutes(replace(config, seed=seed), self.out / label, store)
                results[label].append(self.score(config, self.out / label / f"seed{seed}", store))
        return results

    def check_setting(self, store: Store) -> None:
        """Saved figures and paces hold only for the data and the arithmetic that gave them."""
        device = choose_device(self.device)
        setting = {
            "store": str(store.path.resolve()) if self.store_path else DEMO_STORE,
            "device": device.type,
            "precision": choose_precision(self.precision, device),
        }
        path = self.out / "setting.json"
        if not path.exists():
            write_json(path, setting)
        elif changed := differences(json.loads(path.read_bytes()), setting):
            raise UserError(f"{self.out} holds another comparison ({'; '.join(changed)}). Name a new --out.")

    def fit_to_minutes(self, config: Config, folder: Path, store: Store) -> Config:
        """Set the epochs from a short trial, so that the schedule ends when the time does."""
        if self.minutes is None:
            return config
        if not (pace := folder / "pace.json").exists():
            write_json(pace, {"epochs_a_minute": self.measure_pace(config, store)})
        epochs = self.minutes * json.loads(pace.read_bytes())["epochs_a_minute"]
        return replace(config, optimisation=replace(config.optimisation, epochs=epochs))

    def measure_pace(self, config: Config, store: Store) -> float:
        """Epochs a minute. The same steps run twice: the first pass compiles kernels and caches the text."""
        datasets = (config.data.dataset, *config.data.also_train_on)
        metadata = config.model.read_metadata(store, datasets)
        examples = config.model.training_examples(store, datasets, metadata)
        batches = StepBatches(examples, config.optimisation, config.seed)
        model = build_model(config, metadata, store, choose_device(self.device), self.precision)
        train_step, ends = TrainStep(model, config.optimisation), []
        for step in batches.load([*range(TRIAL_STEPS)] * 2, JobOptions().workers_for(model.device)):
            train_step.step(step, config.optimisation.schedule.factor(0, config.optimisation.epochs, []))
            ends.append(time.perf_counter())
        seconds = (ends[-1] - ends[TRIAL_STEPS - 1]) / TRIAL_STEPS
        return 60 / seconds / batches.per_epoch

    def score(self, config: Config, folder: Path, store: Store) -> Figures:
        """Of the last weights: the best ones may have been chosen on the split that is scored."""
        check_resumable(folder, config)
        if not (saved := folder / f"figures-{self.split}.json").exists():
            logger.info("Training %s", folder)
            options = JobOptions(validate=False)
            run = train(
                config, folder, store.path, options=options, device=self.device, precision=self.precision
            )
            model, steps = run.load_model(self.device, self.precision, "last"), read_entries(folder / LOG)
            evaluation = Evaluation(store, config.data.dataset, self.split, model.answers)
            cost = {"epochs": steps[-1]["epoch"], "minutes": sum(step["seconds"] for step in steps) / 60}
            write_json(saved, evaluation.main_metrics(model) | cost)
        return json.loads(saved.read_bytes())
