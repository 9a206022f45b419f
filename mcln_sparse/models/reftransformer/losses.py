"""3DRefTransformer's losses. Each is a sum in float32."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mcln_sparse import processes
from mcln_sparse.models.loss_term import LossTerm
from mcln_sparse.models.reftransformer.config import LossConfig, TransformerConfig
from mcln_sparse.models.reftransformer.examples import TrainingBatch
from mcln_sparse.models.reftransformer.layers import Mlp
from mcln_sparse.models.reftransformer.network import Fused
from mcln_sparse.models.reftransformer.relations import RELATIONS


def classification(logits: Tensor, classes: Tensor) -> Tensor:
    """[n, classes], [n]. Class -1 adds nothing."""
    return F.cross_entropy(logits.float(), classes, ignore_index=-1, reduction="sum")


def contrast(anchors: Tensor, positives: Tensor, others: Tensor, negative: Tensor, scale: float) -> Tensor:
    """Each anchor [M, width] picks its positive [M, width] over the `others` [n, width] marked in [M, n].

    The vectors have length 1. An anchor without negatives adds 0.
    """
    own = scale * (anchors * positives).sum(1, keepdim=True)
    negatives = (scale * anchors @ others.T).masked_fill(~negative, -torch.inf)
    return -torch.cat([own, negatives], 1).log_softmax(1)[:, 0].sum()


def target_classes(batch: TrainingBatch) -> Tensor:
    return batch.classes[batch.contexts[batch.context_of, batch.targets]]


def matching_terms(
    fused: Fused, batch: TrainingBatch, config: LossConfig, scale: float
) -> dict[str, LossTerm]:
    """The reference loss, and the contrastive ones, whose negatives come from this batch alone."""
    errors = F.cross_entropy(fused.logits, batch.targets, reduction="none")
    value = torch.where(batch.added, config.added_reference * errors, errors).sum()
    terms = {"reference": LossTerm(value, 1, per="sentences")}
    targets, classes = fused.objects[torch.arange(len(errors)), batch.targets], target_classes(batch)
    if config.object_to_text:
        negative = classes[:, None] != classes
        value = contrast(targets, fused.sentences, fused.sentences, negative, scale)
        terms["object_to_text"] = LossTerm(value, config.object_to_text, per="sentences")
    if config.text_to_object:
        members, scans = batch.contexts[batch.context_of], batch.scans[batch.context_of]
        negative = (scans[:, None] != scans)[..., None] & (members >= 0)
        negative &= classes[:, None, None] != batch.classes[members]
        others = fused.objects.flatten(0, 1)
        value = contrast(fused.sentences, targets, others, negative.flatten(1), scale)
        terms["text_to_object"] = LossTerm(value, config.text_to_object, per="sentences")
    return terms


def anchor_error(predicted: Tensor, batch: TrainingBatch) -> Tensor:
    """predicted: [M, K, 5]: each object's logit of being an anchor, and its offset and distance to them.

    Those are in metres between box centres, as means over the anchors. Sentences without one add nothing.
    """
    members = batch.contexts[batch.context_of]
    valid, centres = members >= 0, batch.boxes[members, :3]
    shares = batch.anchors / batch.anchors.sum(1, keepdim=True).clamp(min=1)
    offsets = centres[:, None] - centres[:, :, None]
    pairs = torch.cat([offsets, offsets.norm(dim=3, keepdim=True)], 3)
    geometry = F.smooth_l1_loss(
        predicted[..., 1:], (pairs * shares[:, None, :, None]).sum(2), reduction="none"
    )
    placing = (geometry.sum(2) * valid).sum(1) / valid.sum(1)
    finding = predicted[..., 0].masked_fill(~valid, -torch.inf).log_softmax(1).masked_fill(~valid, 0)
    return (placing * shares.sum(1)).sum() - (finding * shares).sum()


class AuxiliaryHeads(nn.Module):
    """Used only in training. A head whose loss has no weight is left out."""

    def __init__(self, config: TransformerConfig, loss: LossConfig, classes: int) -> None:
        super().__init__()
        width, self.weights = config.width, loss
        self.object_class = self.text_class = self.relations = self.anchors = None
        if loss.object_class:
            self.object_class = Mlp(width, width, 2 * width, classes, dropout=config.object_head_dropout)
        if loss.text_class:
            self.text_class = Mlp(width, width, classes, dropout=config.text_head_dropout)
        if loss.relations:
            self.relations = nn.Sequential(nn.Linear(2 * width, 32), nn.ReLU(), nn.Linear(32, len(RELATIONS)))
        if loss.anchors:
            self.anchors = nn.Linear(width, 5)

    def forward(
        self, vectors: Tensor, related: Tensor, pooled: Tensor, batch: TrainingBatch
    ) -> dict[str, LossTerm]:
        """The object encoder's [O, width], objects in context [C, K, width] and sentences [M, width]."""
        terms = {}
        if self.object_class is not None:
            value = classification(self.object_class(vectors), batch.classes)
            terms["object_class"] = LossTerm(value, self.weights.object_class, per="objects")
        if self.text_class is not None:
            # A lone sentence has no batch statistics.
            self.text_class.hidden.train(self.training and len(pooled) * processes.count() > 1)
            value = classification(self.text_class(pooled), target_classes(batch))
            terms["text_class"] = LossTerm(value, self.weights.text_class, per="sentences")
        if self.relations is not None:
            rows = batch.triples[:, :1] * related.shape[1] + batch.triples[:, 1:3]
            pairs = related.flatten(0, 1).index_select(0, rows.flatten()).view(-1, 2 * related.shape[2])
            value = classification(self.relations(pairs), batch.triples[:, 3])
            terms["relations"] = LossTerm(value, self.weights.relations, per="triples")
        return terms

    def anchor_terms(self, fused: Fused, batch: TrainingBatch) -> dict[str, LossTerm]:
        if self.anchors is None:
            return {}
        predicted = self.anchors(fused.objects * fused.objects.shape[2] ** 0.5)
        return {"anchors": LossTerm(anchor_error(predicted, batch), self.weights.anchors, per="anchored")}
