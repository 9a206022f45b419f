"""The transformer that 3DRefTransformer uses three times, and its small MLPs."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mcln_sparse import ops
from mcln_sparse.backbones.point_layers import point_mlp
from mcln_sparse.models.reftransformer.config import TransformerConfig


class Mlp(nn.Module):
    """Hidden layers of linear, batch norm, ReLU and dropout, then a linear output."""

    def __init__(self, *widths: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.hidden, self.output = point_mlp(widths[:-1]), nn.Linear(widths[-2], widths[-1])
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.hidden:
            x = ops.dropout(layer(x), self.dropout, self.training)
        return self.output(x)


class Residual(nn.Module):
    """x + dropout(α · update), with α starting at 0 (ReZero); or LayerNorm(x + dropout(update))."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.dropout = config.dropout
        self.norm = nn.LayerNorm(config.width) if config.residual == "post_norm" else None
        if self.norm is None:
            self.gain = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor, update: Tensor) -> Tensor:
        if self.norm is not None:
            return ops.add_dropout_norm(x, update, self.norm, self.dropout, self.training)
        return x + self.gain * ops.dropout(update, self.dropout, self.training)


class Block(nn.Module):
    """Self-attention, then a feed-forward layer."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.reduce = (
            nn.Linear(width, config.feed_forward),
            nn.Linear(config.feed_forward, width),
        )
        self.after_attention, self.after_feed_forward = Residual(config), Residual(config)
        nn.init.xavier_uniform_(self.project.weight)

    def forward(self, x: Tensor, valid: Tensor, bias: Tensor | None = None) -> Tensor:
        """x: [B, length, width]. valid: [B, length]. bias: [B, length, length], for all heads alike."""
        query, key, value = self.split(x)
        dropout = self.config.attention_dropout if self.training else 0.0
        if bias is None:
            attended = ops.attention(query, key, value, valid, dropout)
        else:
            weights = F.dropout(attention_weights(query, key, valid, bias[:, None]), dropout)
            attended = torch.einsum("bhij,bjhd->bihd", weights, value)
        x = self.after_attention(x, self.merge(attended.flatten(2)))
        hidden = ops.dropout(self.expand(x).relu_(), self.config.dropout, self.training)
        return self.after_feed_forward(x, self.reduce(hidden))

    def split(self, x: Tensor) -> tuple[Tensor, ...]:
        """Query, key and value, each [B, length, heads, depth]."""
        return self.project(x).unflatten(2, (3, self.config.heads, -1)).unbind(2)


def attention_weights(query: Tensor, key: Tensor, valid: Tensor, bias: Tensor | float = 0.0) -> Tensor:
    """[B, heads, queries, keys] probabilities."""
    logits = torch.einsum("bihd,bjhd->bhij", query, key).float() * query.shape[-1] ** -0.5 + bias
    return logits.masked_fill(~valid[:, None, None], -torch.inf).softmax(-1)


class Transformer(nn.Module):
    def __init__(self, config: TransformerConfig, blocks: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(config) for _ in range(blocks))

    def forward(self, x: Tensor, valid: Tensor, bias: Tensor | None = None) -> Tensor:
        for block in self.blocks:
            x = block(x, valid, bias)
        return x

    def attention_of(self, x: Tensor, valid: Tensor, rows: Tensor) -> Tensor:
        """[B, R, length]: how the tokens `rows` [B, R] attend, as a mean over heads and blocks."""
        weights = []
        for block in self.blocks:
            assert isinstance(block, Block)
            query, key, _ = block.split(x)
            weights.append(attention_weights(query.take_along_dim(rows[..., None, None], 1), key, valid))
            x = block(x, valid)
        return torch.stack(weights).mean((0, 2))


def sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    """[length, width]: sines in the even channels and cosines in the odd ones."""
    rates = 10_000 ** -(torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(length, device=device)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
