"""A small network that learns the parser's word roles, so that a trained model needs no parser."""

from typing import Any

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
    """A bidirectional LSTM: roles depend on word order, such as which object is named first."""

    def __init__(self, text_width: int, width: int = 128, dropout: float = 0.1) -> None:
        super().__init__()
        self.project = nn.Sequential(
            nn.LayerNorm(text_width), nn.Dropout(dropout), nn.Linear(text_width, width), nn.GELU()
        )
        self.onward = nn.LSTM(width, width // 2, batch_first=True)
        self.reverse = nn.LSTM(width, width // 2, batch_first=True)
        self.classify = nn.Sequential(
            nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, len(ROLE_NAMES))
        )

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        """Logits [M, L, 5] from text features [M, L, text_width].

        `mask` [M, L] is False on the padding at the end of each row, which changes no other logit.
        """
        with torch.autocast(features.device.type, enabled=False):
            words = self.project(torch.where(mask[..., None], features, 0).float())
            # Each sentence is reversed within its own length, so padding comes last in both directions.
            positions = torch.arange(mask.shape[1], device=mask.device)
            reversed_order = torch.where(mask, mask.sum(1, keepdim=True) - 1 - positions, positions)[
                ..., None
            ]
            before, _ = self.onward(words)
            after, _ = self.reverse(words.take_along_dim(reversed_order, 1))
            return self.classify(torch.cat([words, before, after.take_along_dim(reversed_order, 1)], 2))


def role_loss(logits: Tensor, maps: Tensor, mask: Tensor) -> Tensor:
    """The loss [M] of each sentence, from logits [M, L, 5], role maps [M, 5, L] and mask [M, L].

    A sentence has exactly one main span, and a span's score is the sum of its tokens' logits:

        loss = −log softmax over all spans (score)[true span] + mean over tokens of Σ_other roles BCE
    """
    logits, targets = logits.float(), (maps.transpose(1, 2) > 0).float()
    totals = logits[..., 0].cumsum(1)
    spans = totals[:, None, :] - (totals - logits[..., 0])[:, :, None]  # [M, first, last]
    possible = (mask[:, :, None] & mask[:, None, :]).triu()
    main = spans.masked_fill(~possible, -torch.inf).flatten(1).logsumexp(1) - (logits * targets)[..., 0].sum(
        1
    )
    rest = functional.binary_cross_entropy_with_logits(logits[..., 1:], targets[..., 1:], reduction="none")
    return main * targets[..., 0].any(1) + (rest.sum(2) * mask).sum(1) / mask.sum(1)


def decode_roles(logits: Tensor, tokens: Tokens) -> Roles:
    """Whole words of the typed text from one sentence's logits [L, 5]. There is always a main span."""
    per_token = np.nan_to_num(logits.detach().float().cpu().numpy()[: tokens.bounds[-1]]).astype(np.float64)
    scores = np.add.reduceat(per_token, tokens.bounds[:-1])  # [words, 5]
    words = np.array([is_word(word) for word in tokens.normalised.words])
    main = _best_span(scores[:, 0], words)
    chosen = (scores > 0) & words[:, None]
    chosen[:, 0] = chosen[main] = False
    chosen[main, 0] = True
    spans = tokens.normalised.spans
    roles: dict[str, Any] = {
        name: [spans[i] for i in np.flatnonzero(has_role)]
        for name, has_role in zip(ROLE_NAMES, chosen.T, strict=True)
    }
    return Roles(**roles)


def _best_span(scores: np.ndarray, allowed: np.ndarray) -> slice:
    """The span of consecutive allowed words with the highest total."""
    best, best_total = slice(0, 0), -np.inf
    first, total = 0, 0.0
    for index, score in enumerate(scores):
        if total < 0 or (index and not allowed[index - 1]):
            first, total = index, 0.0
        total += score
        if allowed[index] and total > best_total:
            best, best_total = slice(first, index + 1), total
    return best
