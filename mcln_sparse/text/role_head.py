"""A small network that learns the parser's word roles, so that a trained model needs no parser."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mcln_sparse.structures import ROLE_NAMES, Roles
from mcln_sparse.text.normalise import is_word
from mcln_sparse.text.tokens import Tokens

ROLE_HEAD_RATE = 2e-3
"""The AdamW learning rate that suits the head."""


class RoleHead(nn.Module):
    def __init__(self, text_width: int, width: int = 128) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(text_width), nn.Linear(text_width, width), nn.GELU())
        self.context = nn.TransformerEncoderLayer(width, 4, 2 * width, 0.0, batch_first=True, norm_first=True)
        self.classify = nn.Linear(width, len(ROLE_NAMES))

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        """Logits [M, L, 5] from frozen text features [M, L, text_width]; mask [M, L] is False on padding."""
        return self.classify(self.context(self.project(features), src_key_padding_mask=~mask))


def role_loss(logits: Tensor, maps: Tensor, mask: Tensor) -> Tensor:
    """The loss [M] of each sentence, from logits [M, L, 5], role maps [M, 5, L] and mask [M, L]."""
    targets = (maps.transpose(1, 2) > 0).float()
    losses = functional.binary_cross_entropy_with_logits(logits.float(), targets, reduction="none").sum(2)
    return torch.where(mask, losses, 0).sum(1) / mask.sum(1)


def decode_roles(logits: Tensor, tokens: Tokens) -> Roles:
    """Whole words of the typed text from one sentence's logits [L, 5]. There is always a main span."""
    per_token = logits.detach().float().cpu().numpy()[: tokens.bounds[-1]]
    scores = np.add.reduceat(per_token, tokens.bounds[:-1]) / np.diff(tokens.bounds)[:, None]
    scores[[not is_word(word) for word in tokens.normalised.words]] = -np.inf
    chosen = scores > 0
    best = int(scores[:, 0].argmax())
    first = last = best
    while first > 0 and chosen[first - 1, 0]:
        first -= 1
    while last + 1 < len(chosen) and chosen[last + 1, 0]:
        last += 1
    chosen[:, 0] = False
    chosen[first : last + 1] = False
    chosen[first : last + 1, 0] = True
    spans = tokens.normalised.spans
    main, attribute, pronoun, relation, other = (
        [spans[i] for i in np.flatnonzero(role)] for role in chosen.T
    )
    return Roles(main, attribute, pronoun, relation, other)
