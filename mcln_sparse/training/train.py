"""Start or resume a run."""

import logging
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import torch

from mcln_sparse import processes
from mcln_sparse.data.store import Store
from mcln_sparse.errors import UserError
from mcln_sparse.evaluation.evaluator import Evaluation
from mcln_sparse.models.base import Precision
from mcln_sparse.scans.alignment import measure_scenes
from mcln_sparse.training.checkpoint import STATE, Progress, load_checkpoint
from mcln_sparse.training.config import Config
from mcln_sparse.training.config_json import differences, to_plain
from mcln_sparse.training.devices import choose_device, choose_precision
from mcln_sparse.training.loading import StepBatches
from mcln_sparse.training.loop import JobOptions, Trainer
from mcln_sparse.training.run import DEMO_STORE, Run, exclusive, is_run, load_weights, read_tensors
from mcln_sparse.training.step import TrainStep

logger = logging.getLogger(__name__)

MEASURED_SCENES = 100


def train(
    config: Config,
    out: Path,
    store_path: Path | None,
    *,
    options: JobOptions | None = None,
    device: str | None = None,
    precision: Precision | None = None,
    start_from: Run | None = None,
) -> Run:
    """Train into `out`, continuing what is there. Without a store, on built-in rooms kept in the run."""
    store = Store(store_path) if store_path else None
    with processes.joined(choose_device(device)) as own_device, ExitStack() as held:
        if processes.is_first():
            held.enter_context(exclusive(out))
            check_resumable(out, config)
            if store is None:
                from mcln_sparse.data.rooms import write_rooms

                write_rooms(out / DEMO_STORE, asdict(config.rooms))
        resuming = processes.gathered((out / STATE).exists())[0]
        store = store or Store(out / DEMO_STORE)

        datasets = (config.data.dataset, *config.data.also_train_on)
        inherited = Run(out) if resuming else start_from
        metadata = inherited.metadata if inherited else config.model.read_metadata(store, datasets)
        examples = config.model.training_examples(store, datasets, metadata)
        batches = StepBatches(examples, config.optimisation, config.seed)
        torch.manual_seed(config.seed)
        model = config.model.build(metadata).to(own_device)
        model.check_store(store)
        model.precision = choose_precision(precision, own_device)
        if start_from and not resuming:
            load_weights(model, read_tensors(start_from.weights_path()), start_from.weights_path())
            logger.info("Starting from %s.", start_from.weights_path())
        elif not resuming:
            model.initialise()
        validation = None
        if config.data.validation_split in store.splits(config.data.dataset):
            validation = Evaluation(store, config.data.dataset, config.data.validation_split, model.answers)
        else:
            logger.info("The store has no %s split, so nothing is validated.", config.data.validation_split)

        if processes.is_first() and not resuming:
            scene_ids = list(dict.fromkeys(scene_id for scene_id, _ in examples.keys))
            spread = scene_ids[:: max(len(scene_ids) // MEASURED_SCENES, 1)]
            statistics = measure_scenes(map(store.scene, spread))
            Run.create(out, config, metadata, statistics, store.path, len(examples.keys))
        processes.gathered(None)
        run = Run(out, trust_code=True)
        if run.record["examples"] != len(examples.keys):
            raise UserError(
                f"{out} was trained on {run.record['examples']:,} examples, and {store.path} gives "
                f"{len(examples.keys):,}. Resume with the same store, or fine-tune with --init."
            )

        train_step = TrainStep(model, config.optimisation)
        progress = load_checkpoint(run, model, train_step.optimiser) or Progress()
        if resuming and processes.is_first():
            run.save_weights(model, "last")  # a kill may have come between the state and this copy
        logger.info(
            "%s %s at step %d, on %d x %s in %s: %d sentences a step, %d steps an epoch, %.4g epochs.",
            *("Resuming" if resuming else "Starting", out, progress.step),
            *(processes.count(), own_device.type, model.precision),
            *(batches.step_size, batches.per_epoch, config.optimisation.epochs),
        )
        Trainer(run, train_step, batches, validation, progress, options or JobOptions()).train()
        return run


def check_resumable(out: Path, config: Config) -> None:
    """Refuse to continue a run under other settings. One that never saved anything may start afresh."""
    if not is_run(out) or not any(out.glob("*.safetensors")):
        return
    run = Run(out, trust_code=Run(out).names_only(config))
    if run.store_path is None:
        raise UserError(f"{out} is a converted checkpoint. Fine-tune it with --init {out} and a new --out.")
    if not (out / STATE).exists():
        raise UserError(
            f"{out} has weights but no {STATE}, so it cannot resume. Put that file back, or fine-tune with "
            f"--init {out} and a new --out."
        )
    # The micro-batch is a matter of memory, so it may follow the machine.
    optimisation = replace(config.optimisation, micro_batch=run.config.optimisation.micro_batch)
    if changed := differences(to_plain(run.config), to_plain(replace(config, optimisation=optimisation))):
        raise UserError(
            f"{out} was trained with other settings:\n  " + "\n  ".join(changed) + "\n"
            "Repeat its settings to resume it, or name a new folder with --out."
        )
