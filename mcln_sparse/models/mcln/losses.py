"""MCLN's loss terms, in float32. Each is a sum, over heads too; the caller divides by the global counts."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mcln_sparse import ops
from mcln_sparse.models.mcln.batch import Targets, Texts

EPSILON = 1e-6
UNMATCHED_WEIGHT = 0.1
KPS_POSITIVES = 4
OFF_TARGET_DISTANCE = 100


def sigmoid_focal(logits: Tensor, truth: Tensor) -> Tensor:
    """Element-wise −α_t (1 − p_t)^γ log p_t, with α = 0.25 and γ = 2. p_t is the probability of the truth."""
    miss = logits.sigmoid() * (1 - 2 * truth) + truth
    return (
        (0.75 - 0.5 * truth) * miss**2 * F.binary_cross_entropy_with_logits(logits, truth, reduction="none")
    )


def mask_focal(logits: Tensor, truth: Tensor, valid: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """[n] from rows [n, S]: the mean over each row's valid superpoints."""
    return (sigmoid_focal(logits, truth) * weights * valid).sum(1) / valid.sum(1)


def mask_dice(logits: Tensor, truth: Tensor, valid: Tensor) -> Tensor:
    """[n] from rows [n, S]: 1 − (2 Σ p·y + 1) / (Σ p + Σ y + 1), for probabilities p and the truth y."""
    predicted = logits.sigmoid() * valid
    return 1 - (2 * (predicted * truth).sum(1) + 1) / (predicted.sum(1) + truth.sum(1) + 1)


def equal_shares(counted: Tensor, owners: Tensor, objects: int) -> Tensor:
    """[B, K] weights of the `counted` seeds. They sum to 1, shared equally among their `owners`."""
    weights = counted.float()
    per_object = weights.new_zeros(len(weights), objects).scatter_add_(1, owners, weights)
    weights = weights / per_object.gather(1, owners).clamp(min=1)
    return weights / weights.sum(1, keepdim=True).clamp(min=1)


def kps_loss(logits: Tensor, seed_xyz: Tensor, seed_objects: Tensor, targets: Targets) -> Tensor:
    """Keypoint sampling (KPS): the mean focal loss over the seeds. logits, seed_objects: [M, K].

    The positives are the four seeds on each target that are nearest to its centre, in units of its size.
    """
    on_target = seed_objects[targets.sentence] == targets.object_ids[:, None]
    offsets = (seed_xyz[targets.sentence] - targets.boxes[:, None, :3]) / (
        targets.boxes[:, None, 3:] + EPSILON
    )
    distances = torch.where(on_target, offsets.norm(dim=-1), OFF_TARGET_DISTANCE)
    positive = torch.zeros_like(logits)
    positive[targets.sentence[:, None], distances.topk(KPS_POSITIVES, largest=False).indices] = 1
    on_any_target = torch.zeros_like(logits).index_add_(0, targets.sentence, on_target.float()) > 0
    return sigmoid_focal(logits, positive * on_any_target).mean(1).sum()


def matched_index(queries: Tensor, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """Picks [H, n, ...] out of [H, M, Q, ...], given the matcher's queries [H, n]."""
    return torch.arange(len(queries), device=queries.device)[:, None], targets.sentence, queries


def box_losses(boxes: Tensor, queries: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """|Δcentre|₁ + 0.2 |Δsize|₁, and 1 − GIoU, of the matched among boxes [H, M, Q, 6]."""
    matched = boxes[matched_index(queries, targets)]
    error = (matched - targets.boxes).abs()
    l1 = error[..., :3].sum() + 0.2 * error[..., 3:].sum()
    return l1, (1 - ops.generalized_box_iou(matched, targets.boxes)).sum()


def position_loss(
    log_probabilities: Tensor, queries: Tensor, targets: Targets, mix: tuple[float, ...]
) -> Tensor:
    """Soft token prediction, from each query's distribution p over token positions [H, M, Q, 256].

    A matched query adds Σ w log(w / p), where w is the `mix` of its target's role maps. Any other query
    adds −0.1 log p("no object").
    """
    wanted = sum(share * targets.roles[:, role] for role, share in enumerate(mix))
    assert isinstance(wanted, Tensor)
    matched = log_probabilities[matched_index(queries, targets)]
    divergence = (wanted * ((wanted + EPSILON).log() - matched[..., : wanted.shape[1]])).sum()
    unmatched = (EPSILON - log_probabilities[..., -1]).sum() - (EPSILON - matched[..., -1]).sum()
    return divergence + UNMATCHED_WEIGHT * unmatched


def semantic_loss(similarities: Tensor, queries: Tensor, targets: Targets, texts: Texts) -> Tensor:
    """Contrast queries with tokens and tokens with queries. similarities: [H, M, Q, L].

    The loss is the mean of the two directions. In each, a row z of similarities adds
    log Σ exp(z) − mean(z over its positives), weighted by the role of the token.

    All unmatched queries have the same positives, "mentioned" and </s>. So every query is first scored
    as unmatched, and the few matched ones are then corrected.
    """
    z, sentence = similarities, targets.sentence
    matched = z[matched_index(queries, targets)]
    from_end = texts.words.sum(1, keepdim=True) - torch.arange(z.shape[-1], device=z.device)
    is_end, is_mentioned = from_end == 1, from_end == 2
    nothing = (is_end | is_mentioned).float()
    main, attribute, pronoun, relation, other = (targets.roles > 0).float().unbind(1)
    padding = torch.where(texts.counted, 0, -torch.inf)

    def mean(values: Tensor, where: Tensor) -> Tensor:
        return (values * where).sum(-1) / (where.sum(-1) + EPSILON)

    def per_sentence(values: Tensor) -> Tensor:
        """[..., M, L] sums of [..., n, L]."""
        return values.new_zeros(*values.shape[:-2], *nothing.shape).index_add(-2, sentence, values)

    # Queries against tokens.
    as_unmatched = (z + padding[:, None]).logsumexp(-1) - mean(z, nothing[:, None])
    unmatched = as_unmatched.sum() - as_unmatched[matched_index(queries, targets)].sum()
    pulled = mean(matched, main) + 0.2 * (mean(matched, attribute) + mean(matched, pronoun))
    as_matched = (
        (matched * (1 + other) + padding[sentence]).logsumexp(-1) - pulled - 0.1 * mean(matched, relation)
    )
    query_side = (as_matched * main.any(-1)).sum() + UNMATCHED_WEIGHT * unmatched

    # Tokens against queries.
    hits = main + attribute + pronoun + relation
    idle = nothing * (z.shape[2] - per_sentence(torch.ones_like(main)))
    pull = nothing * z.sum(2) + per_sentence((hits - nothing[sentence]) * matched)
    count = idle + per_sentence(main + targets.roles[:, 1:4].sum(1)) + EPSILON
    per_token = z.logsumexp(2) - (pull + (count + EPSILON).log()) / count
    weights = torch.where(is_end | (per_sentence(main) > 0), 1.0, 0.1)
    weights = weights.masked_fill(per_sentence(attribute + pronoun) > 0, 0.2)
    weights = weights.masked_fill(is_mentioned | (per_sentence(relation) > 0), 0.1)
    token_side = (per_token * (weights * (idle + per_sentence(hits) > 0))).sum()
    return (query_side + token_side) / 2
