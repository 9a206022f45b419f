"""3DRefTransformer as the training loop, the evaluator and `Grounder` see it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mcln_sparse.backbones.object_encoders import ObjectEncoderConfig, PointObjectsConfig
from mcln_sparse.data.batching import Examples, stack_padded
from mcln_sparse.data.store import Store
from mcln_sparse.datasets import referit3d
from mcln_sparse.datasets.base import Dataset
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.errors import UserError
from mcln_sparse.models.base import Metadata, ModelConfig, ObjectSelector
from mcln_sparse.models.loss_term import total_loss
from mcln_sparse.models.optimisation import CosineSchedule, Optimisation
from mcln_sparse.models.reftransformer.config import (
    ExamplesConfig,
    InputConfig,
    LossConfig,
    TransformerConfig,
)
from mcln_sparse.models.reftransformer.examples import RefTransformerExamples, TrainingBatch, training_rows
from mcln_sparse.models.reftransformer.losses import AuxiliaryHeads, matching_terms
from mcln_sparse.models.reftransformer.network import Network, Sequences
from mcln_sparse.models.reftransformer.objects import sample_objects
from mcln_sparse.models.reftransformer.words import PAD, UNKNOWN, Lexicon, Words, frequent_words
from mcln_sparse.structures import Candidate, Prediction, Roles, Scene

logger = logging.getLogger(__name__)

OBJECT_CHUNK = 64
TOKEN_CHUNK = 4096
"""At inference: the objects encoded at a time, and about how many objects and words are fused at a time."""


@dataclass(frozen=True, kw_only=True)
class RefTransformerConfig(ModelConfig):
    object_encoder: ObjectEncoderConfig = PointObjectsConfig()
    inputs: InputConfig = InputConfig()
    transformer: TransformerConfig = TransformerConfig()
    loss: LossConfig = LossConfig()
    examples: ExamplesConfig = ExamplesConfig()

    @property
    def negatives_from_batch(self) -> bool:
        return bool(self.loss.object_to_text or self.loss.text_to_object)

    def read_metadata(self, store: Store, datasets: Sequence[str | Dataset]) -> Metadata:
        sentences = [sentence for _, sentence in training_rows(store, datasets)]
        if not sentences:
            names = ", ".join(find_dataset(dataset).name for dataset in datasets)
            raise UserError(
                f"No training sentence of {names} passes ReferIt3D's filters: a row must "
                f"mention its target's class and have at most {referit3d.MAX_WORDS} tokens."
            )
        described = {sentence.scene_id for sentence in sentences}
        labels: set[str] = set()
        colour, vertices = np.zeros(3), 0
        for scene in map(store.scene, store.scene_ids()):
            labels.update(filter(None, scene.labels))
            if scene.scene_id in described:
                colour += [channel.sum() for channel in scene.rgb.T]
                vertices += len(scene.rgb)
        return {
            "class_names": sorted(labels),
            "words": frequent_words(map(referit3d.listed_text, sentences), self.inputs.min_word_count),
            "mean_colour": (colour / vertices).tolist(),
        }

    def build(self, metadata: Metadata) -> "RefTransformer":
        return RefTransformer(self, metadata)

    def training_examples(
        self, store: Store, datasets: Sequence[str | Dataset], metadata: Metadata
    ) -> Examples:
        return RefTransformerExamples(store, datasets, metadata, self.examples, self.inputs)

    def for_demo(self) -> tuple[Self, Optimisation]:
        small = replace(
            self,
            object_encoder=self.object_encoder.for_demo(),
            inputs=replace(self.inputs, points=64, unit_sphere=self.transformer.absolute_position),
            transformer=replace(
                self.transformer,
                width=64,
                heads=4,
                feed_forward=128,
                object_blocks=1,
                language_blocks=1,
                multimodal_blocks=self.transformer.multimodal_blocks + 1,
                dropout=0,
                attention_dropout=0,
                word_dropout=0,
                object_head_dropout=0,
                text_head_dropout=0,
            ),
            # The reference loss alone leaves relations at chance for longer than a demo lasts.
            loss=replace(self.loss, anchors=1.0),
            examples=replace(self.examples, sentences_per_scene=9, turn_scenes=True),
        )
        return small, Optimisation(
            epochs=10,
            global_batch=54,
            micro_batch=54,
            learning_rate=3e-3,
            weight_decay=0.05,
            clip_norm=1.0,
            schedule=CosineSchedule(),
            validate_every=2,
        )


@dataclass(frozen=True)
class EncodedObjects:
    """The K objects of a scene that have points."""

    ids: np.ndarray
    """[K] int64, ascending."""
    vectors: Tensor
    """[K, width], each from its own points alone."""
    boxes: Tensor
    """[K, 6] float32, aligned frame."""
    instances: np.ndarray
    """[V]: each vertex's object id."""


class RefTransformer(ObjectSelector):
    def __init__(self, config: RefTransformerConfig, metadata: Metadata) -> None:
        super().__init__(metadata)
        self.config, self.lexicon = config, Lexicon(metadata["words"])
        self.mean_colour = np.array(metadata["mean_colour"], np.float32)
        self.object_encoder = config.object_encoder.build(config.transformer.width)
        self.network = Network(config.transformer, len(self.lexicon))
        self.heads = AuxiliaryHeads(config.transformer, config.loss, len(self.class_names))

    def class_rows(self) -> dict[str, int]:
        outputs = ("heads.object_class.output.", "heads.text_class.output.")
        return {key: 0 for key in self.state_dict() if key.startswith(outputs)}

    def forward(self, batch: TrainingBatch, totals: Mapping[str, float]) -> dict[str, Tensor]:
        network, config = self.network, self.config
        with self.autocast():
            vectors = self.object_encoder(batch.points)
            objects, words = network.relate(vectors, batch.boxes, batch.contexts), network.read(batch.words)
            fused = network.fuse(objects[batch.context_of], words)
            auxiliary = self.heads(vectors, objects.features, network.pool(words), batch)
        matching = matching_terms(fused, batch, config.loss, config.transformer.logit_scale)
        return total_loss(matching | auxiliary | self.heads.anchor_terms(fused, batch), totals)

    @torch.no_grad()
    def encode(self, scene: Scene, seed: int = referit3d.SEEDS[0]) -> EncodedObjects:
        objects = sample_objects(scene, self.config.inputs.points, np.random.default_rng(seed))
        points = torch.from_numpy(objects.encoder_input(self.mean_colour, self.config.inputs.unit_sphere))
        with self.autocast():
            vectors = [self.object_encoder(chunk.to(self.device)) for chunk in points.split(OBJECT_CHUNK)]
        assert scene.instances is not None
        boxes = torch.from_numpy(objects.boxes).to(self.device)
        return EncodedObjects(objects.ids, torch.cat(vectors), boxes, scene.instances)

    @torch.no_grad()
    def choose(
        self, encoded: EncodedObjects, texts: Sequence[str], contexts: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        rows = [encoded.ids.searchsorted(context) for context in contexts]
        found: dict[int, np.ndarray] = {}
        with self.autocast():
            for chunk, objects, words in self.prepare(encoded, list(map(self.lexicon.read, texts)), rows):
                probabilities = self.network.fuse(objects, words).logits.softmax(1).cpu().numpy()
                found.update(zip(chunk, probabilities, strict=True))
        return [found[index][: len(context)] for index, context in enumerate(contexts)]

    @torch.no_grad()
    def predict(self, encoded: EncodedObjects, texts: Sequence[str], top_k: int = 1) -> list[Prediction]:
        read = list(map(self.lexicon.read, texts))
        warn_of_unknown_words(texts, read)
        everything, boxes, found = np.arange(len(encoded.ids)), encoded.boxes.cpu().numpy(), {}
        with self.autocast():
            for chunk, objects, words in self.prepare(encoded, read, [everything] * len(read)):
                best = self.network.fuse(objects, words).logits.softmax(1).topk(min(top_k, len(everything)))
                attention = self.network.word_attention(objects, words, best.indices)
                columns = (best.indices.tolist(), best.values.tolist(), attention[..., 1:].tolist())
                for index, *ranked in zip(chunk, *columns, strict=True):
                    found[index] = [
                        Candidate(
                            box=boxes[row].copy(),
                            score=score,
                            mask=encoded.instances == encoded.ids[row],
                            object_id=int(encoded.ids[row]),
                            word_attention=list(zip(read[index].spans, weights, strict=False)),
                        )
                        for row, score, weights in zip(*ranked, strict=True)
                    ]
        return [Prediction(candidates=found[index], roles=Roles()) for index in range(len(read))]

    def prepare(
        self, encoded: EncodedObjects, read: Sequence[Words], contexts: Sequence[np.ndarray]
    ) -> Iterator[tuple[list[int], Sequences, Sequences]]:
        """Chunks of sentences: their indices, objects and words. Equal contexts are related once."""
        waiting = sorted(range(len(read)), key=lambda index: -len(read[index].ids))  # to pad little
        while waiting:
            size = max(TOKEN_CHUNK // (len(contexts[waiting[0]]) + len(read[waiting[0]].ids)), 1)
            chunk, waiting = waiting[:size], waiting[size:]
            padded = stack_padded([contexts[index] for index in chunk], -1).to(self.device)
            distinct, context_of = padded.unique(dim=0, return_inverse=True)
            objects = self.network.relate(encoded.vectors, encoded.boxes, distinct)
            words = stack_padded([read[index].ids for index in chunk], PAD).to(self.device)
            yield chunk, objects[context_of], self.network.read(words)


def warn_of_unknown_words(texts: Sequence[str], read: Sequence[Words]) -> None:
    unknown = {
        text[slice(*span)].lower()
        for text, words in zip(texts, read, strict=True)
        for span, word in zip(words.spans, words.ids[1:-1], strict=True)
        if word == UNKNOWN
    }
    if unknown:
        shown = ", ".join(sorted(unknown)[:10]) + ", …" * (len(unknown) > 10)
        logger.warning("The model has not learnt these words, and reads them all alike: %s", shown)
