"""From a scene and sentences to ranked boxes and masks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mcln_sparse import ops
from mcln_sparse.data.batching import stack_padded, to_device
from mcln_sparse.models.mcln import answers, box_stream
from mcln_sparse.models.mcln.batch import BoxStream, Scenes, Texts
from mcln_sparse.models.mcln.config import AdditionsConfig, InputConfig
from mcln_sparse.models.mcln.network import Network, SceneCode
from mcln_sparse.models.mcln.refinement import refine
from mcln_sparse.scans.points import object_boxes, point_features, sample_vertices
from mcln_sparse.structures import Candidate, Scene

SPARES = 7
"""Queries tried for each runner-up, since some turn out to repeat an object."""


@dataclass(frozen=True)
class EncodedScene:
    code: SceneCode
    stream: BoxStream | None
    vertex_superpoints: np.ndarray
    """[V]: the superpoint whose logit each vertex takes."""
    extents: np.ndarray | None
    """[S, 6]: each superpoint's box, if answers are to be refined."""


def encode_scene(
    network: Network, scene: Scene, inputs: InputConfig, additions: AdditionsConfig, device: torch.device
) -> EncodedScene:
    mode = inputs.box_stream
    box_stream.check_stream(scene, mode)
    sample = sample_vertices(len(scene.xyz), inputs.points)
    xyz, superpoints = scene.xyz.take(sample, 0), scene.superpoints[sample]
    detections = scene.detections if mode != "none" else None
    if box_stream.reads_true_boxes(scene, mode) and scene.instances is not None:
        boxes = object_boxes(xyz, scene.instances[sample], len(scene.labels))
        detections = box_stream.true_boxes(scene, boxes, mode)
    stream = box_stream.fill_slots(detections) if detections else None
    points = point_features(xyz, scene.rgb.take(sample, 0))
    scenes = to_device(Scenes.stack([points], [superpoints], stream), device)
    deciding, extents = answers.vertex_superpoints(scene, sample), None
    if additions.box_from_mask or additions.trim_mask:
        extents = object_boxes(scene.xyz, deciding, superpoints.max() + 1)
    return EncodedScene(network.encode_scenes(scenes), scenes.stream, deciding, extents)


def rank_candidates(
    network: Network,
    scene: EncodedScene,
    texts: Texts,
    features: Tensor,
    role_maps: Sequence[np.ndarray],
    additions: AdditionsConfig,
    top_k: int,
    filtered: bool,
    one_target: bool,
) -> list[list[Candidate]]:
    """features: [M, L or more, C]. role_maps: [5, tokens] each. `filtered` applies `keep_near_given`.

    The class cue's scores are shares of one target. Without `one_target`, MCLN's own are used.
    """
    length = texts.words.shape[1]
    roles = stack_padded([maps.T for maps in role_maps]).mT.to(features.device)
    roles = torch.nn.functional.pad(roles, (0, length - roles.shape[2]))

    context = network.read(scene.code, texts, features[:, :length], roles)
    output = network.box_branch(context, all_heads=False)
    boxes = torch.cat([output.boxes[-1, ..., :3], output.boxes[-1, ..., 3:].clamp(min=0)], -1)
    with torch.autocast(features.device.type, enabled=False):
        if not one_target or output.target_logits is None or (segments := scene.code.segments) is None:
            scores = answers.query_scores(output.similarities()[-1], roles, texts.counted)
        else:
            among_seeds = segments.masks[0][:, segments.seeds[0]]
            seeds = output.query_seeds
            scores = answers.object_scores(
                output.target_logits, among_seeds[seeds[..., None], seeds[:, None]]
            )
    tried = 1 + SPARES * (top_k - 1)
    chosen, best = answers.distinct_best(scores, boxes, tried)
    masks = network.masks(scene.code, context, output, chosen)
    if filtered and scene.stream is not None:  # the authors filter the box, but not the mask
        scores = answers.keep_near_given(scores, boxes, scene.stream.boxes[scene.stream.valid])
        chosen, best = answers.distinct_best(scores, boxes, tried)

    columns = (tensor.cpu().numpy() for tensor in (ops.gather_rows(boxes, chosen), best, masks.fused() > 0))
    ranked = []
    for row in zip(*columns, strict=True):
        kept: list[Candidate] = []  # with masks over superpoints
        for box, score, mask in zip(*row, strict=True):
            if len(kept) == top_k or score == -np.inf:
                break
            if scene.extents is not None:
                box, mask = refine(box, mask, scene.extents, additions)
            candidate = Candidate(box=box, score=float(score), mask=mask)
            # Without fusion all queries share the text's mask, which then tells nothing apart.
            if not any(answers.same_object(candidate, other, masks.text_share is not None) for other in kept):
                kept.append(candidate)
        ranked.append([replace(one, mask=one.mask[scene.vertex_superpoints]) for one in kept])
    return ranked
