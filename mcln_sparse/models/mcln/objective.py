"""One training pass of MCLN, and its loss terms. Each term gets its weight and its divisor here."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from mcln_sparse.models.loss_term import LossTerm
from mcln_sparse.models.mcln import losses
from mcln_sparse.models.mcln.anchor_cue import anchor_loss
from mcln_sparse.models.mcln.asa import alignment_dice, alignment_focal, alignment_target
from mcln_sparse.models.mcln.batch import TrainingBatch
from mcln_sparse.models.mcln.box_branch import BoxOutput
from mcln_sparse.models.mcln.class_cue import pointing_loss
from mcln_sparse.models.mcln.config import AdditionsConfig, AsaConfig, LossConfig
from mcln_sparse.models.mcln.encoder import Context
from mcln_sparse.models.mcln.mask_branch import Masks
from mcln_sparse.models.mcln.matcher import match
from mcln_sparse.models.mcln.network import Network, SceneCode
from mcln_sparse.models.mcln.seed_supervision import seed_loss
from mcln_sparse.models.mcln.segmentation_losses import class_loss, count_points, object_mask_loss
from mcln_sparse.text.roles.head import RoleHead, role_loss


@dataclass(frozen=True)
class Outputs:
    """All that the network computes for a batch of M sentences with n targets, in H heads."""

    text: Tensor
    """[M, L, text width], from the text encoder."""
    scenes: SceneCode
    context: Context
    """The encoder's seeds and tokens."""
    decoder: BoxOutput
    positions: Tensor
    """[H, M, Q, 256]: log-probabilities of the token that each query points at."""
    matches: Tensor
    """[H, n] int64: the query that each head matched to each target."""
    matched_queries: Tensor
    """[n, width]: the last layer's feature of each target's query."""
    masks: Masks
    """Of the matched queries, by sentence and by the target's slot."""
    seed_objects: Tensor
    """[M, K]: the id of the object under each seed, or -1."""


def run_network(network: Network, batch: TrainingBatch, text: Tensor, autocast: torch.autocast) -> Outputs:
    """text: [M, L, text width], from the text encoder."""
    targets, texts = batch.targets, batch.texts
    with autocast:
        scenes = network.encode_scenes(batch.scenes)
        context = network.read(scenes, texts, text, batch.roles)
        decoder = network.box_branch(context, all_heads=True)
    assert decoder.position_logits is not None
    positions = decoder.position_logits.log_softmax(-1)
    matches = match(decoder.boxes, positions, targets)
    chosen = matches.new_zeros(len(texts.ids), max(*targets.per_sentence, 1))
    chosen[targets.sentence, targets.slot] = matches[-1]
    with autocast:
        masks = network.masks(scenes, context, decoder, chosen)
    matched_queries = decoder.queries[targets.sentence, matches[-1]].float()
    seed_objects = batch.objects.of_point.gather(1, scenes.seeds.indices)[texts.scene]
    return Outputs(text, scenes, context, decoder, positions, matches, matched_queries, masks, seed_objects)


def box_terms(outputs: Outputs, batch: TrainingBatch, config: LossConfig) -> dict[str, LossTerm]:
    targets, decoder, matches = batch.targets, outputs.decoder, outputs.matches
    kps = losses.kps_loss(decoder.kps_logits, outputs.context.seed_xyz, outputs.seed_objects, targets)
    position = losses.position_loss(outputs.positions, matches, targets, config.role_mix)
    semantic = losses.semantic_loss(decoder.similarities(), matches, targets, batch.texts)
    l1, giou = losses.box_losses(decoder.boxes, matches, targets)
    share = 1 / len(matches) / config.published_devices  # the mean over the heads
    return {
        "kps": LossTerm(kps, config.kps, per="sentences"),
        "position": LossTerm(position, share * config.language, per="targets"),
        "semantic": LossTerm(semantic, share * config.language, per="targets"),
        "box": LossTerm(l1, share * config.box, per="targets"),
        "giou": LossTerm(giou, share * config.giou, per="targets"),
    }


def mask_terms(
    outputs: Outputs, batch: TrainingBatch, config: LossConfig, asa: AsaConfig
) -> dict[str, LossTerm]:
    targets, masks, superpoints = batch.targets, outputs.masks, outputs.scenes.superpoints
    rows, scene = (targets.sentence, targets.slot), batch.texts.scene
    valid = superpoints.valid[scene[targets.sentence]]
    text, query = masks.text[targets.sentence, 0], masks.query[rows]

    def term(values: Tensor, weight: float) -> LossTerm:
        return LossTerm(values.sum(), weight / config.published_devices, per="targets")

    supervised = {"text": (text, config.mask), "query": (query, config.query_mask)}
    if asa.fusion:
        supervised["fused"] = (masks.fused()[rows], config.mask)
    terms = {}
    for name, (logits, (focal, dice)) in supervised.items():
        terms[f"{name}_focal"] = term(losses.mask_focal(logits, targets.masks, valid), focal)
        terms[f"{name}_dice"] = term(losses.mask_dice(logits, targets.masks, valid), dice)

    query, boxes = query.detach(), outputs.decoder.boxes[-1, targets.sentence, outputs.matches[-1]].detach()
    truth = alignment_target(query, boxes, superpoints.centres[scene[targets.sentence]], valid, asa)
    if asa.focal:
        terms["align_focal"] = term(alignment_focal(text, query, truth, valid, asa), config.alignment[0])
    if asa.dice:
        values = alignment_dice(text, truth, superpoints, targets.sentence, scene, asa)
        terms["align_dice"] = term(values, config.alignment[1])
    return terms


def role_terms(outputs: Outputs, batch: TrainingBatch, head: RoleHead) -> dict[str, LossTerm]:
    labelled = (batch.role_rows, slice(batch.role_length))
    words, roles = batch.texts.words[labelled], batch.roles[batch.role_rows, :, : batch.role_length]
    logits = head(outputs.text[labelled].detach(), words)  # roles must not train the text encoder
    per_sentence = role_loss(logits, roles, words) * roles.flatten(1).any(1)
    return {"roles": LossTerm(per_sentence.sum(), 1, per="sentences")}


def addition_terms(outputs: Outputs, batch: TrainingBatch, config: AdditionsConfig) -> dict[str, LossTerm]:
    scenes, context, objects, terms = outputs.scenes, outputs.context, batch.objects, {}
    if context.anchor_logits is not None:
        value = anchor_loss(context.anchor_logits, outputs.seed_objects, batch.anchors)
        terms["anchor"] = LossTerm(value, config.anchor_cue, per="sentences")
    if scenes.seed_predictions is not None:
        value = seed_loss(scenes.seed_predictions, scenes.seeds, objects)
        terms["seeds"] = LossTerm(value, config.seed_supervision, per="scenes")
    if (segments := scenes.segments) is not None:
        counts = count_points(batch.scenes, objects)
        classes, masks = class_loss(segments, counts, objects), object_mask_loss(segments, counts)
        terms["segment_class"] = LossTerm(classes, config.segmentation, per="scenes")
        terms["segment_mask"] = LossTerm(masks, config.segmentation, per="scenes")
    if context.target_logits is not None:
        terms |= class_cue_terms(outputs, batch, config.class_cue)
    return terms


def class_cue_terms(outputs: Outputs, batch: TrainingBatch, weight: float) -> dict[str, LossTerm]:
    targets, context, decoder = batch.targets, outputs.context, outputs.decoder
    assert context.target_logits is not None and context.named_class is not None
    assert decoder.target_logits is not None
    rows = targets.sentence
    # The sentence's main noun names these. It names neither an anchor nor a detection prompt's objects.
    named = (targets.roles[:, 0] * batch.roles[rows, 0]).any(-1)
    on_target = (outputs.seed_objects[rows] == targets.object_ids[:, None]) & named[:, None]
    seeds = pointing_loss(context.target_logits[rows], on_target)
    queries = pointing_loss(decoder.target_logits[rows], on_target.gather(1, decoder.query_seeds[rows]))
    classes = batch.objects.classes[batch.texts.scene[rows], targets.object_ids].masked_fill(~named, -1)
    naming = F.nll_loss(context.named_class[rows], classes, ignore_index=-1, reduction="sum")
    return {
        "named_class": LossTerm(naming, weight, per="sentences"),
        "target_seed": LossTerm(seeds, weight, per="sentences"),
        "target_query": LossTerm(queries, weight, per="sentences"),
    }
