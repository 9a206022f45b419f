"""The mask branch: one mask from the sentence, one from each query, and their blend."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mcln_sparse import ops
from mcln_sparse.models.mcln.batch import Texts
from mcln_sparse.models.mcln.config import TransformerConfig
from mcln_sparse.models.mcln.layers import FeedForward, Projections, mlp

FEED_FORWARD_WIDTH = 128


@dataclass(frozen=True)
class Masks:
    """Float32 logits over superpoints, for T chosen queries of each sentence."""

    token: Tensor
    """[M] int64: the token whose mask is the text mask."""
    text: Tensor
    """[M, 1, S]."""
    query: Tensor
    """[M, T, S]."""
    text_share: Tensor | None
    """[M, 1, 1]: μ, or None without fusion."""
    prior: Tensor | float = 0
    """[M, T, S]: the mask that segmentation gave the query's seed. The fused mask corrects it."""

    def fused(self) -> Tensor:
        """[M, T, S]."""
        if self.text_share is None:
            return self.text.expand_as(self.query) + self.prior
        return self.text_share * self.text + (1 - self.text_share) * self.query + self.prior


class MaskLayer(Projections):
    """Tokens attend to the superpoints in their current masks."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config.width, config.heads, config.mask_dropout)
        self.initialise_as_torch()
        nn.init.xavier_uniform_(self.output.weight)
        self.feed_forward = FeedForward(config.width, FEED_FORWARD_WIDTH, config.mask_dropout)

    def forward(self, tokens: Tensor, superpoints: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
        """The new tokens and the attention scores [M, heads, L, S]. allowed: [M, L, S] bool."""
        query, key, value = (x.transpose(1, 2) for x in self.project(tokens, superpoints, superpoints))
        scores = (query * query.shape[-1] ** -0.5) @ key.mT
        scores = scores + torch.where(allowed, 0, -torch.inf).to(scores.dtype)[:, None]
        attended = ops.dropout(scores.softmax(-1), self.dropout, self.training) @ value
        return self.feed_forward(tokens + self.output(attended.transpose(1, 2).flatten(2))), scores


def allowed_superpoints(mask_logits: Tensor, valid: Tensor) -> Tensor:
    """[M, L, S] bool from mask logits [M, L, S]. A token with an empty mask attends to all."""
    allowed = (mask_logits >= 0) & valid[:, None]
    return torch.where(allowed.any(-1, keepdim=True), allowed, valid[:, None])


@torch.no_grad()
def choose_token(scores: Tensor, texts: Texts, valid: Tensor) -> Tensor:
    """[M] int64. Every token's total is S / L plus a tiny term, so float32 would leave it to rounding."""
    attention = scores.double().softmax(-1).mean(1)
    shares = attention.masked_fill(~texts.counted[..., None], -torch.inf).softmax(1)
    return ((shares * valid[:, None]).sum(-1) * texts.words).argmax(1)


class MaskBranch(nn.Module):
    def __init__(self, config: TransformerConfig, fusion: bool) -> None:
        super().__init__()
        width = config.width
        self.layers = nn.ModuleList(MaskLayer(config) for _ in range(config.mask_layers))
        self.norm = nn.LayerNorm(width)
        self.embed_queries = mlp(width, 2 * width, 2 * width, width)
        self.text_share = mlp(width, width, 1) if fusion else None

    def forward(
        self, tokens: Tensor, texts: Texts, queries: Tensor, superpoints: Tensor, valid: Tensor
    ) -> Masks:
        """tokens: [M, L, width]. queries: [M, T, width]. superpoints: [M, S, width]. valid: [M, S]."""
        for layer in self.layers:
            with torch.no_grad():
                allowed = allowed_superpoints(self.norm(tokens) @ superpoints.mT, valid)
            tokens, scores = layer(tokens, superpoints, allowed)
        token = choose_token(scores, texts, valid)
        text_query = self.norm(ops.gather_rows(tokens, token[:, None]))
        logits = (torch.cat([text_query, self.embed_queries(queries)], 1) @ superpoints.mT).float()
        share = None if self.text_share is None else self.text_share(text_query).float().sigmoid()
        return Masks(token, logits[:, :1], logits[:, 1:], share)
