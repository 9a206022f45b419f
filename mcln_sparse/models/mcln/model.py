"""MCLN as the training loop, the evaluator and `Grounder` see it."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn

from mcln_sparse.backbones.base import BackboneConfig
from mcln_sparse.backbones.pointnet2 import PointNet2Config
from mcln_sparse.data.batching import Examples, to_device
from mcln_sparse.data.store import Store
from mcln_sparse.datasets.base import Dataset
from mcln_sparse.errors import UserError
from mcln_sparse.models.base import GroundingModel, Metadata, ModelConfig, ParameterGroup
from mcln_sparse.models.loss_term import LossTerm, total_loss
from mcln_sparse.models.mcln import small_sizes
from mcln_sparse.models.mcln.batch import Texts, TrainingBatch
from mcln_sparse.models.mcln.box_stream import CLASSES
from mcln_sparse.models.mcln.config import (
    AdditionsConfig,
    AsaConfig,
    ExamplesConfig,
    InputConfig,
    LossConfig,
    RsaConfig,
    TransformerConfig,
)
from mcln_sparse.models.mcln.examples import MclnExamples
from mcln_sparse.models.mcln.inference import EncodedScene, encode_scene, rank_candidates
from mcln_sparse.models.mcln.network import Network
from mcln_sparse.models.mcln.objective import (
    Outputs,
    addition_terms,
    box_terms,
    mask_terms,
    role_terms,
    run_network,
)
from mcln_sparse.models.mcln.pretrained import load_backbone
from mcln_sparse.models.optimisation import Optimisation
from mcln_sparse.settings import NonNegative
from mcln_sparse.structures import Prediction, Roles, Scene
from mcln_sparse.text import parse_roles
from mcln_sparse.text.encoder import TextEncoder, TextEncoderConfig
from mcln_sparse.text.roles.head import ROLE_HEAD_RATE, RoleHead, decode_roles
from mcln_sparse.text.tokens import Tokenizer, Tokens

logger = logging.getLogger(__name__)

TEXT_CHUNK = 64
"""Sentences that the text encoder reads at a time at inference."""
CPU_CHUNK = 4
"""Of those, how many cross the network at a time on a CPU, where larger tensors fall out of the cache."""


@dataclass(frozen=True, kw_only=True)
class MclnConfig(ModelConfig):
    backbone: BackboneConfig = PointNet2Config()
    backbone_weights: str | None = None
    """Pretrained backbone to start from: the authors' gf_detector_l6o256.pth, or a run's safetensors file."""
    backbone_rate_factor: NonNegative = 10
    """The backbone's learning rate over that of the rest."""
    role_head: bool = True
    """Learn word roles, so that predictions need no parser."""
    text: TextEncoderConfig = TextEncoderConfig()
    inputs: InputConfig = InputConfig()
    transformer: TransformerConfig = TransformerConfig()
    rsa: RsaConfig = RsaConfig()
    asa: AsaConfig = AsaConfig()
    loss: LossConfig = LossConfig()
    examples: ExamplesConfig = ExamplesConfig()
    additions: AdditionsConfig = AdditionsConfig()

    def __post_init__(self) -> None:
        if not self.transformer.queries <= self.backbone.seeds <= self.inputs.points:
            raise UserError(
                f"Queries ({self.transformer.queries}) are chosen among the seeds ({self.backbone.seeds}), "
                f"and those among the points ({self.inputs.points}); none can outnumber the next."
            )
        if self.rsa.neighbours > self.backbone.seeds:
            raise UserError(
                f"rsa.neighbours is {self.rsa.neighbours}, but there are only {self.backbone.seeds} seeds."
            )

    def build(self, metadata: Metadata) -> "Mcln":
        return Mcln(self, metadata)

    def training_examples(
        self, store: Store, datasets: Sequence[str | Dataset], metadata: Metadata
    ) -> Examples:
        reads_classes = self.inputs.box_stream != "none" or self.additions.seed_supervision
        if reads_classes and len(store.vocabulary.names) > CLASSES:
            raise UserError(
                f"{store.path} has over {CLASSES} classes, the most that a box stream or seed supervision "
                "takes. Merge some labels, or train without those."
            )
        tokenizer = Tokenizer(self.text.name)
        return MclnExamples(store, datasets, self.examples, self.inputs, tokenizer, self.transformer.queries)

    def for_demo(self) -> tuple[Self, Optimisation]:
        return small_sizes.for_rooms(self)

    def for_laptop(self) -> tuple[Self, Optimisation]:
        return small_sizes.for_real_scans(self)


class Mcln(GroundingModel):
    answers = "region"

    def __init__(self, config: MclnConfig, metadata: Metadata) -> None:
        super().__init__(metadata)
        self.config = config
        self.tokenizer = Tokenizer(config.text.name)
        backbone = config.backbone.build(config.transformer.width)
        two_stage = config.inputs.box_stream != "none"
        self.network = Network(
            backbone,
            config.transformer,
            config.rsa,
            two_stage,
            config.asa.fusion,
            config.additions,
            max(len(self.class_names), 1),
            max(config.backbone.seeds // 2, config.transformer.queries),
            config.text.width,
        )
        self.text_model = config.text.build_trainable()
        self.role_head = (
            RoleHead(config.text.width, dropout=config.transformer.dropout) if config.role_head else None
        )

    @cached_property
    def text_encoder(self) -> TextEncoder:
        """Loaded at first use, once the device and the precision are settled."""
        dtype = torch.bfloat16 if self.precision == "bf16" else torch.float32
        return TextEncoder(self.config.text, self.device, dtype, self.text_model)

    @torch.no_grad()
    def initialise(self, loaded: Collection[str] = ()) -> None:
        if any(key.startswith("network.backbone.") for key in loaded):
            logger.info("The backbone starts from the run that --init names.")
        elif self.config.backbone_weights is None:
            logger.info("The backbone starts from random weights; --model.backbone-weights gives it others.")
        else:
            load_backbone(self.network.backbone, self.config.backbone_weights)
            logger.info(
                "The backbone starts from the pretrained weights in %s.", self.config.backbone_weights
            )
        if (embedding := self.network.encoder.box_embedding) is not None:
            embedding.classes.weight[: len(self.class_names)] = self.text_encoder.mean_features(
                self.class_names
            )

    def foreign_weights(self, settings: Mapping[str, Any]) -> tuple[str, ...]:
        old, new = settings.get("text", {}).get("name"), self.config.text.name
        if old == new:
            return ()
        logger.info("The text encoder was %s and is now %s. Layers that read it must adapt.", old, new)
        return ("text_model.",)  # BERT's and RoBERTa's layers have the same names and shapes

    def class_rows(self) -> dict[str, int]:
        network, first_rows = self.network, dict[nn.Module, int]()
        if network.encoder.box_embedding is not None:
            first_rows[network.encoder.box_embedding.classes] = 0
        if network.seed_head is not None:
            first_rows[network.seed_head.predict[-1]] = 6  # the box comes first
        if network.segmenter is not None:
            first_rows[network.segmenter.classify[-1]] = 0
        if network.class_cue is not None:
            first_rows[network.class_cue.name_class] = 0
        return {
            key: first_rows[layer]
            for name, layer in self.named_modules()
            if layer in first_rows
            for key in layer.state_dict(prefix=f"{name}.")
        }

    def check_store(self, store: Store) -> None:
        if self.config.inputs.box_stream != "none" and self.class_names not in ((), store.vocabulary.names):
            raise UserError(
                f"This two-stage model was trained on other classes than {store.path} has, so it would "
                "misread the classes of the given boxes. Use a store with the same labels."
            )

    def parameter_groups(self, learning_rate: float) -> list[ParameterGroup]:
        backbone_rate = learning_rate * self.config.backbone_rate_factor
        groups = [ParameterGroup(list(self.network.backbone.parameters()), backbone_rate)]
        if self.role_head is not None:
            groups.append(ParameterGroup(list(self.role_head.parameters()), ROLE_HEAD_RATE, clipped=False))
        if self.text_model is not None and (text_rate := self.config.text.learning_rate):
            groups.append(ParameterGroup(list(self.text_model.parameters()), text_rate))
        listed = {parameter for group in groups for parameter in group.parameters}
        return [ParameterGroup([p for p in self.parameters() if p not in listed], learning_rate), *groups]

    def forward(self, batch: TrainingBatch, totals: Mapping[str, float]) -> dict[str, Tensor]:
        text = self.text_encoder.encode_for_training(
            batch.texts.ids, batch.recurring, self.config.inputs.pad_token
        )
        outputs = run_network(self.network, batch, text, self.autocast())
        return total_loss(self.loss_terms(outputs, batch), totals)

    def loss_terms(self, outputs: Outputs, batch: TrainingBatch) -> dict[str, LossTerm]:
        """Override this to add, change or drop a term. It runs in float32."""
        config = self.config
        return (
            box_terms(outputs, batch, config.loss)
            | mask_terms(outputs, batch, config.loss, config.asa)
            | addition_terms(outputs, batch, config.additions)
            | (role_terms(outputs, batch, self.role_head) if self.role_head else {})
        )

    @torch.no_grad()
    def encode(self, scene: Scene) -> EncodedScene:
        with self.autocast():
            return encode_scene(self.network, scene, self.config.inputs, self.config.additions, self.device)

    def predict(self, encoded: EncodedScene, texts: Sequence[str], top_k: int = 1) -> list[Prediction]:
        return self.answer(encoded, texts, top_k)

    def predict_independently(
        self, encoded: EncodedScene, texts: Sequence[str], top_k: int
    ) -> list[Prediction]:
        return self.answer(encoded, texts, top_k, one_target=False)

    def predict_as_published(self, encoded: EncodedScene, texts: Sequence[str]) -> list[Prediction]:
        return self.answer(encoded, texts, 1, filtered=self.config.inputs.box_stream == "butd_cls")

    @torch.no_grad()
    def answer(
        self,
        scene: EncodedScene,
        texts: Sequence[str],
        top_k: int,
        filtered: bool = False,
        one_target: bool = True,
    ) -> list[Prediction]:
        tokens = [self.tokenizer.encode(text) for text in texts]
        by_length = sorted(range(len(tokens)), key=lambda i: len(tokens[i].ids))  # to pad little
        size = CPU_CHUNK if self.device.type == "cpu" else TEXT_CHUNK
        predictions: dict[int, Prediction] = {}
        with self.autocast():  # one context, so that weights are converted once
            for start in range(0, len(tokens), TEXT_CHUNK):
                rows = by_length[start : start + TEXT_CHUNK]
                chunk = [tokens[row] for row in rows]
                read = self.stack(chunk)
                features = self.text_encoder.encode(read.ids, self.config.inputs.pad_token)
                roles = self.read_roles(chunk, features, read.words)
                maps = list(map(Tokens.role_maps, chunk, roles))
                ranked = []
                for part in (slice(at, at + size) for at in range(0, len(rows), size)):
                    inputs = (self.stack(chunk[part]), features[part], maps[part])
                    ranked += rank_candidates(
                        self.network, scene, *inputs, self.config.additions, top_k, filtered, one_target
                    )
                for row, candidates, its_roles in zip(rows, ranked, roles, strict=True):
                    predictions[row] = Prediction(candidates=candidates, roles=its_roles)
        return [predictions[row] for row in range(len(tokens))]

    def stack(self, tokens: Sequence[Tokens]) -> Texts:
        texts = Texts.stack([row.ids for row in tokens], [0] * len(tokens), self.config.inputs.pad_token)
        return to_device(texts, self.device)

    def read_roles(self, tokens: Sequence[Tokens], features: Tensor, words: Tensor) -> list[Roles]:
        if self.role_head is None:
            return parse_roles([row.text for row in tokens])
        return list(map(decode_roles, self.role_head(features, words).cpu(), tokens))
