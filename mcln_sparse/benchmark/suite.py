"""Run the chosen timings and lay them out."""

import logging
import multiprocessing
import platform
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from mcln_sparse.benchmark import inputs, model
from mcln_sparse.benchmark.sparse_engines import time_engines
from mcln_sparse.models.base import Precision
from mcln_sparse.tables import align_columns
from mcln_sparse.training.devices import choose_device, choose_precision

logger = logging.getLogger(__name__)

TIMINGS = {
    "scene": model.time_new_scene,
    "evaluation": model.time_evaluation,
    "training": model.time_training,
}
RELEASE_UNITS = {"scene": 6.5, "evaluation": 5.7, "training": 14.4}
"""The authors' code on 2 CPU threads, measured once outside this project (docs/performance.md)."""
STORE_ROOMS = 12


def run_benchmark(
    parts: Sequence[str], configs: Sequence[str], device_name: str | None, precision: Precision | None
) -> dict[str, Any]:
    device = choose_device(device_name)
    precision = choose_precision(precision, device)
    results: dict[str, Any] = {
        "device": torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"{platform.machine()} CPU",
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
        "precision": precision,
        "unit_seconds": model.time_unit(),
        "model": [],
    }
    if measured := [part for part in parts if part != "engines"]:
        with tempfile.TemporaryDirectory() as folder:
            store = inputs.write_store(Path(folder, "store"), STORE_ROOMS)
            inputs.write_text_encoder(Path(folder, "text"), store)
            for part in measured:
                for name in configs:
                    logger.info("Measuring %s: %s", name, part)
                    subject = model.Subject(name, str(device), precision, store.path, Path(folder, "text"))
                    results["model"].append({"work": part, "config": name, **measure(part, subject)})
    if "engines" in parts:
        logger.info("Measuring the sparse engines")
        results["engines"] = time_engines(inputs.room_points, device)
    return results


def measure(part: str, subject: model.Subject) -> dict[str, Any]:
    if part == "memory":
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            return {"gigabytes": fresh.submit(model.peak_training_bytes, subject).result() / 1e9}
    seconds = TIMINGS[part](subject)
    if subject.device != "cpu":
        baseline = TIMINGS[part](replace(subject, precision="fp32", baseline=True))
        return {"seconds": seconds, "baseline": "plain torch fp32", "speedup": baseline / seconds}
    units = seconds / model.time_unit()  # anew, as a shared machine's speed drifts
    return {
        "seconds": seconds,
        "units": units,
        "baseline": "the release",
        "speedup": RELEASE_UNITS[part] / units,
    }


def describe(results: dict[str, Any]) -> str:
    lines = [
        "{device}, {threads} threads, torch {torch}, {precision}; ".format_map(results)
        + f"a unit is {1000 * results['unit_seconds']:.1f} ms"
    ]
    rows = [["work", "config", "ms a sentence", "units", "speed-up", "over"]]
    for row in results["model"]:
        if "gigabytes" in row:
            lines.append(
                f"{row['config']} trains {model.MEMORY_BATCH} sentences in {row['gigabytes']:.1f} GB"
            )
        else:
            units = f"{row['units']:.2f}" if "units" in row else "-"
            figures = [f"{1000 * row['seconds']:.1f}", units, f"{row['speedup']:.1f}x"]
            rows.append([row["work"], row["config"], *figures, row["baseline"]])
    tables = [rows]
    names = ("subject", "points", "work", "engine", "precision")
    tables.append([[*names, "ms", "speed-up", "over"]])
    for row in results.get("engines", ()):
        figures = [f"{1000 * row['seconds']:.1f}", f"{row['speedup']:.1f}x"]
        tables[-1].append([*(str(row[name]) for name in names), *figures, row["baseline"]])
    return "\n\n".join(["\n".join(lines), *(align_columns(table) for table in tables if len(table) > 1)])
