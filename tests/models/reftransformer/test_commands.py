import json
from dataclasses import replace

import numpy as np
import pytest

from mcln_sparse import Grounder
from mcln_sparse.cli import main
from mcln_sparse.data.rooms import RELATION_DECIDES, guessing_accuracy
from mcln_sparse.errors import UserError
from mcln_sparse.training.config import Config, load_config, shipped_configs
from mcln_sparse.training.config_json import from_plain, to_plain
from mcln_sparse.training.loop import JobOptions
from mcln_sparse.training.train import train


def short_config(name):
    config = load_config(name).for_demo()
    return replace(config, optimisation=replace(config.optimisation, epochs=2, validate_every=1))


def evaluate(run, *options):
    assert main(["evaluate", str(run), "--out", str(run / "scored"), *map(str, options)]) == 0
    return json.loads((run / "scored/metrics.json").read_text())


@pytest.fixture(scope="module")
def run(store, tmp_path_factory):
    return train(short_config("reftransformer_nr3d"), tmp_path_factory.mktemp("run"), store.path).path


def test_evaluate_writes_accuracy_and_predictions(run, store, capsys):
    metrics = evaluate(run)
    rows = list(map(json.loads, (run / "scored/predictions.jsonl").read_text().splitlines()))
    assert [row["text"] for row in rows] == [row.text for row in store.sentences("rooms", "val")]
    hits = [chosen == row["object_id"] for row in rows for chosen in row["chosen"]]
    assert len(hits) == 5 * metrics["count"] and "box" not in metrics
    assert metrics["accuracy"] == pytest.approx(100 * np.mean(hits))
    assert f"{metrics['accuracy']:.1f} ± " in capsys.readouterr().out


def test_a_resumed_run_ends_with_the_same_weights(run, store, tmp_path):
    for steps in (1, None):
        train(short_config("reftransformer_nr3d"), tmp_path, store.path, options=JobOptions(steps=steps))
    assert (tmp_path / "last.safetensors").read_bytes() == (run / "last.safetensors").read_bytes()


def test_grounder_answers_with_the_users_instance_ids(run, store):
    grounder, scene = Grounder.load(run), store.scene(store.scene_ids("val")[0])
    scan, ids = (
        np.hstack([scene.xyz, scene.rgb]),
        np.where(scene.instances < 0, -1, 100 + 7 * scene.instances),
    )
    found = grounder.ground(grounder.encode(scan, instances=ids), "the chair")
    assert np.array_equal(found.mask, ids == found.object_id)
    with pytest.raises(UserError, match="--instances"):
        grounder.encode(scan)


def test_the_voxel_encoder_trains_by_a_change_of_config(store, tmp_path):
    train(short_config("reftransformer_sparse"), tmp_path, store.path, options=JobOptions(steps=1))
    assert evaluate(tmp_path, "--split", "tune")["count"] == 27


def test_the_shipped_configs_differ_and_survive_saving():
    configs = [load_config(name) for name in shipped_configs() if "reftransformer" in name]
    assert len(set(configs)) == len(configs) == 13
    assert all(from_plain(to_plain(config), Config) == config for config in configs)


@pytest.mark.slow
@pytest.mark.parametrize("dataset", ["nr3d", "sr3d"])
def test_full_size_configs_run_on_scannets_layout(dataset, rooms_store, tmp_path, capsys):
    command = ["train", f"reftransformer_{dataset}", "--data", str(rooms_store), "--out", str(tmp_path)]
    assert main([*command, "--steps", "2"]) == 0
    assert evaluate(tmp_path)["dataset"] == dataset
    assert "view-independent" in capsys.readouterr().out


@pytest.mark.slow
def test_the_demo_learns_relations(tmp_path):
    assert main(["train", "reftransformer_nr3d", "--demo", "--out", str(tmp_path)]) == 0
    metrics, oracle = evaluate(tmp_path), guessing_accuracy("val", 60).colour_oracle_on_relations
    assert metrics["accuracy"] >= 80
    assert metrics["subsets"][RELATION_DECIDES]["accuracy"] >= oracle + 25
