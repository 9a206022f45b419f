from collections import Counter, namedtuple
from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse.data.batching import Group, plan_epoch, split_step, to_device


def test_a_scanrefer_epoch_has_each_sentence_once_and_twelve_scenes_a_step():
    rng = np.random.default_rng(0)
    sentences = [(str(scene), rng.random() < 0.5) for scene in rng.integers(562, size=36_665)]
    keys = sentences + [(str(scene), True) for scene in range(1199)] * 10
    steps = plan_epoch(SimpleNamespace(keys=keys, group_size=4), 48, rng)

    used = Counter(index for step in steps for group in step for index in group.examples)
    assert len(used) == len(keys) // 48 * 48 and max(used.values()) == 1
    for step in steps:
        assert sum(len(group.examples) for group in step) == 48
        assert len({keys[group.examples[0]][0] for group in step}) >= 12
        assert all(len({keys[index] for index in group.examples}) == 1 for group in step)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=12), st.data())
def test_splitting_a_step_loses_nothing_and_leaves_no_part_empty(sizes, data):
    indices = iter(range(100))
    step = [Group(tuple(next(indices) for _ in range(size)), seed) for seed, size in enumerate(sizes)]
    parts = split_step(step, data.draw(st.integers(1, sum(sizes))))
    loads = [sum(len(group.examples) for group in part) for part in parts]
    assert sorted(i for part in parts for group in part for i in group.examples) == list(range(sum(sizes)))
    assert min(loads) >= 1 and max(loads) - min(loads) <= max(sizes)


def test_tensors_in_lists_tuples_and_dicts_are_moved():
    pair, one = namedtuple("pair", "tensor name"), torch.ones(1)
    batch = Group(examples=[one, {"a": (one, pair(one, "text"))}], seed=3)
    moved = to_device(batch, torch.device("meta"))
    first, (second, third) = moved.examples[0], moved.examples[1]["a"]
    assert first.is_meta and second.is_meta and third.tensor.is_meta
    assert (third.name, moved.seed) == ("text", 3) and not batch.examples[1]["a"][0].is_meta
