"""What `evaluate` does with a run: the table, the result files and a page of hits and misses."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mcln_sparse import processes
from mcln_sparse.data.store import Store
from mcln_sparse.datasets.base import ProtocolName
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.defaults import PAGE_CANDIDATES
from mcln_sparse.errors import UserError
from mcln_sparse.evaluation.evaluator import Evaluation
from mcln_sparse.evaluation.placement import PlacedScene
from mcln_sparse.evaluation.protocol import Outcome
from mcln_sparse.evaluation.reports import write_predictions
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
    protocol: ProtocolName = "official",
    which: Weights | None = None,
    out: Path | None = None,
    device: str | None = None,
    precision: Precision | None = None,
) -> str | None:
    """Write the result files. The first process returns the report to print."""
    if (store_path := store_path or run.store_path) is None:
        raise UserError(f"{run.path} was not trained on a store of ours. Name one with --data.")
    store, data = Store(store_path), run.config.data
    chosen = find_dataset(dataset or data.dataset, data.dataset, *data.also_train_on)
    dataset = chosen.name
    out = out or run.path / "results" / f"{dataset}-{split}-{protocol}"
    with processes.joined(choose_device(device)) as own_device:
        model = run.load_model(own_device, precision, which)
        model.check_store(store)
        evaluation = Evaluation(store, chosen, split, model.answers, protocol)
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
    answers = [(outcome.sentence, box) for outcome in outcomes for box in outcome.boxes]
    if submission := chosen.write_submission(out, split, answers, store.vocabulary):
        lines.append(f"For the benchmark's server: {submission}")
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
        count = max(PAGE_CANDIDATES, *(len(outcome.boxes) for outcome in shown))
        predictions = map(placed.restore, model.predict(model.encode(placed.scene), texts, count))
        answers = [
            Answer(outcome.sentence.text, prediction, truth(scene, outcome), note(scene, outcome))
            for outcome, prediction in zip(shown, predictions, strict=True)
        ]
        views.append(View(scene.scene_id, scene.xyz, scene.rgb, answers))
    return views


def truth(scene: Scene, outcome: Outcome) -> Candidate | None:
    """Several targets are drawn as one mask, with one box around them all."""
    if scene.instances is None or not (mask := np.isin(scene.instances, outcome.sentence.object_ids)).any():
        return None
    return Candidate(box=box_around(scene.xyz[mask]), score=1.0, mask=mask)


def note(scene: Scene, outcome: Outcome) -> str:
    if scene.instances is None:
        return ""
    details = [
        f"{name[:-4]} IoU {value:.2f}" for name, value in outcome.measures.items() if name.endswith("_iou")
    ]
    if f1 := outcome.measures.get("f1"):
        counts = f"{len(outcome.sentence.object_ids)} true, {len(outcome.boxes)} predicted"
        details += [counts, f"F1@0.25 {f1['at25']:.2f}"]
    return ", ".join(["hit" if outcome.hit else "miss", *details])
