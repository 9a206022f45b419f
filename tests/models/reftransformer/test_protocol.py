from collections import Counter
from dataclasses import replace
from statistics import stdev
from types import SimpleNamespace

import numpy as np
import pytest

from mcln_sparse.datasets import referit3d
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.datasets.referit3d import read_nr3d
from mcln_sparse.errors import UserError
from mcln_sparse.evaluation.evaluator import Evaluation
from mcln_sparse.evaluation.selection import SelectionProtocol
from mcln_sparse.models.base import ObjectSelector
from mcln_sparse.models.optimisation import PlateauSchedule
from mcln_sparse.structures import Scene, Sentence

ROW = Sentence(
    scene_id="s", object_ids=(0,), ann_id="0", text="The chiar.", tokens=("the", "chair"), distractor_ids=(1,)
)
NR3D = find_dataset("nr3d")


def subsets_of(row, labels):
    return NR3D.subsets([row], labels, None, "official")[0][1:]  # without unique or multiple


def test_the_counts_of_nr3d(reference_data):
    rows = read_nr3d(reference_data / "public/referit3d/nr3d_test.csv")
    kept = [row for row in rows if NR3D.keeps(row, "official", training=False)]
    subsets = Counter(name for row in kept for name in subsets_of(row, ("chair",)))
    assert (len(kept), len({row.scene_id for row in kept})) == (7485, 130)
    assert subsets == {"easy": 3669, "hard": 3816, "view-dependent": 2478, "view-independent": 5007}
    assert sum(NR3D.keeps(row, "paper", training=False) for row in rows) == 6910


@pytest.mark.parametrize("dataset", ["nr3d", "sr3d", "sr3d+"])
@pytest.mark.parametrize(
    ("change", "trained_on", "tested_on"),
    [
        ({"correct_guess": False}, True, True),
        ({"mentions_target_class": False}, False, False),
        ({"tokens": ("a",) * 24}, True, True),
        ({"tokens": ("a",) * 25}, False, False),
        ({"tokens": (), "text": "a, " * 24}, True, True),
        ({"tokens": (), "text": "a " * 25}, False, False),
        ({"distractor_ids": ()}, True, False),
        ({"distractor_ids": None}, True, True),
    ],
)
def test_each_filter(dataset, change, trained_on, tested_on):
    row = replace(ROW, **change)
    assert find_dataset(dataset).keeps(row, "official", training=True) == trained_on
    assert find_dataset(dataset).keeps(row, "official", training=False) == tested_on
    assert find_dataset("own").keeps(row, "official", training=False)


@pytest.mark.parametrize("object_ids", [(), (0, 1)])
def test_sentences_with_no_target_or_several_are_refused(small, object_ids):
    store = SimpleNamespace(sentences=lambda *_: [ROW, replace(ROW, object_ids=object_ids)])
    with pytest.raises(UserError, match="no target or several, and 3DRefTransformer needs exactly one"):
        small.read_metadata(store, ["own_multi"])
    with pytest.raises(UserError, match="no target or several, and a model that selects one object"):
        Evaluation(store, "own_multi", "val", "object")


def test_the_scan_decides_easy_or_hard_where_the_row_lists_no_distractors():
    row = replace(ROW, distractor_ids=None)
    assert subsets_of(row, ("chair", "chair", "bed"))[0] == "easy"
    assert subsets_of(row, ("chair", "chair", "chair"))[0] == "hard"


@pytest.mark.parametrize(("limit", "expected"), [(1, [2]), (2, [2, 4]), (4, [0, 2, 4, 5]), (9, range(6))])
def test_a_context_takes_the_target_then_its_class_then_the_rest(limit, expected):
    context = referit3d.choose_context(np.array(list("abacad")), 2, np.array([5, 4, 3, 1, 0, 2]), limit)
    assert context.tolist() == list(expected)


def test_a_test_context_follows_the_seed_and_the_row():
    labels, present = np.arange(120) % 30, np.arange(120)
    draws = [(ROW, 1), (ROW, 1), (ROW, 2), (replace(ROW, ann_id="1"), 1)]
    first, again, *others = (set(referit3d.draw_context(row, labels, present, seed)) for row, seed in draws)
    assert first == again and first not in others
    assert all(len(context) == 88 and {0, 30, 60, 90} < context for context in (first, *others))


class Scripted(ObjectSelector):
    """Prefers object 0 under seeds above 10, and otherwise the bed, then object 1."""

    forward = predict = None

    def __init__(self):
        super().__init__({"class_names": []})
        self.seeds, self.texts = [], set()

    def encode(self, scene, seed=0):
        self.seeds.append(seed)
        return np.array([0.7, 0.2, 0.1] if seed > 10 else [0.1, 0.2, 0.7])

    def choose(self, encoded, texts, contexts):
        self.texts.update(texts)
        return [encoded[context] for context in contexts]


def test_five_seeds_give_a_mean_and_a_sample_deviation():
    ids, labels = np.arange(3), ("chair", "chair", "bed")
    scene = Scene(scene_id="s", xyz=np.eye(3), rgb=np.eye(3), superpoints=ids, instances=ids, labels=labels)
    rows = [ROW, replace(ROW, object_ids=(1,), tokens=("left", "chair"))]
    protocol, model = SelectionProtocol("official", NR3D, None), Scripted()
    metrics = protocol.summarise(protocol.score_scene(model, scene, rows))

    assert model.seeds == [2020, 1, 10, 20, 100]  # one encoding a seed, whatever the number of sentences
    assert model.texts == {"the chair", "left chair"}
    by_seed = [50, 0, 0, 50, 50]
    assert (metrics["accuracy"], metrics["accuracy_by_seed"]) == (30, by_seed)
    assert protocol.main_metrics(metrics)["accuracy"] == 30  # the column that `compare` shows
    assert metrics["accuracy_deviation"] == pytest.approx(stdev(by_seed))
    assert metrics["subsets"]["view-dependent"]["accuracy_in_class_by_seed"] == [0, 100, 100, 0, 0]
    assert [" ".join(line.split()) for line in protocol.table(metrics).splitlines()[3:6]] == [
        "overall easy hard view-dependent view-independent",
        "count 2 2 0 1 1",
        "accuracy 30.0 ± 27.4 30.0 ± 27.4 - 0.0 ± 0.0 60.0 ± 54.8",
    ]


@pytest.mark.parametrize(
    ("scores", "falls"),
    [
        ([], 0),
        ([3] * 5, 0),
        ([3] * 6, 1),
        ([3] * 10, 1),
        ([3] * 11, 2),
        ([3, 1, 1, 1, 4, 1, 1], 0),
        ([3] * 6 + [4], 1),
    ],
)
def test_the_rate_falls_after_five_flat_validations(scores, falls):
    assert PlateauSchedule().factor(0, 60, scores) == 0.65**falls
