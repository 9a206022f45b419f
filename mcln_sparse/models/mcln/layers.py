"""The layers that MCLN's encoder and decoders share. Features are [M, length, width]."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from mcln_sparse import ops


def mlp(*widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers[:-1])


class GeometryLinear(nn.Linear):
    """Reads coordinates in float32 under mixed precision too: bf16 resolves only 3 cm at 4 m."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input)


class PositionEmbedding(nn.Module):
    def __init__(self, coordinates: int, width: int) -> None:
        super().__init__()
        self.lift = GeometryLinear(coordinates, width)
        self.norm = nn.BatchNorm1d(width)
        self.output = nn.Linear(width, width)

    def forward(self, coordinates: Tensor) -> Tensor:
        return self.output(ops.batch_norm_relu(self.lift(coordinates), self.norm))


class NormedMlp(nn.Module):
    """Twice (linear, batch norm, ReLU, dropout), then a linear output."""

    def __init__(self, width: int, outputs: int, dropout: float, bias: bool) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(width, width, bias=bias) for _ in range(2))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(2))
        self.output = nn.Linear(width, outputs)
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        for linear, norm in zip(self.hidden, self.norms, strict=True):
            x = ops.dropout(
                ops.batch_norm_relu(linear(x), cast(nn.BatchNorm1d, norm)), self.dropout, self.training
            )
        return self.output(x)


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.expand, self.output = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.norm = nn.LayerNorm(width)
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        update = self.output(ops.dropout(self.expand(x).relu_(), self.dropout, self.training))
        return ops.add_dropout_norm(x, update, self.norm, self.dropout, self.training)


class Projections(nn.Module):
    """The four linear maps of multi-head attention."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.heads, self.dropout = heads, dropout

    def initialise_as_torch(self) -> None:
        """`nn.MultiheadAttention` draws the three input maps as one Xavier matrix, and zeroes the biases."""
        for linear in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(linear.weight, gain=0.5**0.5)
        for linear in (self.query, self.key, self.value, self.output):
            nn.init.zeros_(linear.bias)

    def project(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each as [M, length, heads, width / heads]."""
        split = (self.heads, -1)
        return (
            self.query(query).unflatten(2, split),
            self.key(key).unflatten(2, split),
            self.value(value).unflatten(2, split),
        )


class Attention(Projections):
    """x ← LayerNorm(x + attention(x + position, memory))."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, dropout)
        self.initialise_as_torch()
        self.norm = nn.LayerNorm(width)

    def forward(
        self, x: Tensor, memory: Tensor, valid: Tensor | None = None, position: Tensor | None = None
    ) -> Tensor:
        projected = self.project(x if position is None else x + position, memory, memory)
        attended = ops.attention(*projected, valid, self.dropout if self.training else 0.0)
        return ops.add_dropout_norm(
            x, self.output(attended.flatten(2)), self.norm, self.dropout, self.training
        )


class SpatialAttention(Projections):
    """Self-attention that the sentence steers towards certain distances and directions."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, dropout)
        self.gate = nn.Linear(width, heads * 6)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, values: Tensor, xyz: Tensor, sentence: Tensor) -> Tensor:
        """xyz: [M, length, 3] in metres. sentence: [M, 1, width], from `summarise`."""
        gate = self.gate(x + sentence).unflatten(2, (self.heads, 6))
        attended = ops.spatial_attention(*self.project(x, x, values), xyz, gate)
        return ops.add_dropout_norm(
            x, self.output(attended.flatten(2)), self.norm, self.dropout, self.training
        )


def summarise(text: Tensor, counted: Tensor) -> Tensor:
    """[M, 1, width]: the channel-wise maximum over each sentence's own tokens."""
    return text.masked_fill(~counted[..., None], -torch.inf).max(1, keepdim=True).values
