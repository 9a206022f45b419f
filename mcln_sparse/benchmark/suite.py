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
    "cloud": model.time_new_cloud,
    "evaluation": model.time_evaluation,
    "training": model.time_training,
}
RELEASE_UNITS = {"scene": 5.5, "cloud": 5.5, "evaluation": 4.8, "training": 14.1}
"""The authors' code at its best on 2 CPU threads, measured outside this project (docs/performance.md).

It cannot prepare a cloud, so its figure for one is that of an aligned scene with its superpoints given.
"""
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
    times = {"seconds": seconds}
    if part == "cloud":
        times["preparation_seconds"] = model.time_preparation(subject)
    if subject.device != "cpu":
        baseline = TIMINGS[part](replace(subject, precision="fp32", baseline=True))
        return {**times, "baseline": "plain torch fp32", "speedup": baseline / seconds}
    unit = model.time_unit()  # anew, as a shared machine's speed drifts
    units = {name.replace("seconds", "units"): value / unit for name, value in times.items()}
    return {**times, **units, "baseline": "the release", "speedup": RELEASE_UNITS[part] / units["units"]}


def _time_cells(row: dict[str, Any], share: float = 1) -> list[str]:
    return [f"{1000 * share * row['seconds']:.1f}", f"{share * row['units']:.2f}" if "units" in row else "-"]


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
            figures = [*_time_cells(row), f"{row['speedup']:.1f}x"]
            rows.append([row["work"], row["config"], *figures, row["baseline"]])
            if "preparation_seconds" in row:
                share = row["preparation_seconds"] / row["seconds"]
                for name, part in (("preparation", share), ("network", 1 - share)):
                    rows.append([f"  {name}", row["config"], *_time_cells(row, part), "-", "-"])
    tables = [rows]
    names = ("subject", "points", "work", "engine", "precision")
    tables.append([[*names, "ms", "speed-up", "over"]])
    for row in results.get("engines", ()):
        figures = [f"{1000 * row['seconds']:.1f}", f"{row['speedup']:.1f}x"]
        tables[-1].append([*(str(row[name]) for name in names), *figures, row["baseline"]])
    return "\n\n".join(["\n".join(lines), *(align_columns(table) for table in tables if len(table) > 1)])
