"""Adaptive soft alignment: the box branch's answer is a further, weighted target for the text's mask."""

import math

import torch
from torch import Tensor

from mcln_sparse.models.mcln.batch import Targets
from mcln_sparse.models.mcln.config import AsaConfig
from mcln_sparse.models.mcln.losses import mask_dice, mask_focal
from mcln_sparse.models.mcln.rsa import Superpoints


def point_weights(query_logits: Tensor, variance: float) -> Tensor:
    """ω: smallest where the query is least sure."""
    bell = torch.exp(-((query_logits.sigmoid() - 0.5) ** 2) / (2 * variance))
    return 2 - bell / math.sqrt(2 * math.pi * variance)


def mask_weights(claimed: Tensor, centres: Tensor, scene: Tensor) -> Tensor:
    """η [M] = 1 / (1 + the mean distance between the superpoints that a sentence's targets claim).

    claimed: [M, S], how many targets claim each. centres: [B, S, 3] in metres. scene: [M].
    """
    summed = claimed.new_zeros(len(claimed))
    for index, xyz in enumerate(centres.double()):  # one S x S table at a time
        spread = ((claimed @ torch.cdist(xyz, xyz).float()) * claimed).sum(1)
        summed = torch.where(scene == index, spread, summed)
    entries = claimed.sum(1)
    return 1 / (1 + summed / (entries * (entries - 1)).clamp(min=1))


def alignment_losses(
    text_logits: Tensor,
    query_logits: Tensor,
    query_boxes: Tensor,
    targets: Targets,
    superpoints: Superpoints,
    scene: Tensor,
    config: AsaConfig,
) -> dict[str, Tensor]:
    """Sums over targets. Logits: [n, S]. query_boxes: [n, 6]. scene: [M]."""
    scene_of_target = scene[targets.sentence]
    valid, query_logits = superpoints.valid[scene_of_target], query_logits.detach()
    if config.target == "mask":
        inside = query_logits > config.threshold
    else:
        offsets = superpoints.centres[scene_of_target] - query_boxes[:, None, :3]
        inside = (offsets.abs() <= query_boxes[:, None, 3:] / 2).all(-1)
    truth = (inside & valid).float()

    terms = {}
    if config.focal:
        weights = point_weights(query_logits, config.variance) if config.point_weights else 1.0
        terms["align_focal"] = mask_focal(text_logits, truth, valid, weights).sum()
    if config.dice:
        dice = mask_dice(text_logits, truth, valid)
        if config.mask_weights:
            claimed = truth.new_zeros(len(scene), truth.shape[1]).index_add_(0, targets.sentence, truth)
            dice = dice * mask_weights(claimed, superpoints.centres, scene)[targets.sentence]
        terms["align_dice"] = dice.sum()
    return terms
