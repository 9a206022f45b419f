import math

import numpy as np
import pytest
import torch

from mcln_sparse.backbones.base import Seeds
from mcln_sparse.models.mcln.anchor_cue import anchor_cues, anchor_loss
from mcln_sparse.models.mcln.batch import Objects
from mcln_sparse.models.mcln.box_stream import CLASSES
from mcln_sparse.models.mcln.config import AdditionsConfig
from mcln_sparse.models.mcln.refinement import refine
from mcln_sparse.models.mcln.seed_supervision import SeedHead, seed_loss

BOX = np.array([0.1, 0, 0.5, 1.2, 1, 1])
LOWER, UPPER = [0, 0, 0.25, 1, 1, 0.5], [0, 0, 0.75, 1, 1, 0.5]
LOOKALIKE, FLOOR, CRUMB, EMPTY = (
    [3, 0, 0.5, 1, 1, 1],
    [0, 0, 0, 5, 5, 0.1],
    [0, 0, 0.5, 0.1, 0.1, 0.1],
    [0] * 6,
)


def refined(*extents, mask=None, share=1):
    mask = np.array(mask or [True] * len(extents))
    box, mask = refine(
        BOX, mask, np.array(extents, float), AdditionsConfig(box_from_mask=share, trim_mask=True)
    )
    return box.tolist(), mask.tolist()


def test_the_box_takes_the_masks_extent_without_its_strays():
    box, mask = refined(LOWER, UPPER, LOOKALIKE, FLOOR, EMPTY)
    assert box == pytest.approx([0, 0, 0.5, 1, 1, 1]) and mask[:3] == [True, True, False]
    assert refined(LOWER, UPPER, share=0.5)[0] == pytest.approx([0.05, 0, 0.5, 1.1, 1, 1])


def test_a_mask_that_is_empty_or_elsewhere_changes_nothing():
    assert refined(LOWER, mask=[False]) == (BOX.tolist(), [False])
    assert refined(LOOKALIKE, CRUMB) == (BOX.tolist(), [True, True])


def test_seed_supervision_counts_each_object_alike():
    head = SeedHead(4)
    for parameter in head.parameters():
        torch.nn.init.zeros_(parameter)
    seeds = Seeds(torch.zeros(1, 6, 3), torch.zeros(1, 6, 4), torch.arange(6)[None])
    boxes = torch.tensor([[[1.0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 3, 0], [9] * 6]])
    objects = Objects(torch.tensor([[0, 0, 0, 1, 2, -1]]), boxes, torch.tensor([[5, 7, -1]]))
    assert seed_loss(head(seeds), seeds, objects).item() == pytest.approx(
        math.log(CLASSES) + (2 / 2 + 3 / 4) / 2
    )


def test_a_seed_between_two_anchors_is_far_from_each_and_close_to_their_middle():
    xyz = torch.tensor([[[-3.0, 0, 0], [3, 0, 0], [0, 0, 0], [0, 0, 4]]])
    cues = anchor_cues(xyz, torch.tensor([[0.5, 0.5, 0, 0]])) + torch.tensor([2, 2, 0])
    torch.testing.assert_close(cues[0, 2:], torch.tensor([[3.0, 0, 0], [5, 4, 4]]))


def test_two_anchors_share_the_loss_alike_and_none_gives_no_loss():
    shares = torch.tensor([[0.25, 0.25, 0.4, 0.1]] * 2)
    anchors = torch.tensor([[True, True], [False, False]])
    loss = anchor_loss(shares.log(), torch.tensor([[0, 0, 1, -1]] * 2), anchors)
    assert loss.item() == pytest.approx(-(math.log(0.25) + math.log(0.4)) / 2)
