"""One training pass: match, compute every loss term, and weigh them."""

from collections.abc import Mapping

import torch
from torch import Tensor

from mcln_sparse.models.mcln import losses
from mcln_sparse.models.mcln.anchor_cue import anchor_loss
from mcln_sparse.models.mcln.asa import alignment_losses
from mcln_sparse.models.mcln.batch import TrainingBatch
from mcln_sparse.models.mcln.class_cue import pointing_loss
from mcln_sparse.models.mcln.config import AdditionsConfig, AsaConfig, LossConfig
from mcln_sparse.models.mcln.matcher import match
from mcln_sparse.models.mcln.network import Network
from mcln_sparse.models.mcln.segmentation import segmentation_losses


def loss_terms(
    network: Network,
    batch: TrainingBatch,
    text_features: Tensor,
    totals: Mapping[str, float],
    config: LossConfig,
    asa: AsaConfig,
    autocast: torch.autocast,
) -> dict[str, Tensor]:
    """Each term before its weight, summed over the heads where it has several."""
    targets, texts = batch.targets, batch.texts
    with autocast:
        code = network.encode_scenes(batch.scenes)
        context = network.read(code, texts, text_features, batch.roles)
        output = network.box_branch(context, all_heads=True)
    assert output.position_logits is not None
    positions = output.position_logits.log_softmax(-1)
    queries = match(output.boxes, positions, targets)

    rows = (targets.sentence, targets.slot)
    chosen = queries.new_zeros(len(texts.ids), max(*targets.per_sentence, 1)).index_put_(rows, queries[-1])
    with autocast:
        masks = network.masks(code, context, output, chosen)

    terms = {
        "position": losses.position_loss(positions, queries, targets, config.role_mix),
        "semantic": losses.semantic_loss(output.similarities(), queries, targets, texts),
    }
    terms["box"], terms["giou"] = losses.box_losses(output.boxes, queries, targets)
    logits = {"text": masks.text[targets.sentence, 0], "query": masks.query[rows]}
    if asa.fusion:
        logits["fused"] = masks.fused()[rows]
    valid = code.superpoints.valid[texts.scene[targets.sentence]]
    for name, mask in logits.items():
        terms[f"{name}_focal"] = losses.mask_focal(mask, targets.masks, valid).sum()
        terms[f"{name}_dice"] = losses.mask_dice(mask, targets.masks, valid).sum()
    query_boxes = output.boxes[-1, targets.sentence, queries[-1]].detach()
    terms |= alignment_losses(
        logits["text"], logits["query"], query_boxes, targets, code.superpoints, texts.scene, asa
    )

    seed_objects = batch.objects.of_point.gather(1, code.seeds.indices)[texts.scene]
    kps = losses.kps_loss(output.kps_logits, context.seed_xyz, seed_objects, targets)
    per_target = {name: value / max(totals["targets"], 1) for name, value in terms.items()}
    terms = {"kps": kps / totals["sentences"], **per_target}
    if context.anchor_logits is not None:
        terms["anchor"] = (
            anchor_loss(context.anchor_logits, seed_objects, batch.anchors) / totals["sentences"]
        )
    if network.seed_head is not None:
        with autocast:
            terms["seeds"] = network.seed_head(code.seeds, batch.objects) / totals["scenes"]
    if code.segments is not None:
        summed = segmentation_losses(code.segments, batch.scenes, batch.objects)
        terms |= {name: value / totals["scenes"] for name, value in summed.items()}
    if context.target_logits is not None and context.named_class is not None:
        on_target = (seed_objects[targets.sentence] == targets.object_ids[:, None]) & (targets.slot == 0)[
            :, None
        ]
        is_sentence = batch.roles[:, 0].any(-1)[targets.sentence]
        terms["pointing"] = (
            pointing_loss(context.target_logits[targets.sentence], on_target & is_sentence[:, None])
            / totals["sentences"]
        )
        classes = batch.objects.classes[texts.scene[targets.sentence], targets.object_ids]
        classes = classes.masked_fill(~is_sentence | (targets.slot > 0), -1)
        terms["naming"] = (
            torch.nn.functional.nll_loss(
                context.named_class[targets.sentence], classes, ignore_index=-1, reduction="sum"
            )
            / totals["sentences"]
        )
    return terms


def total_loss(
    terms: Mapping[str, Tensor], config: LossConfig, additions: AdditionsConfig, heads: int
) -> Tensor:
    per_head = {
        "position": config.language,
        "semantic": config.language,
        "box": config.box,
        "giou": config.giou,
    }
    weights = {name: weight / heads for name, weight in per_head.items()}
    pairs = {"text": config.mask, "query": config.query_mask, "fused": config.mask, "align": config.alignment}
    for name, (focal, dice) in pairs.items():
        weights |= {f"{name}_focal": focal, f"{name}_dice": dice}
    weights = {name: weight / config.published_devices for name, weight in weights.items()}
    weights |= {"kps": config.kps, "seeds": additions.seed_supervision, "anchor": additions.anchor_cue}
    weights |= dict.fromkeys(("segment_class", "segment_mask"), additions.segmentation)
    weights |= dict.fromkeys(("pointing", "naming"), additions.class_cue)
    return torch.stack([weights[name] * value for name, value in terms.items()]).sum()
