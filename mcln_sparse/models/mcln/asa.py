"""Adaptive soft alignment: the box branch's answer is a further, weighted target for the text's mask."""

import math

import torch
from torch import Tensor

from mcln_sparse.models.mcln.config import AsaConfig
from mcln_sparse.models.mcln.losses import mask_dice, mask_focal
from mcln_sparse.models.mcln.rsa import Superpoints


def point_weights(query_logits: Tensor, variance: float) -> Tensor:
    """ω = 2 − N(σ(logit); 0.5, variance), which is smallest where the query is least sure."""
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


def alignment_target(
    query_logits: Tensor, boxes: Tensor, centres: Tensor, valid: Tensor, config: AsaConfig
) -> Tensor:
    """[n, S] float32: 1 on the superpoints in the matched query's mask, or in its box [n, 6]."""
    if config.target == "mask":
        inside = query_logits > config.threshold
    else:
        inside = ((centres - boxes[:, None, :3]).abs() <= boxes[:, None, 3:] / 2).all(-1)
    return (inside & valid).float()


def alignment_focal(
    text_logits: Tensor, query_logits: Tensor, truth: Tensor, valid: Tensor, config: AsaConfig
) -> Tensor:
    """[n]: the mean over superpoints of ω · focal(the text's mask, `truth`). All are [n, S]."""
    weights = point_weights(query_logits, config.variance) if config.point_weights else 1.0
    return mask_focal(text_logits, truth, valid, weights)


def alignment_dice(
    text_logits: Tensor,
    truth: Tensor,
    superpoints: Superpoints,
    sentence: Tensor,
    scene: Tensor,
    config: AsaConfig,
) -> Tensor:
    """[n]: η · Dice(the text's mask, `truth`), both [n, S]. sentence: [n], of each target. scene: [M]."""
    dice = mask_dice(text_logits, truth, superpoints.valid[scene[sentence]])
    if not config.mask_weights:
        return dice
    claimed = truth.new_zeros(len(scene), truth.shape[1]).index_add_(0, sentence, truth)
    return dice * mask_weights(claimed, superpoints.centres, scene)[sentence]
