"""The losses of `Segmenter`, summed over scenes. Each object has the same weight, whatever its size."""

from torch import Tensor
from torch.nn import functional as F

from mcln_sparse import ops
from mcln_sparse.models.mcln.batch import Objects, Scenes
from mcln_sparse.models.mcln.losses import equal_shares
from mcln_sparse.models.mcln.segmentation import Segments

POSITIVE_WEIGHT = 3.0
"""A mask that leaves out part of its object ruins the box more often than one that takes in too much."""


def count_points(scenes: Scenes, objects: Objects) -> Tensor:
    """[B, S, objects] float32: how many of each superpoint's points lie on each object."""
    batch, superpoints = scenes.valid_superpoints.shape
    columns = objects.classes.shape[1] + 1  # the first takes the points of no object
    cells = scenes.superpoints * columns + objects.of_point + 1
    counts = scenes.points.new_zeros(batch, superpoints * columns)
    return counts.scatter_add_(1, cells, counts.new_ones(cells.shape)).view(batch, superpoints, -1)[..., 1:]


def class_loss(segments: Segments, counts: Tensor, objects: Objects) -> Tensor:
    """The mean over objects, and over each one's points, of −log p(its class | the point's superpoint)."""
    areas = counts.sum(1)
    known = (objects.classes >= 0) & (areas > 0)
    of_class = segments.classes.gather(2, objects.classes.clamp(min=0)[:, None].expand_as(counts))
    per_object = -(of_class * counts).sum(1) / areas.clamp(min=1)
    return ((per_object * known).sum(1) / known.sum(1).clamp(min=1)).sum()


def object_mask_loss(segments: Segments, counts: Tensor) -> Tensor:
    """Dice over points plus cross-entropy over superpoints, of each seed's mask against the seed's object.

    A seed has an object if that holds more than half of it.
    """
    sizes, areas = segments.sizes, counts.sum(1)
    held, owner = ops.gather_rows(counts, segments.seeds).max(-1)
    weights = equal_shares(2 * held > sizes.gather(1, segments.seeds), owner, areas.shape[1])

    truth = ops.gather_rows((counts / sizes.clamp(min=1)[..., None]).mT, owner)  # [B, K, S]
    predicted = segments.masks.sigmoid()
    shared, claimed = ((values @ sizes[..., None])[..., 0] for values in (predicted * truth, predicted))
    dice = 1 - 2 * shared / (claimed + areas.gather(1, owner) + 1)
    errors = F.binary_cross_entropy_with_logits(
        segments.masks, truth, pos_weight=truth.new_full((), POSITIVE_WEIGHT), reduction="none"
    )
    per_seed = dice + errors.sum(-1) / (2 * truth.sum(-1) + 20)
    return (per_seed * weights).sum()
