"""Three sentences in the plane, with cosines of 1, 0 and -1 and a scale of 2."""

from dataclasses import replace
from math import exp, log

import pytest
import torch
from torch import nn

from mcln_sparse.models.loss_term import LossTerm, total_loss
from mcln_sparse.models.reftransformer.config import LossConfig, TransformerConfig
from mcln_sparse.models.reftransformer.examples import TrainingBatch
from mcln_sparse.models.reftransformer.losses import AuxiliaryHeads, anchor_error, matching_terms
from mcln_sparse.models.reftransformer.network import Fused

EAST, NORTH, WEST = [1.0, 0.0], [0.0, 1.0], [-1.0, 0.0]
CHAIR, TABLE = 0, 1

# Scan 0 has a chair and a table, with a sentence for each. Scan 1 has one chair, and a slot of padding.
BATCH = TrainingBatch(
    points=torch.zeros(3, 1, 6),
    boxes=torch.tensor([[0.0, 0, 0, 1, 1, 1], [3, 4, 0, 1, 1, 1], [9, 9, 0, 1, 1, 1]]),
    classes=torch.tensor([CHAIR, TABLE, CHAIR]),
    contexts=torch.tensor([[0, 1], [2, -1]]),
    scans=torch.tensor([0, 1]),
    triples=torch.tensor([[0, 0, 1, 2], [0, 1, 0, 3]]),
    words=torch.ones(3, 1, dtype=torch.int64),
    context_of=torch.tensor([0, 0, 1]),
    targets=torch.tensor([0, 1, 0]),
    anchors=torch.tensor([[False, True], [False, False], [True, False]]),
    added=torch.tensor([False, False, False]),
)
FUSED = Fused(
    objects=torch.tensor([[EAST, NORTH], [WEST, NORTH], [EAST, NORTH]]),
    sentences=torch.tensor([EAST, NORTH, WEST]),
    logits=torch.tensor([[2, 0], [0, 2], [-2, -torch.inf]]),
)


def error(right, *wrong):
    return log(sum(map(exp, (right, *wrong)))) - right


def matching(name, batch=BATCH):
    return matching_terms(FUSED, batch, LossConfig(), scale=2)[name].value.item()


def test_reference():
    assert matching("reference") == pytest.approx(2 * error(2, 0))


def test_an_added_data_set_weighs_less():
    batch = replace(BATCH, added=torch.tensor([True, False, False]))
    assert matching("reference", batch) == pytest.approx(1.4 * error(2, 0))


def test_a_target_meets_the_sentences_about_other_classes():
    assert matching("object_to_text") == pytest.approx(error(2, 0) + error(2, 0, 0) + error(-2, 0))


def test_a_sentence_meets_the_real_objects_of_other_classes_in_other_scans():
    # The first sentence has no negative; the second has scan 1's chair; the third has the table twice.
    assert matching("text_to_object") == pytest.approx(0 + error(2, 0) + error(-2, 0, 0))


def test_rows_without_negatives_add_nothing():
    batch = replace(BATCH, classes=torch.zeros(3, dtype=torch.int64))
    assert matching("object_to_text", batch) == matching("text_to_object", batch) == 0


def test_each_head_reads_its_own_input_and_labels():
    heads = AuxiliaryHeads(TransformerConfig(width=2, heads=1), LossConfig(), classes=2)
    heads.object_class = heads.relations = heads.text_class.output = nn.Identity()
    heads.text_class.hidden = nn.Sequential()
    vectors, pooled = torch.tensor([EAST, EAST, WEST]), torch.tensor([EAST, NORTH, NORTH])
    related = torch.tensor([[[1.0, 2.0], [3.0, 4.0]], [[9.0, 9.0], [9.0, 9.0]]])
    terms = heads(vectors, related, pooled, BATCH)
    assert terms["object_class"].value.item() == pytest.approx(error(1, 0) + error(0, 1) + error(-1, 0))
    assert terms["text_class"].value.item() == pytest.approx(2 * error(1, 0) + error(0, 1))
    assert terms["relations"].value.item() == pytest.approx(error(3, 1, 2, 4) + error(2, 3, 4, 1))


def test_anchors_are_found_and_objects_placed_against_them():
    predicted = torch.zeros(3, 2, 5)
    predicted[0, 0] = torch.tensor([1, 3, 2, 0, 4.5])  # the table is at (3, 4, 0) from here, 5 m away
    predicted[1], predicted[2, 1] = 7, 7  # a sentence without an anchor, and padding
    assert anchor_error(predicted, BATCH).item() == pytest.approx(error(0, 1) + (1.5 + 0.125) / 2)


def test_the_total_weighs_means_over_the_whole_step():
    weights = LossConfig(relations=3.3)
    declared = {
        "reference": (1, "sentences"),
        "text_class": (weights.text_class, "sentences"),
        "object_class": (weights.object_class, "objects"),
        "relations": (weights.relations, "triples"),
    }
    terms = {name: LossTerm(torch.tensor(12.0), *rest) for name, rest in declared.items()}
    total = total_loss(terms, {"sentences": 2, "objects": 3, "triples": 4})
    assert total["loss"].item() == pytest.approx(6 + 0.5 * 6 + 0.5 * 4 + 3.3 * 3)
