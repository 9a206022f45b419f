"""What the parity data does not reach, on cases worked on paper or against the equations written as loops."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse.models.mcln import answers, asa, losses
from mcln_sparse.models.mcln.batch import Targets, Texts
from mcln_sparse.models.mcln.config import AsaConfig
from mcln_sparse.models.mcln.mask_branch import allowed_superpoints
from mcln_sparse.models.mcln.matcher import match
from mcln_sparse.models.mcln.rsa import Superpoints
from mcln_sparse.structures import Candidate

UNIT_BOX = [0.0, 0, 0, 1, 1, 1]


def make_targets(per_sentence, roles=None, boxes=None):
    count = sum(per_sentence)
    return Targets(
        per_sentence=tuple(per_sentence),
        sentence=torch.repeat_interleave(torch.tensor(per_sentence)),
        slot=torch.cat([torch.arange(n) for n in per_sentence]),
        boxes=torch.tensor(boxes or [UNIT_BOX] * count),
        object_ids=torch.arange(count),
        roles=torch.zeros(count, 5, 4) if roles is None else roles,
        masks=torch.zeros(count, 1),
    )


def semantic_by_loops(z, maps_of_query, words):
    """One head and one sentence. z: [Q, counted tokens]."""
    queries, length = z.shape
    positive, (a, p, r, o) = np.zeros((queries, length)), np.zeros((4, queries, length))
    query_side = token_side = 0
    for q in range(queries):
        if q in maps_of_query:
            main, a[q], p[q], r[q], o[q] = maps_of_query[q][:, :length]
            positive[q] = main > 0
        else:
            positive[q, words - 2 : words] = 1
        means = [z[q][x > 0].sum() / ((x > 0).sum() + 1e-6) for x in (positive[q], a[q], p[q], r[q])]
        u = np.log(np.exp(z[q] * (1 + (o[q] > 0))).sum()) - np.dot([1, 0.2, 0.2, 0.1], means)
        query_side += u * positive[q].any() * (1 if q in maps_of_query else 0.1)
    for j in range(length):
        k = positive[:, j] + (a[:, j] > 0) + (p[:, j] > 0) + (r[:, j] > 0)
        nu = (positive + a + p + r)[:, j].sum() + 1e-6
        v = np.log(np.exp(z[:, j]).sum()) - (k @ z[:, j] + np.log(nu + 1e-6)) / nu if k.any() else 0
        weight = 0.1
        for applies, value in [
            (j == words - 1 or positive[:, j].any(), 1),
            (a[:, j].any(), 0.2),
            (p[:, j].any(), 0.2),
            (r[:, j].any(), 0.1),
            (j == words - 2, 0.1),
        ]:
            weight = value if applies else weight
        token_side += weight * v
    return (query_side + token_side) / 2


@given(st.integers(0, 1000), st.lists(st.integers(0, 3), min_size=1, max_size=3), st.booleans())
def test_semantic_loss_equals_its_equations_whatever_the_padding(seed, per_sentence, pad_token):
    rng = np.random.default_rng(seed)
    words = rng.integers(6, 10, len(per_sentence))
    texts = Texts.stack([np.full(n, 5) for n in words], [0] * len(words), pad_token)
    length = texts.words.shape[1]
    z = rng.normal(size=(len(words), 5, length))
    sentence = np.repeat(np.arange(len(words)), per_sentence)
    roles = rng.choice([0, 0, 0.5, 2], (len(sentence), 5, length))  # roles overlap, and main may be empty
    roles *= np.arange(length) < words[sentence, None, None] - 2
    queries = np.concatenate([rng.permutation(5)[:n] for n in per_sentence])
    expected = sum(
        semantic_by_loops(z[i, :, : n + pad_token], dict(zip(queries[own], roles[own], strict=True)), n)
        for i, n in enumerate(words)
        for own in [sentence == i]
    )
    targets = make_targets(per_sentence, torch.tensor(roles).float())
    actual = losses.semantic_loss(torch.tensor(z).float()[None], torch.tensor(queries)[None], targets, texts)
    assert actual.item() == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_position_loss_with_the_sr3d_mix():
    roles = torch.zeros(1, 5, 4)
    roles[0, 0, 1] = roles[0, 3, 2] = 1
    uniform = torch.zeros(1, 1, 3, 256).log_softmax(-1)
    mix = (0.625, 0.125, 0.125, 0.125)
    loss = losses.position_loss(uniform, torch.tensor([[0]]), make_targets([1], roles), mix)
    matched = 0.625 * math.log(0.625 * 256) + 0.125 * math.log(0.125 * 256)
    assert loss.item() == pytest.approx(matched + 2 * 0.1 * math.log(256), rel=1e-5)


@pytest.mark.parametrize(("pointing", "winner"), [(0.9, 0), (0.7, 1)])
def test_matching_weighs_overlap_twice(pointing, winner):
    # Query 0 has GIoU 0.6 and points at the word; query 1 has GIoU 1. The lead of 2 x 0.4 decides.
    boxes = torch.tensor([[0, 0, 0, 0.6, 1, 1], UNIT_BOX])[None, None]
    probabilities = torch.zeros(1, 1, 2, 256)
    probabilities[0, 0, 0, 1] = pointing
    roles = torch.zeros(1, 5, 4)
    roles[0, 0, 1] = 1
    assert match(boxes, probabilities.log(), make_targets([1], roles)).item() == winner


def test_two_targets_never_share_a_query():
    boxes = torch.tensor([[0.1, 0, 0, 1, 1, 1], [9, 0, 0, 1, 1, 1], [0.9, 0, 0, 1, 1, 1]])[None, None]
    targets = make_targets([2], boxes=[[0.4, 0, 0, 1, 1, 1], UNIT_BOX])
    assert match(boxes, torch.zeros(1, 1, 3, 256), targets).tolist() == [[2, 0]]


def test_kps_rewards_no_seed_that_lies_on_no_target():
    logits = torch.zeros(1, 6, requires_grad=True)
    seed_objects = torch.tensor([[-1, 0, 7, 0, -1, -1]])
    losses.kps_loss(logits, torch.zeros(1, 6, 3), seed_objects, make_targets([1])).backward()
    assert (logits.grad < 0).tolist() == [[False, True, False, True, False, False]]


def test_mask_losses_ignore_padded_superpoints():
    logits, truth = torch.tensor([[0.0, 0, 9]]), torch.tensor([[1.0, 0, 0]])
    valid = torch.tensor([[True, True, False]])
    assert losses.mask_focal(logits, truth, valid).item() == pytest.approx(0.25 * math.log(2) / 2)
    assert losses.mask_dice(logits, truth, valid).item() == pytest.approx(1 - 2 / 3)


def test_point_weights_span_the_published_range():
    weights = asa.point_weights(torch.tensor([0.0, 50]), AsaConfig().variance)
    assert weights.tolist() == pytest.approx([0.738, 1.639], abs=1e-3)


def test_mask_weights_pool_targets_and_keep_duplicates():
    centres = torch.tensor([[[0.0, 0, 0], [3, 0, 0]], [[0, 0, 0], [0, 1, 0]]])
    claimed = torch.tensor([[2.0, 1], [1, 0], [1, 1]])
    # The first list is (a, a, b): four of its six ordered pairs are 3 m apart.
    assert asa.mask_weights(claimed, centres, torch.tensor([0, 0, 1])).tolist() == pytest.approx(
        [1 / 3, 1, 1 / 2]
    )


def test_alignment_to_the_box_takes_the_superpoints_centred_inside_it():
    centres = torch.tensor([[[0.2, 0, 0], [3, 0, 0]]])
    superpoints = Superpoints(centres, torch.ones(1, 2, dtype=bool), None, None, None)
    text, query = torch.tensor([[20.0, -20]]), torch.tensor([[-20.0, 20]])
    first = torch.tensor([0])
    for config, expected in ((AsaConfig(target="box"), 0), (AsaConfig(), 2 / 3)):
        truth = asa.alignment_target(query, torch.tensor([UNIT_BOX]), centres, superpoints.valid, config)
        dice = asa.alignment_dice(text, truth, superpoints, first, first, config)
        assert dice.item() == pytest.approx(expected)


def test_a_token_that_claims_nothing_may_look_everywhere_but_at_padding():
    claims, valid = torch.tensor([[[-1.0, -1, 5], [1, -1, 5]]]), torch.tensor([[True, True, False]])
    assert allowed_superpoints(claims, valid).tolist() == [[[True, True, False], [True, False, False]]]


def test_scores_count_each_main_token_once_and_subtract_other_objects():
    roles = torch.tensor([[[0.5, 0.5, 0, 0, 0], [0] * 5, [0] * 5, [0, 0, 2, 0, 0], [0, 0, 0, 1, 0]]])
    counted = torch.tensor([[True] * 4 + [False]])
    assert answers.query_scores(torch.zeros(1, 1, 5), roles, counted).item() == pytest.approx(
        (1 + 1 + 2 - 1) / 4
    )


def test_candidates_are_distinct_objects():
    boxes = torch.tensor([[UNIT_BOX, [0.1, 0, 0, 1, 1, 1], [5, 0, 0, 1, 1, 1]]])
    chosen, scores = answers.distinct_best(torch.tensor([[0.8, 0.9, 0.1]]), boxes, 3)
    assert chosen[0, :2].tolist() == [1, 2]
    assert scores[0].tolist() == pytest.approx([0.9, 0.1, -math.inf])


def test_two_boxes_with_one_mask_are_one_object():
    def candidate(x, mask):
        return Candidate(box=np.array([x, 0, 0, 1, 1, 1.0]), score=0, mask=np.array(mask, bool))

    first = candidate(0, [1, 1, 0])
    assert answers.same_object(first, candidate(5, [1, 1, 1]), compare_masks=True)
    assert not answers.same_object(first, candidate(5, [1, 1, 0]), compare_masks=False)
    assert not answers.same_object(candidate(0, [0, 0, 0]), candidate(5, [0, 0, 0]), compare_masks=True)
    assert answers.same_object(first, candidate(0.2, [0, 0, 1]), compare_masks=True)


def test_the_authors_filter_lets_a_zero_beat_a_negative_score():
    boxes = torch.tensor([[UNIT_BOX, [5, 0, 0, 1, 1, 1]]])
    assert answers.keep_near_given(torch.tensor([[-0.5, 0.9]]), boxes, boxes[0, :1]).tolist() == [[-0.5, 0]]
