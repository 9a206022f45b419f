from collections import Counter
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse.data.batching import Group, deal, plan_epoch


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
def test_dealing_loses_nothing_and_leaves_no_hand_empty(sizes, data):
    indices = iter(range(100))
    step = [Group(tuple(next(indices) for _ in range(size)), seed) for seed, size in enumerate(sizes)]
    hands = deal(step, data.draw(st.integers(1, sum(sizes))))
    loads = [sum(len(group.examples) for group in hand) for hand in hands]
    assert sorted(i for hand in hands for group in hand for i in group.examples) == list(range(sum(sizes)))
    assert min(loads) >= 1 and max(loads) - min(loads) <= max(sizes)
