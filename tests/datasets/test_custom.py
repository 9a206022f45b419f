import ast
import json
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch

import mcln_sparse
from mcln_sparse.cli import main
from mcln_sparse.data.batching import Group
from mcln_sparse.data.store import Store
from mcln_sparse.datasets.catalogue import BENCHMARKS
from mcln_sparse.datasets.custom import CustomDataset
from mcln_sparse.errors import UserError
from mcln_sparse.models.mcln.matcher import match
from mcln_sparse.structures import Roles, Sentence
from mcln_sparse.training.config import Config, DataConfig, override
from tests.tiny import tiny_config

CONFIG = """
from dataclasses import dataclass, replace

from mcln_sparse.datasets.custom import CustomDataset
from mcln_sparse.structures import Sentence
from mcln_sparse.training.config import DataConfig
from tests.tiny import tiny_config

@dataclass(frozen=True, kw_only=True)
class Pairs(CustomDataset):
    name: str = "pairs"
    text: str = "two things"

    def read(self, store):
        for scene_id in store.scene_ids():
            for ids in [(), (0, 1)]:
                yield Sentence(scene_id=scene_id, object_ids=ids, ann_id=str(len(ids)), text=self.text)

config = replace(tiny_config(), data=DataConfig(dataset=Pairs(), also_train_on=("rooms", Pairs(name="more"))))
"""


@dataclass(frozen=True, kw_only=True)
class Listed(CustomDataset):
    name: str = "listed"
    targets: tuple[tuple[int, ...], ...] = ()
    scene_id: str = ""

    def read(self, store):
        scene_id, roles = self.scene_id or store.scene_ids("train")[0], Roles(main=[(4, 10)])
        for ids in self.targets:
            yield Sentence(scene_id=scene_id, object_ids=ids, ann_id="0", text="the things", roles=roles)


@pytest.fixture(scope="module")
def store(tiny_run):
    return Store(tiny_run / "data")


def test_nothing_outside_datasets_tests_a_data_sets_name():
    names, package = (
        {"own", "own_", "rooms", *(each.name for each in BENCHMARKS)},
        Path(mcln_sparse.__file__).parent,
    )

    def is_test(node):
        is_prefix_test = isinstance(node, ast.Call) and getattr(node.func, "attr", "").endswith("swith")
        return is_prefix_test or isinstance(node, ast.Compare | ast.MatchValue)

    found = [
        f"{path.name}:{node.lineno}"
        for path in set(package.rglob("*.py")) - set(package.glob("datasets/*.py"))
        for node in filter(is_test, ast.walk(ast.parse(path.read_bytes())))
        if any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    ]
    assert found == []


def test_a_config_files_data_set_trains_resumes_and_evaluates(store, tmp_path, require_extra):
    require_extra("en_core_web_sm")
    (config := tmp_path / "pairs.py").write_text(CONFIG)
    train = ["train", str(config), "--data", str(store.path), "--out", str(tmp_path / "run")]
    for steps in "12":
        assert main([*train, "--steps", steps, "--data.dataset.text", "both things"]) == 0
    assert main(["evaluate", str(tmp_path / "run"), "--trust-code", "--dataset", "more"]) == 0
    (path,) = tmp_path.glob("run/results/more-val-*/metrics.json")
    assert set(json.loads(path.read_text())["subsets"]) == {"no target", "several targets"}


@pytest.mark.parametrize("dataset", ["nr3d", Listed()])
def test_the_command_line_names_data_sets(dataset):
    config = Config(model=tiny_config().model, data=DataConfig(dataset=dataset))
    changed = override(config, ["--data.dataset", "own", "--data.also-train-on", "sr3d+", "own_multi"])
    assert changed.data == DataConfig(dataset="own", also_train_on=("sr3d+", "own_multi"))


def test_the_demo_keeps_a_config_files_data_set():
    assert replace(tiny_config(), data=DataConfig(dataset=Listed())).for_demo().data.dataset == Listed()


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (Listed(targets=((0,),), scene_id="attic"), "has no such scan"),
        (Listed(targets=((0, 900),)), "has no object 900"),
        (Listed(targets=((0, 0),)), "lists a target twice"),
        (Listed(targets=(("0",),)), "must be integers"),
        (Listed(), "No sentence of listed describes a scan of the train split"),
    ],
)
def test_sentences_that_do_not_fit_the_store_are_refused(store, dataset, cause):
    with pytest.raises(UserError, match=cause):
        dataset.all_sentences(store, "train")


def test_each_target_gets_a_query_of_its_own(store):
    examples = tiny_config().model.training_examples(store, [Listed(targets=((0, 1, 2), (), (1,)))], {})
    targets = examples.batch([Group((0, 1, 2), seed=0)]).targets
    assert (targets.per_sentence, targets.object_ids.tolist()) == ((3, 0, 1), [0, 1, 2, 1])
    assert (targets.roles == targets.roles[0]).all() and len(targets.masks) == 4

    boxes = torch.full((1, 3, 4, 6), 50.0)
    boxes[0, 0, [3, 0, 2]], boxes[0, 2, 1] = targets.boxes[:3], targets.boxes[3]
    assert match(boxes, torch.zeros(1, 3, 4, 256), targets).tolist() == [[3, 0, 2, 1]]


@pytest.mark.parametrize("name", ["mcln_pn2", "mcln_sparse_plus"])
def test_losses_add_up_over_sentences_with_none_or_several_targets(store, name):
    config, datasets = tiny_config(name).model, [Listed(targets=((), (0, 1, 2)))]
    model = config.build(config.read_metadata(store, datasets)).eval()
    examples = config.training_examples(store, datasets, {})
    none, several, both = (examples.batch([Group(rows, seed=0)]) for rows in [(0,), (1,), (0, 1)])

    terms = model(none, none.counts)
    terms["loss"].backward()
    assert terms["box"] == 0 and terms["position"] > 0  # every query learns to answer "no object"
    assert [key for key, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []
    with torch.no_grad():
        first, second, together = (model(batch, both.counts) for batch in (none, several, both))
    for term in ("kps", "position", "semantic", "box", "giou", "query_dice"):
        assert together[term].item() == pytest.approx((first[term] + second[term]).item(), rel=1e-3), term


def test_more_targets_than_queries_are_refused(store):
    config = tiny_config().model
    config = replace(config, transformer=replace(config.transformer, queries=2))
    with pytest.raises(UserError, match="has 3 targets"):
        config.training_examples(store, [Listed(targets=((0, 1, 2),))], {})
