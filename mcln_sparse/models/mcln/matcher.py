"""Hungarian matching: assigns one query to each target."""

from itertools import accumulate

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from mcln_sparse import ops
from mcln_sparse.models.mcln.batch import Targets

GIOU_COST = 2


@torch.no_grad()
def match(boxes: Tensor, position_log_probabilities: Tensor, targets: Targets) -> Tensor:
    """[H, n] int64: each head's query for each target, from boxes [H, M, Q, 6] and [H, M, Q, 256].

    cost(query, target) = -Σ p(token) · main(token) - 2 · GIoU, where p is the query's distribution over
    token positions and main is the target's main role map. The targets of one sentence get different
    queries, with the lowest total cost. A sentence with no target gets none.
    """
    main = targets.roles[:, 0]
    probabilities = position_log_probabilities[..., : main.shape[1]].exp()[:, targets.sentence]
    overlap = ops.generalized_box_iou(boxes[:, targets.sentence], targets.boxes[:, None])
    # A diverged model must reach the training loop's own check, not a solver's error.
    cost = (-torch.einsum("hnql,nl->hnq", probabilities, main) - GIOU_COST * overlap).nan_to_num(0, 0, 0)
    if max(targets.per_sentence) <= 1:
        return cost.argmin(-1)

    on_host = cost.cpu().numpy()  # one round trip serves every head and sentence
    queries = on_host.argmin(-1)
    for end, count in zip(accumulate(targets.per_sentence), targets.per_sentence, strict=True):
        if count > 1:
            for head, costs in enumerate(on_host[:, end - count : end]):
                queries[head, end - count : end] = linear_sum_assignment(costs)[1]
    return torch.from_numpy(queries).to(boxes.device)
