"""Segment the scene before any sentence is read: a class for each superpoint, and a mask round each seed.

MCLN learns from one object a sentence. This learns from every labelled point.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mcln_sparse import ops
from mcln_sparse.backbones.base import Seeds
from mcln_sparse.models.mcln.batch import Objects, Scenes
from mcln_sparse.models.mcln.layers import mlp
from mcln_sparse.models.mcln.superpoint_graph import Shapes, SuperpointGraph, describe_superpoints

EMBEDDING_WIDTH = 32
PAIR_TERMS = 6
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

    A cup holds most of its class and a patch of wall little, so small things get seeds first.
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
    def __init__(self, width: int, dense_width: int, layers: int, classes: int) -> None:
        super().__init__()
        self.graph = SuperpointGraph(width, dense_width, layers)
        self.classify = mlp(width, 2 * width, classes)
        self.as_seed = mlp(width, width, EMBEDDING_WIDTH + PAIR_TERMS + 1)
        self.as_member = nn.Linear(width, EMBEDDING_WIDTH)

    def forward(self, scenes: Scenes, backbone: Seeds) -> tuple[Seeds, Segments]:
        """As many new seeds as the backbone gave, each a superpoint."""
        with torch.autocast(scenes.points.device.type, enabled=False):
            shapes = describe_superpoints(scenes)
        features = self.graph(scenes, backbone, shapes)
        classes = self.classify(ops.dropout(features, 0.1, self.training)).float().log_softmax(-1)
        chosen = likeliest_superpoints(classes.detach(), shapes.sizes, backbone.xyz.shape[1])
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
def pair_terms(shapes: Shapes, classes: Tensor, seeds: Tensor) -> Tensor:
    """[B, K, 6, S]: evidence on whether each seed and each superpoint lie on one object."""
    xyz, normal, colour = shapes.surfaces.split(3, -1)
    own_xyz, own_normal, own_colour = ops.gather_rows(shapes.surfaces, seeds).split(3, -1)
    distance, roots = torch.cdist(own_xyz, xyz), (classes / 2).exp()
    off_plane = own_normal @ xyz.mT - (own_normal * own_xyz).sum(-1, keepdim=True)
    terms = [
        -distance,
        -(distance + 0.05).log(),
        -(own_xyz[..., 2:] - xyz[:, None, :, 2]).abs(),
        -(off_plane.abs() + 0.02).log() / 4,
        -torch.cdist(own_colour, colour),
        4 * (ops.gather_rows(roots, seeds) @ roots.mT - 1),
    ]
    return torch.stack(terms, 2)


def mask_logits(own: Tensor, members: Tensor, terms: Tensor) -> Tensor:
    """[B, K, S]. Each seed's `own` [B, K, 39] weighs the `members` [B, S, 32] and the pair's `terms`."""
    query, weights, bias = own.split([EMBEDDING_WIDTH, PAIR_TERMS, 1], -1)
    weighted = ((weights + 1)[:, :, None] @ terms)[:, :, 0]
    return torch.baddbmm(weighted + bias, query, members.mT, alpha=EMBEDDING_WIDTH**-0.5)


def segmentation_losses(segments: Segments, scenes: Scenes, objects: Objects) -> dict[str, Tensor]:
    """Sums over scenes. Each object counts alike, so that walls do not drown the furniture.

    segment_class: the cross-entropy of each labelled point. segment_mask: Dice and cross-entropy of the
    mask of each seed, against the object that holds most of that seed.
    """
    sizes, count = segments.sizes, objects.classes.shape[1]
    cells = scenes.superpoints * (count + 1) + objects.of_point + 1
    votes = sizes.new_zeros(len(sizes), sizes.shape[1] * (count + 1))
    votes = votes.scatter_add_(1, cells, torch.ones_like(cells, dtype=sizes.dtype)).view(*sizes.shape, -1)[
        ..., 1:
    ]
    areas = votes.sum(1)  # [B, objects]
    known = (objects.classes >= 0) & (areas > 0)
    of_class = segments.classes.gather(2, objects.classes.clamp(min=0)[:, None].expand_as(votes))
    per_object = -(of_class * votes).sum(1) / areas.clamp(min=1)
    class_loss = (per_object * known).sum(1) / known.sum(1).clamp(min=1)

    held, owner = ops.gather_rows(votes, segments.seeds).max(-1)
    on_object = (2 * held > sizes.gather(1, segments.seeds)).float()
    weights = on_object / torch.zeros_like(areas).scatter_add_(1, owner, on_object).gather(1, owner).clamp(
        min=1
    )
    truth = ops.gather_rows((votes / sizes.clamp(min=1)[..., None]).mT, owner)  # [B, K, S]
    predicted, area = segments.masks.sigmoid(), areas.gather(1, owner)
    shared, claimed = (
        ((predicted * truth) @ sizes[..., None])[..., 0],
        (predicted @ sizes[..., None])[..., 0],
    )
    dice = 1 - 2 * shared / (claimed + area + 1)
    errors = F.binary_cross_entropy_with_logits(segments.masks, truth, reduction="none").sum(-1)
    per_seed = dice + errors / (truth.sum(-1) + 10) / 2
    mask_loss = (per_seed * weights).sum(1) / weights.sum(1).clamp(min=1)
    return {"segment_class": class_loss.sum(), "segment_mask": mask_loss.sum()}
