"""What `evaluate` does with a run: the table, the result files and a page of hits and misses."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mcln_sparse import processes
from mcln_sparse.data.store import Store
from mcln_sparse.defaults import PAGE_CANDIDATES
from mcln_sparse.errors import UserError
from mcln_sparse.evaluation.evaluator import Evaluation
from mcln_sparse.evaluation.placement import PlacedScene
from mcln_sparse.evaluation.protocol import Outcome
from mcln_sparse.evaluation.reports import write_predictions, write_submission
from mcln_sparse.files import write_json
from mcln_sparse.models.base import GroundingModel, Precision
from mcln_sparse.scans.points import box_around
from mcln_sparse.structures import Candidate, Scene
from mcln_sparse.training.devices import choose_device
from mcln_sparse.training.run import Run, Weights
from mcln_sparse.viewer import Answer, View, write_page

PAGE_SCENES = 6
PAGE_EXAMPLES = 3
"""Hits, and as many misses, for each scene on the page."""


def evaluate_run(
    run: Run,
    *,
    store_path: Path | None = None,
    dataset: str | None = None,
    split: str = "val",
    protocol: str = "official",
    which: Weights | None = None,
    out: Path | None = None,
    device: str | None = None,
    precision: Precision | None = None,
) -> str | None:
    """Write the result files. The first process returns the report to print."""
    if (store_path := store_path or run.store_path) is None:
        raise UserError(f"{run.path} was not trained on a store of ours. Name one with --data.")
    store, dataset = Store(store_path), dataset or run.config.data.dataset
    out = out or run.path / "results" / f"{dataset}-{split}-{protocol}"
    with processes.joined(choose_device(device)) as own_device:
        model = run.load_model(own_device, precision, which)
        model.check_store(store)
        evaluation = Evaluation(store, dataset, split, model.answers, protocol)
        out.mkdir(parents=True, exist_ok=True)  # before the work, in case it cannot be made
        outcomes = evaluation.outcomes(model)
        if not processes.is_first():
            return None

    metrics = evaluation.protocol.summarise(outcomes)
    setting = {"protocol": protocol, "dataset": dataset, "split": split, "precision": model.precision}
    write_json(out / "metrics.json", setting | metrics)
    write_predictions(out / "predictions.jsonl", outcomes)
    title = f"{run.weights_path(which)} on {dataset} {split}, in {model.precision}"
    lines = [title, evaluation.protocol.table(metrics), "", f"Figures: {out / 'metrics.json'}"]
    if (dataset, split) == ("scanrefer", "test"):
        write_submission(out / "submission.zip", outcomes, store.vocabulary)
        lines.append(f"For the ScanRefer server: {out / 'submission.zip'}")
    write_page(
        out / "results.html", f"{run.path.name} on {dataset} {split}", sample_views(model, store, outcomes)
    )
    return "\n".join([*lines, f"Page: {out / 'results.html'}"])


def sample_views(model: GroundingModel, store: Store, outcomes: Sequence[Outcome]) -> list[View]:
    rng = np.random.default_rng(0)
    scene_ids = list(dict.fromkeys(outcome.sentence.scene_id for outcome in outcomes))
    views = []
    for index in sorted(rng.permutation(len(scene_ids))[:PAGE_SCENES]):
        scene = store.scene(scene_ids[index])
        own = [outcome for outcome in outcomes if outcome.sentence.scene_id == scene.scene_id]
        shuffled = [own[i] for i in rng.permutation(len(own))]
        shown = [o for hit in (True, False) for o in [o for o in shuffled if o.hit == hit][:PAGE_EXAMPLES]]
        placed = PlacedScene(scene)
        texts = [outcome.sentence.text for outcome in shown]
        predictions = map(placed.restore, model.predict(model.encode(placed.scene), texts, PAGE_CANDIDATES))
        answers = [
            Answer(outcome.sentence.text, prediction, truth(scene, outcome), note(scene, outcome))
            for outcome, prediction in zip(shown, predictions, strict=True)
        ]
        views.append(View(scene.scene_id, scene.xyz, scene.rgb, answers))
    return views


def truth(scene: Scene, outcome: Outcome) -> Candidate | None:
    if scene.instances is None or not (mask := scene.instances == outcome.sentence.object_id).any():
        return None
    return Candidate(box=box_around(scene.xyz[mask]), score=1.0, mask=mask)


def note(scene: Scene, outcome: Outcome) -> str:
    if scene.instances is None:
        return ""
    overlaps = [
        f"{name[:-4]} IoU {value:.2f}" for name, value in outcome.measures.items() if name.endswith("_iou")
    ]
    return ", ".join(["hit" if outcome.hit else "miss", *overlaps])
