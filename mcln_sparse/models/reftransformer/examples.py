"""3DRefTransformer's training set: sentences, each with a context of objects and its relations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mcln_sparse.data.augmentation import Motion
from mcln_sparse.data.batching import Examples, Group, stack_padded
from mcln_sparse.data.store import Store
from mcln_sparse.datasets import referit3d
from mcln_sparse.datasets.base import Dataset, require_one_target
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.errors import UserError
from mcln_sparse.models.base import Metadata
from mcln_sparse.models.reftransformer.config import ExamplesConfig, InputConfig
from mcln_sparse.models.reftransformer.objects import Objects, sample_objects
from mcln_sparse.models.reftransformer.relations import draw_triples, find_relations
from mcln_sparse.models.reftransformer.words import PAD, Lexicon
from mcln_sparse.structures import Sentence

RELATION_POINTS = 64
"""Of each object's sample, to decide in which sector of another it lies."""


@dataclass(frozen=True, kw_only=True)
class TrainingBatch:
    """O objects, C distinct contexts of up to K objects, and M sentences. Each is held once."""

    points: Tensor
    """[O, N, 6] float32: the object encoder's input."""
    boxes: Tensor
    """[O, 6] float32."""
    classes: Tensor
    """[O] int64, or -1 for a label that the model does not know."""
    contexts: Tensor
    """[C, K] int64: rows of the objects, padded with -1."""
    scans: Tensor
    """[C] int64: equal for contexts of the same scan."""
    triples: Tensor
    """[T, 4] int64: a context, two of its slots, and the relation of the first to the second."""
    words: Tensor
    """[M, L] int64, padded with `PAD`."""
    context_of: Tensor
    """[M] int64."""
    targets: Tensor
    """[M] int64: a slot of the sentence's context."""
    anchors: Tensor
    """[M, K] bool: the slots of the objects that the sentence relates its target to."""
    added: Tensor
    """[M] bool: whether the sentence is from one of the added data sets."""

    @property
    def counts(self) -> dict[str, int]:
        return {
            "sentences": len(self.words),
            "anchored": int(self.anchors.any(1).sum()),
            "objects": len(self.points),
            "triples": len(self.triples),
        }


def training_rows(store: Store, datasets: Sequence[str | Dataset]) -> Iterator[tuple[Dataset, Sentence]]:
    for dataset in map(find_dataset, datasets):
        sentences = dataset.sentences(store, "train", "official", training=True)
        require_one_target(dataset, sentences, "3DRefTransformer")
        for sentence in sentences:
            yield dataset, sentence


def turn_at_random(objects: Objects, rng: np.random.Generator) -> Objects:
    """One of the eight symmetries of the square, under which boxes stay exact."""
    turn = np.eye(3, dtype=np.float32)
    turn[:2] = rng.permutation(turn[:2]) * rng.choice([-1, 1], (2, 1))
    motion = Motion(turn, np.zeros(3, np.float32), 1)
    return replace(objects, xyz=motion.move(objects.xyz), boxes=motion.move_boxes(objects.boxes))


class RefTransformerExamples(Examples):
    def __init__(
        self,
        store: Store,
        datasets: Sequence[str | Dataset],
        metadata: Metadata,
        config: ExamplesConfig,
        inputs: InputConfig,
    ) -> None:
        self.store, self.config, self.inputs = store, config, inputs
        self.group_size = config.sentences_per_scene
        self.mean_colour = np.array(metadata["mean_colour"], np.float32)
        self.class_of = {name: index for index, name in enumerate(metadata["class_names"])}
        rows, lexicon = list(training_rows(store, datasets)), Lexicon(metadata["words"])
        self.words = [lexicon.read(referit3d.listed_text(sentence)).ids for _, sentence in rows]
        self.targets = [sentence.object_id for _, sentence in rows]
        self.anchors = [sentence.anchor_ids for _, sentence in rows]
        first = find_dataset(datasets[0])
        self.added = [dataset != first for dataset, _ in rows]
        self.keys = [
            (row.scene_id, config.turn_scenes and dataset.allows_free_rotation(row)) for dataset, row in rows
        ]

    def batch(self, groups: Sequence[Group]) -> TrainingBatch:
        points, boxes, triples = [], [], []
        classes: list[int] = []
        contexts: list[np.ndarray] = []
        scene_ids, context_of, targets, anchors = [], [], [], []
        for group in groups:
            rng = np.random.default_rng(group.seed)
            scene_id, may_turn = self.keys[group.examples[0]]
            scene = self.store.scene(scene_id)
            objects = sample_objects(scene, self.inputs.points, rng)
            if may_turn:
                objects = turn_at_random(objects, rng)
            labels = np.array(scene.labels)[objects.ids]
            rows = [self.target_row(index, objects) for index in group.examples]
            shuffled = rng.permutation(len(labels))
            chosen = [referit3d.choose_context(labels, row, shuffled, self.config.context) for row in rows]
            distinct = {members.tobytes(): members for members in chosen}
            context_of += [len(contexts) + list(distinct).index(members.tobytes()) for members in chosen]
            targets += [members.searchsorted(row) for members, row in zip(chosen, rows, strict=True)]
            for index, members in zip(group.examples, chosen, strict=True):
                anchors.append((objects.ids[members, None] == self.anchors[index]).any(1))

            used = np.unique(chosen)
            for members in distinct.values():
                sample = objects.xyz[members, :RELATION_POINTS]
                relations = find_relations(objects.boxes[members], sample, labels[members])
                drawn = draw_triples(relations, self.config.relation_triples, rng)
                triples.append(np.column_stack([np.full(len(drawn), len(contexts)), drawn]))
                contexts.append(len(classes) + used.searchsorted(members))
                scene_ids.append(scene_id)
            points.append(objects.encoder_input(self.mean_colour, self.inputs.unit_sphere)[used])
            boxes.append(objects.boxes[used])
            classes += [self.class_of.get(label, -1) for label in labels[used]]

        examples = [index for group in groups for index in group.examples]
        return TrainingBatch(
            points=torch.from_numpy(np.concatenate(points)),
            boxes=torch.from_numpy(np.concatenate(boxes)),
            classes=torch.tensor(classes),
            contexts=stack_padded(contexts, -1),
            scans=torch.tensor(list(map(scene_ids.index, scene_ids))),
            triples=torch.from_numpy(np.concatenate(triples)),
            words=stack_padded([self.words[index] for index in examples], PAD),
            context_of=torch.tensor(context_of),
            targets=torch.tensor(targets),
            anchors=stack_padded(anchors),
            added=torch.tensor([self.added[index] for index in examples]),
        )

    def target_row(self, example: int, objects: Objects) -> int:
        rows = np.flatnonzero(objects.ids == self.targets[example])
        if not len(rows):
            raise UserError(
                f"A sentence describes object {self.targets[example]} of {self.keys[example][0]}, which has "
                "no points. Remove the sentence, and run `mcln prepare` again."
            )
        return rows[0]
