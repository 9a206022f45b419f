"""Dropout and normalisation, fused with what follows or precedes them. Channels come last."""

import torch.nn.functional as F
from torch import Tensor, nn

from mcln_sparse.ops import plain


def dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """Like `F.dropout`, and like it determined by torch's generator."""
    return F.dropout(x, p, training)


def add_dropout_norm(x: Tensor, y: Tensor, norm: nn.LayerNorm, p: float, training: bool) -> Tensor:
    """norm(x + dropout(y)), in y's dtype."""
    return plain.add_dropout_norm(x, y, norm, p if training else 0.0)


def batch_norm_relu(x: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """relu(norm(x)), with statistics over every dimension of x [..., C] but the last."""
    return plain.batch_norm_relu(x, norm)
