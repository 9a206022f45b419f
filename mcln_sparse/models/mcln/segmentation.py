"""Segment the scene before a sentence is read: a class for each superpoint, and a mask for each seed.

MCLN learns from one object a sentence. This learns from every labelled point.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mcln_sparse import ops
from mcln_sparse.backbones.base import Seeds
from mcln_sparse.models.mcln.batch import Scenes
from mcln_sparse.models.mcln.config import AdditionsConfig
from mcln_sparse.models.mcln.layers import mlp
from mcln_sparse.models.mcln.superpoint_graph import Shapes, SuperpointGraph, describe_superpoints

EMBEDDING_WIDTH = 32
PAIR_TERMS = 8
OFF = -20.0
"""The mask logit of a superpoint without points."""


@dataclass(frozen=True)
class Segments:
    """Of B scenes with S superpoints each, K of which are the seeds. Float32, but for `features`."""

    features: Tensor
    """[B, S, width]."""
    sizes: Tensor
    """[B, S]: sampled points."""
    classes: Tensor
    """[B, S, C] log-probabilities."""
    seeds: Tensor
    """[B, K] int64."""
    masks: Tensor
    """[B, K, S] logits: whether the superpoint lies on the seed's object."""
    centres: Tensor
    """[B, K, 3], metres: the middle of each of those masks."""


def likeliest_superpoints(classes: Tensor, sizes: Tensor, count: int) -> Tensor:
    """[B, count] int64: those with the largest share of some class. With too few, the list starts again.

    Superpoint s has the share p(c | s) √size(s) / Σ_t p(c | t) √size(t) of class c. So an object that is
    alone in its class comes before one of many pieces of wall.
    """
    occupied = sizes > 0
    shares = (classes + 0.5 * sizes.log()[..., None]).log_softmax(1).amax(-1)
    places = torch.arange(count, device=sizes.device) % occupied.sum(1, keepdim=True)
    return shares.argsort(dim=1, descending=True, stable=True).gather(1, places)


def central_points(scenes: Scenes, centres: Tensor) -> Tensor:
    """[B, S] int64: each superpoint's point nearest to its centre [B, S, 3]."""
    ids = scenes.superpoints
    distances = (scenes.points[..., :3] - ops.gather_rows(centres, ids)).norm(dim=-1)
    # Millimetres above the point's index, so that one minimum finds both.
    keys = (1000 * distances).long() * ids.shape[1] + torch.arange(ids.shape[1], device=ids.device)
    return (
        ids.new_zeros(centres.shape[:2]).scatter_reduce(1, ids, keys, "amin", include_self=False)
        % ids.shape[1]
    )


class Segmenter(nn.Module):
    def __init__(
        self, width: int, dense_width: int, classes: int, seeds: int, config: AdditionsConfig
    ) -> None:
        super().__init__()
        self.seed_count, self.dropout = seeds, config.class_dropout
        self.graph = SuperpointGraph(width, dense_width, config.graph_layers)
        self.classify = mlp(width, 2 * width, classes)
        self.as_seed = mlp(width, width, EMBEDDING_WIDTH + PAIR_TERMS + 1)
        self.as_member = nn.Linear(width, EMBEDDING_WIDTH)

    def forward(self, scenes: Scenes, backbone: Seeds) -> tuple[Seeds, Segments]:
        """New seeds, each a superpoint, in place of the backbone's."""
        with torch.autocast(scenes.points.device.type, enabled=False):
            shapes = describe_superpoints(scenes)
        features = self.graph(scenes, backbone, shapes)
        classes = self.classify(ops.dropout(features, self.dropout, self.training)).float().log_softmax(-1)
        chosen = likeliest_superpoints(classes.detach(), shapes.sizes, self.seed_count)
        centres = shapes.surfaces[..., :3]
        seeds = Seeds(
            xyz=ops.gather_rows(centres, chosen),
            features=ops.gather_rows(features, chosen),
            indices=central_points(scenes, centres).gather(1, chosen),
        )
        own, members = self.as_seed(seeds.features).float(), self.as_member(features).float()
        with torch.autocast(scenes.points.device.type, enabled=False):
            masks = mask_logits(own, members, pair_terms(shapes, classes.detach(), chosen))
            masks = masks.masked_fill(shapes.sizes[:, None] == 0, OFF)
            weights = (masks.detach().sigmoid().square() + 1e-9) * shapes.sizes[:, None]
            middles = weights @ centres / weights.sum(-1, keepdim=True)
        return seeds, Segments(features, shapes.sizes, classes, chosen, masks, middles)


@torch.no_grad()
def pair_terms(shapes: Shapes, classes: Tensor, seeds: Tensor) -> list[Tensor]:
    """Eight of [B, K, S], each higher where a seed and a superpoint more likely lie on one object."""
    xyz, normal, colour = shapes.surfaces.split(3, -1)
    own_xyz, own_normal, own_colour = ops.gather_rows(shapes.surfaces, seeds).split(3, -1)
    distance, rise = torch.cdist(own_xyz, xyz), (own_xyz[..., 2:] - xyz[:, None, :, 2]).abs()
    off_plane = own_normal @ xyz.mT - (own_normal * own_xyz).sum(-1, keepdim=True)
    own_half, half = ops.gather_rows(shapes.half_extents, seeds)[:, :, None], shapes.half_extents[:, None]
    across = (distance.square() - rise.square()).clamp(min=1e-8).sqrt()
    gap = torch.maximum(across - own_half[..., 0] - half[..., 0], rise - own_half[..., 1] - half[..., 1])
    roots = (classes / 2).exp()
    return [
        -distance,
        -(distance + 0.05).log(),
        -rise,
        -(gap.clamp(min=0) + 0.03).log() / 4,
        -(off_plane.abs() + 0.02).log() / 4,
        (own_normal @ normal.mT).abs() - 1,
        -torch.cdist(own_colour, colour),
        4 * (ops.gather_rows(roots, seeds) @ roots.mT - 1),
    ]


def mask_logits(own: Tensor, members: Tensor, terms: list[Tensor]) -> Tensor:
    """[B, K, S]. Each seed's `own` [B, K, 41] weighs the `members` [B, S, 32] and the pair's `terms`."""
    query, weights, bias = own.split([EMBEDDING_WIDTH, PAIR_TERMS, 1], -1)
    logits = torch.baddbmm(bias, query, members.mT, alpha=EMBEDDING_WIDTH**-0.5)
    for weight, term in zip((weights + 1).split(1, -1), terms, strict=True):
        logits.addcmul_(weight, term)
    return logits
