"""From the network's output to ranked answers."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from mcln_sparse import ops
from mcln_sparse.structures import Candidate, Scene

SAME_OBJECT_IOU = 0.25
GIVEN_BOX_IOU = 0.25


def query_scores(logits: Tensor, roles: Tensor, counted: Tensor) -> Tensor:
    """[M, Q]: how much each query points at the target's words and not at other objects'.

    logits: [M, Q, L] over tokens. roles: [M, 5, L]. counted: [M, L] bool.
    """
    main, attribute, pronoun, relation, other = roles.unbind(1)
    wanted = (main > 0) + attribute + pronoun + relation - other
    return (logits.masked_fill(~counted[:, None], -torch.inf).softmax(-1) * wanted[:, None]).sum(-1)


def object_scores(logits: Tensor, masks: Tensor) -> Tensor:
    """[M, Q]: about the probability that each query's object is the target, which its queries share.

    logits: [M, Q], over the queries. masks: [M, Q, Q] logits, whether a query's mask holds another's seed.
    """
    shares = logits.softmax(-1)
    pooled = (masks.sigmoid() @ shares[..., None])[..., 0]
    return pooled * (shares / shares.amax(-1, keepdim=True)) ** 0.25  # prefers an object's best query


def distinct_best(scores: Tensor, boxes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best queries [M, count] whose boxes [M, Q, 6] are different objects, and their scores.

    A score of -inf marks a place for which no distinct box was left.
    """
    picks = [scores.max(1, keepdim=True)]
    for _ in range(min(count, scores.shape[1]) - 1):
        taken = picks[-1].indices
        same = ops.box_iou(boxes, ops.gather_rows(boxes, taken)) > SAME_OBJECT_IOU
        scores = scores.masked_fill(same, -torch.inf).scatter(1, taken, -torch.inf)
        picks.append(scores.max(1, keepdim=True))
    return torch.cat([pick.indices for pick in picks], 1), torch.cat([pick.values for pick in picks], 1)


def same_object(a: Candidate, b: Candidate, compare_masks: bool) -> bool:
    """Their boxes overlap, or their masks mostly coincide."""
    if compare_masks and 2 * np.count_nonzero(a.mask & b.mask) > np.count_nonzero(a.mask | b.mask):
        return True
    return bool(ops.box_iou(torch.from_numpy(a.box), torch.from_numpy(b.box)) > SAME_OBJECT_IOU)


def keep_near_given(scores: Tensor, boxes: Tensor, given: Tensor) -> Tensor:
    """The authors' Nr3D and Sr3D filter: zero the score of a box [M, Q, 6] far from all `given` [n, 6]."""
    return scores * (ops.box_iou(boxes[:, :, None], given) > GIVEN_BOX_IOU).any(-1)


def vertex_superpoints(scene: Scene, sample: np.ndarray) -> np.ndarray:
    """[V]: the superpoint that decides each vertex. One with no sampled point defers to the nearest."""
    superpoints = scene.superpoints.astype(np.intp)
    missed = np.bincount(superpoints[sample], minlength=superpoints.max() + 1)[superpoints] == 0
    if missed.any():
        tree = KDTree(scene.xyz[sample], balanced_tree=False, compact_nodes=False)
        superpoints[missed] = superpoints[sample[tree.query(scene.xyz[missed])[1]]]
    return superpoints
