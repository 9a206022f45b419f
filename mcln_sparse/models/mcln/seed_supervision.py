"""A dense training signal for the backbone, which MCLN reaches only through one query for each sentence."""

from torch import Tensor, nn
from torch.nn import functional as F

from mcln_sparse import ops
from mcln_sparse.backbones.base import Seeds
from mcln_sparse.models.mcln.batch import Objects
from mcln_sparse.models.mcln.box_stream import CLASSES
from mcln_sparse.models.mcln.layers import mlp
from mcln_sparse.models.mcln.losses import equal_shares


class SeedHead(nn.Module):
    """Predicts the class and the box of the object under each seed. Only training runs it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.predict = mlp(width, width, 6 + CLASSES)

    def forward(self, seeds: Seeds) -> Tensor:
        """[B, K, 6 + classes] float32: the offset to the centre and the size in metres, then class logits."""
        return self.predict(seeds.features).float()


def seed_loss(predicted: Tensor, seeds: Seeds, objects: Objects) -> Tensor:
    """Cross-entropy + L1(box) / (1 + the box's diagonal), summed over scenes. Each object counts alike."""
    owner = objects.of_point.gather(1, seeds.indices).long()
    known = owner.clamp(min=0)
    classes, boxes = objects.classes.gather(1, known), ops.gather_rows(objects.boxes, known)
    weights = equal_shares((owner >= 0) & (classes >= 0), known, objects.classes.shape[1])

    error = (seeds.xyz + predicted[..., :3] - boxes[..., :3]).abs() + (
        predicted[..., 3:6] - boxes[..., 3:]
    ).abs()
    box = error.sum(-1) / (1 + boxes[..., 3:].norm(dim=-1))
    label = F.cross_entropy(
        predicted[..., 6:].flatten(0, 1), classes.clamp(min=0).flatten(), reduction="none"
    )
    return (weights * (box + label.view_as(box))).sum()
