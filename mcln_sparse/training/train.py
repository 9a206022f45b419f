"""Start or resume a run."""

import logging
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from mcln_sparse import processes
from mcln_sparse.data.store import Store
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.errors import UserError
from mcln_sparse.evaluation.evaluator import Evaluation
from mcln_sparse.models.base import GroundingModel, Metadata, Precision
from mcln_sparse.scans.alignment import SceneStatistics, measure_scenes
from mcln_sparse.training.checkpoint import STATE, Progress, load_checkpoint
from mcln_sparse.training.config import Config
from mcln_sparse.training.config_classes import UntrustedCodeError
from mcln_sparse.training.config_json import checked, differences, from_plain, to_plain
from mcln_sparse.training.devices import choose_device, choose_precision
from mcln_sparse.training.loading import StepBatches
from mcln_sparse.training.loop import JobOptions, Trainer
from mcln_sparse.training.run import CODE, DEMO_STORE, Run, exclusive, is_run
from mcln_sparse.training.run_format import FORMAT_VERSION
from mcln_sparse.training.step import TrainStep
from mcln_sparse.training.user_code import same_code
from mcln_sparse.training.warm_start import origin_of, warm_start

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
    config = checked(config)
    options = from_plain(asdict(options or JobOptions()), JobOptions, source="An option")
    store = Store(store_path) if store_path else None
    with processes.joined(choose_device(device)) as own_device, ExitStack() as held:
        if processes.is_first():
            held.enter_context(exclusive(out))
            check_resumable(out, config, start_from)
            if store is None:
                from mcln_sparse.data.rooms import write_rooms

                write_rooms(out / DEMO_STORE, asdict(config.rooms))
        resuming = processes.gathered((out / STATE).exists())[0]
        store = store or Store(out / DEMO_STORE)

        datasets = (config.data.dataset, *config.data.also_train_on)
        metadata = Run(out).metadata if resuming else config.model.read_metadata(store, datasets)
        if start_from and not resuming:
            # The weights depend on the rest, such as the word list. Class rows can be matched by name.
            metadata |= start_from.metadata | {"class_names": metadata["class_names"]}
        examples = config.model.training_examples(store, datasets, metadata)
        batches = StepBatches(examples, config.optimisation, config.seed)
        model = build_model(config, metadata, store, own_device, precision)
        if start_from and not resuming:
            warm_start(model, start_from)
        elif not resuming:
            model.initialise()
        validation = None
        if not (options.validate or config.optimisation.schedule.reads_scores):
            logger.info("Validation is turned off.")
        elif config.data.validation_split in find_dataset(config.data.dataset).splits(store):
            validation = Evaluation(store, config.data.dataset, config.data.validation_split, model.answers)
        else:
            logger.info("The store has no %s split, so nothing is validated.", config.data.validation_split)

        if resuming:
            _check_batches(Run(out), config, batches, store)
        if processes.is_first() and not resuming:
            scene_ids = list(dict.fromkeys(scene_id for scene_id, _ in examples.keys))
            spread = scene_ids[:: max(len(scene_ids) // MEASURED_SCENES, 1)]
            statistics = measure_scenes(map(store.scene, spread))
            _write_run(
                out, config, metadata, statistics, store, batches, origin=start_from and origin_of(start_from)
            )
        elif processes.is_first() and (old := Run(out)).record.format < FORMAT_VERSION:
            _write_run(out, config, metadata, old.scene_statistics, store, batches, origin_recorded=False)
        processes.gathered(None)
        run = Run(out, trust_code=True)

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
        Trainer(run, train_step, batches, validation, progress, options).train()
        return run


def build_model(
    config: Config, metadata: Metadata, store: Store, device: torch.device, precision: Precision | None
) -> GroundingModel:
    torch.manual_seed(config.seed)
    model = config.model.build(metadata).to(device)
    model.check_store(store)
    model.precision = choose_precision(precision, device)
    return model


def _write_run(
    out: Path,
    config: Config,
    metadata: Metadata,
    statistics: SceneStatistics,
    store: Store,
    batches: StepBatches,
    **origin: Any,
) -> None:
    counts = {"examples": len(batches.examples.keys), "micro_batches": batches.micro_batches}
    run = Run.create(out, config, metadata, statistics, store.path, **counts, **origin)
    try:
        _ = run.config
    except UserError as error:
        raise UserError(
            f"The run could not be opened later, because its copy of your code fails. {error}"
        ) from error


def _check_batches(run: Run, config: Config, batches: StepBatches, store: Store) -> None:
    record, examples = run.record, len(batches.examples.keys)
    if record.examples != examples:
        raise UserError(
            f"{run.path} was trained on {record.examples:,} examples, and {store.path} gives "
            f"{examples:,}. Resume with the same store, or fine-tune with --init."
        )
    if config.model.negatives_from_batch and record.micro_batches not in (None, batches.micro_batches):
        raise UserError(
            f"{run.path} split each step into {record.micro_batches} micro-batches, and this job would make "
            f"{batches.micro_batches}. Its contrastive losses take their negatives from one micro-batch, so "
            "they would change. Use the run's micro-batch and number of processes, or fine-tune with --init."
        )


def check_resumable(out: Path, config: Config, start_from: Run | None = None) -> None:
    """Refuse to continue a run under other settings. One that never saved anything may start afresh."""
    if not is_run(out) or not any(out.glob("*.safetensors")):
        return
    run = Run(out)
    if run.store_path is None:
        raise UserError(f"{out} is a converted checkpoint. Fine-tune it with --init {out} and a new --out.")
    if not (out / STATE).exists():
        raise UserError(
            f"{out} has weights but no {STATE}, so it cannot resume. Put that file back, or fine-tune with "
            f"--init {out} and a new --out."
        )
    if start_from:
        _check_origin(run, start_from)
    settings = to_plain(config, run.classes)  # the run can now use these classes without --trust-code
    remedy = f"`mcln train {out}` resumes it as it was. For a new run, name a new folder with --out."
    try:
        stored = to_plain(run.config)  # with defaults for the fields that were added since
    except UntrustedCodeError:
        stored = run.read_settings()
    # The micro-batch depends on the machine's memory, so it may change.
    stored["optimisation"]["micro_batch"] = config.optimisation.micro_batch
    if changed := differences(stored, settings):
        raise UserError(f"{out} was trained with other settings:\n  " + "\n  ".join(changed) + f"\n{remedy}")
    for name, source in run.classes.source_files().items():
        if (copy := out / CODE / name).exists() and not same_code(source, copy):
            raise UserError(f"{out} was trained with other code: {source} differs from {copy}. {remedy}")


def _check_origin(run: Run, start_from: Run) -> None:
    """The other run may have moved since, or may have been trained further."""
    old, new = run.record.origin, origin_of(start_from)
    if run.record.origin_recorded and not (old and (old.run == new.run or old.sha256 == new.sha256)):
        raise UserError(
            f"{run.path} did not start from {start_from.path}, but from {old.run if old else 'new weights'}. "
            f"Name a new folder with --out, or resume it with `mcln train {run.path}`."
        )
