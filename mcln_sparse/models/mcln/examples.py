"""MCLN's training set: sentences and detection prompts, loaded as augmented scenes with their targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from mcln_sparse.data import augmentation
from mcln_sparse.data.batching import Examples, Group, stack_padded
from mcln_sparse.data.store import Store
from mcln_sparse.datasets.base import Dataset
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.errors import UserError
from mcln_sparse.models.mcln import box_stream
from mcln_sparse.models.mcln.batch import BoxStream, Objects, Scenes, Targets, Texts, TrainingBatch
from mcln_sparse.models.mcln.config import ExamplesConfig, InputConfig
from mcln_sparse.models.mcln.prompts import draw_prompt, prompted_scenes
from mcln_sparse.scans.points import object_boxes, point_features, sample_vertices
from mcln_sparse.structures import ROLE_NAMES, Roles, Scene, Sentence
from mcln_sparse.text import parse_roles
from mcln_sparse.text.tokens import Tokenizer

ANCHOR_REACH = 10
"""Metres."""


@dataclass(frozen=True)
class LoadedScene:
    """One augmented copy of a scene."""

    labels: tuple[str, ...]
    classes: tuple[int, ...]
    points: np.ndarray
    """[N, 6]."""
    superpoints: np.ndarray
    """[N]."""
    instances: np.ndarray
    """[N]."""
    boxes: np.ndarray
    """[objects, 6]."""
    stream: BoxStream | None


@dataclass(frozen=True)
class LoadedText:
    ids: np.ndarray
    """[L]."""
    roles: np.ndarray
    """[5, L]."""
    targets: dict[int, np.ndarray]
    """Each target's object id and its role maps [5, L]. There may be none."""
    recurring: bool
    anchors: tuple[int, ...] = ()
    """The annotated anchors or, without those, the objects that the first other noun may mean."""


def only_main(weights: np.ndarray) -> np.ndarray:
    """[5, L] role maps with nothing but the main map [L]."""
    maps = np.zeros((len(ROLE_NAMES), len(weights)), np.float32)
    maps[0] = weights
    return maps


def superpoint_owners(scene: LoadedScene) -> np.ndarray:
    """[S]: the object that holds more than half of each superpoint's points, or -1."""
    columns, rows = len(scene.labels) + 1, scene.superpoints.max() + 1
    pairs = scene.superpoints.astype(np.intp) * columns + scene.instances + 1
    votes = np.bincount(pairs, minlength=rows * columns).reshape(rows, columns)
    return np.where(2 * votes.max(1) > votes.sum(1), votes.argmax(1) - 1, -1)


def with_roles(sentences: Sequence[Sentence], tokenizer: Tokenizer) -> list[Sentence]:
    """Check and parse the sentences that `prepare` has not, such as those of a config's own data set."""
    texts = list(dict.fromkeys(row.text for row in sentences if row.roles is None))
    for text in texts:
        tokenizer.encode(text)  # refuses an empty or overlong text before the first step
    roles = dict(zip(texts, parse_roles(texts), strict=True)) if texts else {}
    return [row if row.roles else replace(row, roles=roles[row.text]) for row in sentences]


class MclnExamples(Examples):
    def __init__(
        self,
        store: Store,
        datasets: Sequence[str | Dataset],
        config: ExamplesConfig,
        inputs: InputConfig,
        tokenizer: Tokenizer,
        queries: int,
    ) -> None:
        self.store, self.config, self.inputs, self.tokenizer = store, config, inputs, tokenizer
        self.max_targets = min(queries, box_stream.SLOTS)
        self.group_size = config.sentences_per_scene
        self.sentences: list[Sentence] = []
        keys = []
        for dataset in map(find_dataset, datasets):
            sentences = dataset.sentences(store, "train", "paper", training=True)
            if (most := max((len(row.object_ids) for row in sentences), default=0)) > queries:
                raise UserError(
                    f"A sentence of {dataset.name} has {most} targets, and each needs one of the model's "
                    f"{queries} queries. Raise --model.transformer.queries."
                )
            self.sentences += with_roles(sentences, tokenizer)
            keys += [(row.scene_id, dataset.allows_free_rotation(row)) for row in sentences]
        # Examples past the last sentence are detection prompts.
        prompted = prompted_scenes(store.scene_ids("train"))
        self.keys = keys + [(scene_id, True) for scene_id in prompted] * config.prompts_per_scene
        if inputs.box_stream != "none":
            for scene_id in dict.fromkeys(scene_id for scene_id, _ in self.keys):
                box_stream.check_stream(store.scene(scene_id), inputs.box_stream)

    def batch(self, groups: Sequence[Group]) -> TrainingBatch:
        scenes: list[LoadedScene] = []
        texts: list[LoadedText] = []
        masks: list[np.ndarray] = []
        scene_of_text, boxes = [], []
        for group in groups:
            rng = np.random.default_rng(group.seed)
            scene_id, free_rotation = self.keys[group.examples[0]]
            scene = self.load_scene(self.store.scene(scene_id), bool(free_rotation), rng)
            owners = superpoint_owners(scene)
            for index in group.examples:
                rng = np.random.default_rng([group.seed, index])
                is_prompt = index >= len(self.sentences)
                text = self.load_prompt(scene, rng) if is_prompt else self.load_sentence(index, scene)
                true_boxes = scene.boxes[list(text.targets)]
                boxes.append(
                    augmentation.jitter_boxes(true_boxes, rng) if self.config.augment else true_boxes
                )
                masks.extend(owners == object_id for object_id in text.targets)
                scene_of_text.append(len(scenes))
                texts.append(text)
            scenes.append(scene)
        return collate(scenes, texts, scene_of_text, np.concatenate(boxes), masks, self.inputs.pad_token)

    def load_scene(self, scene: Scene, free_rotation: bool, rng: np.random.Generator) -> LoadedScene:
        assert scene.instances is not None
        vertices, count, mode = len(scene.xyz), self.inputs.points, self.inputs.box_stream
        resample, augment = self.config.resample, self.config.augment
        chosen = (
            rng.choice(vertices, count, vertices < count) if resample else sample_vertices(vertices, count)
        )
        xyz, rgb, instances = (array.take(chosen, 0) for array in (scene.xyz, scene.rgb, scene.instances))
        outline, outline_ids = (scene.xyz, scene.instances) if resample else (xyz, instances)
        detections = scene.detections if mode == "butd" else None
        if augment:
            motion = augmentation.Motion.draw(rng, free_rotation, self.config.scaling)
            xyz, rgb = (
                augmentation.jitter_points(motion.move(xyz), rng),
                augmentation.jitter_colours(rgb, rng),
            )
            if self.config.lighting:
                rgb = augmentation.relight(rgb, rng, self.config.lighting)
            outline = motion.move(outline) if resample else xyz
            detections = detections and replace(detections, boxes=motion.move_boxes(detections.boxes))
        boxes = object_boxes(outline, outline_ids, len(scene.labels))
        if box_stream.reads_true_boxes(scene, mode):
            given = augmentation.jitter_boxes(boxes, rng) if augment else boxes
            detections = box_stream.true_boxes(scene, given, mode)
        corrupt = rng if augment and mode == "butd" and self.config.corrupt_detections else None
        stream = box_stream.fill_slots(detections, corrupt) if detections else None
        points = point_features(xyz, rgb)
        return LoadedScene(
            scene.labels, scene.classes, points, scene.superpoints.take(chosen), instances, boxes, stream
        )

    def load_sentence(self, index: int, scene: LoadedScene) -> LoadedText:
        sentence = self.sentences[index]
        tokens, roles = self.tokenizer.encode(sentence.text), sentence.roles or Roles()
        maps = tokens.role_maps(roles)
        # A target with no sampled point has no box. The last one stays, or the sentence would mean "none".
        ids = [i for i in sentence.object_ids if scene.boxes[i].any()] or list(sentence.object_ids[:1])
        targets = dict.fromkeys(ids, maps)
        named = self.neighbours(scene, ids, roles.auxiliary_lemma)
        has_anchor = self.config.anchor_target and sentence.anchor_ids and roles.auxiliary
        if has_anchor and 0 < len(targets) < self.max_targets:
            words = tokens.weights(roles.auxiliary if named else [])
            targets.setdefault(sentence.anchor_ids[0], only_main(words))
        return LoadedText(tokens.ids, maps, targets, recurring=True, anchors=sentence.anchor_ids or named)

    def neighbours(self, scene: LoadedScene, targets: list[int], category: str) -> tuple[int, ...]:
        """The other objects of the category's class that lie within reach of a target."""
        wanted = self.store.vocabulary.class_of.get(category)
        distances = np.linalg.norm(scene.boxes[:, None, :3] - scene.boxes[targets, :3], axis=2)
        near = np.flatnonzero((distances < ANCHOR_REACH).any(1)).tolist()
        return tuple(i for i in near if i not in targets and scene.classes[i] == wanted)

    def load_prompt(self, scene: LoadedScene, rng: np.random.Generator) -> LoadedText:
        prompt = draw_prompt(scene.labels, self.store.vocabulary, rng)
        tokens = self.tokenizer.encode(prompt.text)
        targets = {
            object_id: only_main(tokens.weights([span]))
            for object_id, span in prompt.targets.items()
            if object_id < self.max_targets and scene.boxes[object_id].any()
        }
        return LoadedText(tokens.ids, tokens.role_maps(Roles()), targets, recurring=prompt.fixed)


def collate(
    scenes: Sequence[LoadedScene],
    texts: Sequence[LoadedText],
    scene_of_text: Sequence[int],
    target_boxes: np.ndarray,
    target_masks: Sequence[np.ndarray],
    pad_token: bool,
) -> TrainingBatch:
    streams = [scene.stream for scene in scenes if scene.stream]
    stacked_scenes = Scenes.stack(
        [scene.points for scene in scenes],
        [scene.superpoints for scene in scenes],
        BoxStream.join(streams) if streams else None,
    )
    stacked_texts = Texts.stack([text.ids for text in texts], scene_of_text, pad_token)

    def stack_rows(rows: Sequence[np.ndarray], *shape: int) -> torch.Tensor:
        stacked = np.zeros((len(rows), *shape), np.float32)
        for padded, row in zip(stacked, rows, strict=True):
            padded[..., : row.shape[-1]] = row
        return torch.from_numpy(stacked)

    role_shape = (len(ROLE_NAMES), stacked_texts.words.shape[1])
    places = [(i, *target) for i, text in enumerate(texts) for target in enumerate(text.targets)]
    sentence, slot, object_ids = torch.tensor(places, dtype=torch.int64).reshape(-1, 3).unbind(1)
    targets = Targets(
        per_sentence=tuple(len(text.targets) for text in texts),
        sentence=sentence,
        slot=slot,
        boxes=torch.from_numpy(target_boxes),
        object_ids=object_ids,
        roles=stack_rows([maps for text in texts for maps in text.targets.values()], *role_shape),
        masks=stack_rows(target_masks, stacked_scenes.valid_superpoints.shape[1]),
    )
    # DDP needs every parameter in every step, so a batch of prompts alone keeps one row, with zero loss.
    role_rows = [row for row, text in enumerate(texts) if text.roles.any()] or [0]
    return TrainingBatch(
        scenes=stacked_scenes,
        objects=Objects(
            of_point=stack_padded([scene.instances for scene in scenes]),
            boxes=stack_padded([scene.boxes for scene in scenes]),
            classes=stack_padded([np.array(scene.classes, np.int64) for scene in scenes], fill=-1),
        ),
        texts=stacked_texts,
        targets=targets,
        anchors=stack_padded(
            [
                np.isin(np.arange(len(scenes[i].labels)), text.anchors)
                for i, text in zip(scene_of_text, texts, strict=True)
            ]
        ),
        role_rows=torch.tensor(role_rows),
        role_length=max(len(texts[row].ids) for row in role_rows),
        roles=stack_rows([text.roles for text in texts], *role_shape),
        recurring=tuple(text.recurring for text in texts),
    )
