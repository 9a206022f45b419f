"""The box branch: choose Q seeds as queries, then refine a box for each through the decoder."""

from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mcln_sparse import ops
from mcln_sparse.models.mcln.config import AdditionsConfig, TransformerConfig
from mcln_sparse.models.mcln.encoder import Context
from mcln_sparse.models.mcln.layers import (
    Attention,
    FeedForward,
    NormedMlp,
    PositionEmbedding,
    SpatialAttention,
    mlp,
    summarise,
)

POSITIONS = 256
"""Token positions that a query can point at. The last one means "no object"."""
EMBEDDING_WIDTH = 64
TEMPERATURE = 0.07


@dataclass(frozen=True)
class BoxOutput:
    """Float32, except `queries`. H counts the proposal head and each layer's, or only the last head."""

    kps_logits: Tensor
    """[M, K]: how likely each seed lies at a target's centre."""
    query_seeds: Tensor
    """[M, Q] int64, best first; of a soft query, the seed with the largest share."""
    boxes: Tensor
    """[H, M, Q, 6], metres."""
    position_logits: Tensor | None
    """[H, M, Q, 256]. Only the losses read them."""
    query_embeddings: Tensor
    """[H, M, Q, 64], of unit length."""
    token_embeddings: Tensor
    """[M, L, 64], of unit length."""
    queries: Tensor
    """[M, Q, width], after the last layer."""
    target_logits: Tensor | None
    """[M, Q]: with the class cue, which query lies on the target."""

    def similarities(self) -> Tensor:
        """[H, M, Q, L]: cosine over temperature. Call it outside autocast."""
        return torch.einsum("hmqc,mlc->hmql", self.query_embeddings, self.token_embeddings / TEMPERATURE)


class Head(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.centre, self.size, self.position = (
            NormedMlp(config.width, outputs, config.head_dropout, bias=False) for outputs in (3, 3, POSITIONS)
        )

    def boxes(self, features: Tensor, seed_xyz: Tensor) -> Tensor:
        return torch.cat([seed_xyz + self.centre(features).float(), self.size(features).float()], -1)


class DecoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig, two_stage: bool) -> None:
        super().__init__()
        sizes = (config.width, config.heads, config.dropout)
        self.position = PositionEmbedding(6, config.width)
        self.queries_self = SpatialAttention(*sizes)
        self.to_text = Attention(*sizes)
        self.to_boxes = deepcopy(self.to_text) if two_stage else None
        self.to_seeds = deepcopy(self.to_text)
        self.feed_forward = FeedForward(config.width, config.feed_forward, config.dropout)

    def forward(self, queries: Tensor, boxes: Tensor, context: Context, sentence: Tensor) -> Tensor:
        position = self.position(boxes)
        queries = self.queries_self(queries + position, queries, boxes[..., :3].contiguous(), sentence)
        queries = self.to_text(queries, context.text, context.texts.words, position)
        if self.to_boxes is not None:
            queries = self.to_boxes(queries, context.boxes, context.valid_boxes, position)
        return self.feed_forward(self.to_seeds(queries, context.seeds, None, position))


class BoxBranch(nn.Module):
    def __init__(self, config: TransformerConfig, two_stage: bool, additions: AdditionsConfig) -> None:
        super().__init__()
        width = config.width
        self.query_count = config.queries
        self.kps = NormedMlp(width, 1, dropout=0.0, bias=True)
        self.blend = nn.Linear(width, config.queries) if additions.soft_queries else None
        self.project_query = nn.Linear(width, width)
        self.layers = nn.ModuleList(DecoderLayer(config, two_stage) for _ in range(config.decoder_layers))
        self.heads = nn.ModuleList(Head(config) for _ in range(config.decoder_layers + 1))
        self.embed_queries = mlp(width, width, width, EMBEDDING_WIDTH)
        self.embed_tokens = mlp(width, width, width, EMBEDDING_WIDTH)
        self.rescore = mlp(width, width, 1) if additions.class_cue else None

    def select_queries(self, context: Context, kps_logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each query's seed [M, Q], position [M, Q, 3] and feature [M, Q, width]."""
        if self.blend is None:
            seeds = kps_logits.topk(self.query_count).indices
            return seeds, ops.gather_rows(context.seed_xyz, seeds), ops.gather_rows(context.seeds, seeds)
        logits = self.blend(context.seeds).float().mT + kps_logits[:, None]
        shares = F.gumbel_softmax(logits) if self.training else logits.softmax(-1)
        with torch.autocast(logits.device.type, enabled=False):
            xyz = shares @ context.seed_xyz
        return shares.argmax(-1), xyz, shares @ context.seeds

    def forward(self, context: Context, all_heads: bool) -> BoxOutput:
        kps_logits = self.kps(context.seeds).squeeze(-1).float()
        ranking = kps_logits if context.target_logits is None else context.target_logits
        query_seeds, xyz, features = self.select_queries(context, ranking)
        sentence = summarise(context.text, context.texts.counted)

        heads: list[Head] = list(self.heads)  # type: ignore[arg-type]
        head_inputs = [features]
        queries = [self.project_query(head_inputs[0])]
        boxes = [heads[0].boxes(head_inputs[0], xyz)]
        for layer, head in zip(self.layers, heads[1:], strict=True):
            queries.append(layer(queries[-1], boxes[-1].detach(), context, sentence))
            head_inputs.append(queries[-1])
            boxes.append(head.boxes(queries[-1], xyz))

        position_logits = None
        if all_heads:
            logits = [head.position(x) for head, x in zip(heads, head_inputs, strict=True)]
            position_logits = torch.stack(logits).float()
        target_logits = None
        if self.rescore is not None:
            target_logits = ranking.gather(1, query_seeds) + self.rescore(queries[-1])[..., 0].float()
        kept = slice(0 if all_heads else -1, None)
        return BoxOutput(
            kps_logits=kps_logits,
            query_seeds=query_seeds,
            boxes=torch.stack(boxes[kept]),
            position_logits=position_logits,
            query_embeddings=F.normalize(self.embed_queries(torch.stack(queries[kept])).float(), dim=-1),
            token_embeddings=F.normalize(self.embed_tokens(context.text).float(), dim=-1),
            queries=queries[-1],
            target_logits=target_logits,
        )
