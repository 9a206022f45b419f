"""MCLN's trainable parts, wired together. Tensors in, tensors out."""

from dataclasses import dataclass, replace

from torch import Tensor, nn

from mcln_sparse import ops
from mcln_sparse.backbones.base import Backbone, Seeds
from mcln_sparse.models.mcln.anchor_cue import AnchorCue
from mcln_sparse.models.mcln.batch import Scenes, Texts
from mcln_sparse.models.mcln.box_branch import BoxBranch, BoxOutput
from mcln_sparse.models.mcln.class_cue import ClassCue
from mcln_sparse.models.mcln.config import AdditionsConfig, RsaConfig, TransformerConfig
from mcln_sparse.models.mcln.encoder import Context, Encoder
from mcln_sparse.models.mcln.mask_branch import MaskBranch, Masks
from mcln_sparse.models.mcln.rsa import Rsa, Superpoints
from mcln_sparse.models.mcln.seed_supervision import SeedHead
from mcln_sparse.models.mcln.segmentation import Segmenter, Segments


@dataclass(frozen=True)
class SceneCode:
    """All that is known of B scenes before a sentence is read."""

    seeds: Seeds
    position: Tensor
    """[B, K, width]: the embedding of each seed's position."""
    superpoints: Superpoints
    boxes: Tensor | None
    """[B, slots, width]: the box stream."""
    valid_boxes: Tensor | None
    """[B, slots] bool."""
    segments: Segments | None
    seed_predictions: Tensor | None
    """[B, K, 6 + classes]: of seed supervision, in training only."""


class Network(nn.Module):
    def __init__(
        self,
        backbone: Backbone,
        config: TransformerConfig,
        rsa: RsaConfig,
        two_stage: bool,
        fusion: bool,
        additions: AdditionsConfig,
        classes: int,
        seeds: int,
        text_width: int,
    ) -> None:
        """`classes` and `seeds` are those of the segmentation, if there is one."""
        super().__init__()
        self.backbone = backbone
        self.encoder = Encoder(config, text_width, two_stage)
        self.box_branch = BoxBranch(config, two_stage, additions)
        self.rsa = Rsa(rsa, config.width, 0 if additions.segmentation else backbone.dense_width)
        self.mask_branch = MaskBranch(config, fusion)
        self.seed_head = SeedHead(config.width) if additions.seed_supervision else None
        self.anchor_cue = AnchorCue(config.width) if additions.anchor_cue else None
        sizes = (config.width, backbone.dense_width, classes, seeds, additions)
        self.segmenter = Segmenter(*sizes) if additions.segmentation else None
        self.class_cue = ClassCue(config.width, text_width, classes) if additions.class_cue else None

    def encode_scenes(self, scenes: Scenes) -> SceneCode:
        seeds = self.backbone(scenes.points)
        boxes = valid = segments = None
        if self.segmenter is not None:
            seeds, segments = self.segmenter(scenes, seeds)
        superpoints = self.rsa.locate(scenes, seeds)
        if segments is not None:
            superpoints = replace(superpoints, dense=segments.features)
        if self.encoder.box_embedding is not None and scenes.stream is not None:
            # Empty slots enter the batch statistics, as in the release. Attention has no use for them.
            used = int(scenes.stream.valid.sum(1).max())
            boxes, valid = self.encoder.box_embedding(scenes.stream)[:, :used], scenes.stream.valid[:, :used]
        predictions = self.seed_head(seeds) if self.seed_head is not None and self.training else None
        position = self.encoder.position(seeds.xyz)
        return SceneCode(seeds, position, superpoints, boxes, valid, segments, predictions)

    def read(self, code: SceneCode, texts: Texts, text_features: Tensor, roles: Tensor) -> Context:
        """Encode each sentence together with its own copy of its scene. roles: [M, 5, L]."""
        text = self.encoder.embed_text(text_features)
        context = Context(
            seeds=code.seeds.features.to(text.dtype).index_select(0, texts.scene),
            seed_xyz=code.seeds.xyz[texts.scene],
            text=text,
            texts=texts,
            boxes=None if code.boxes is None else code.boxes.index_select(0, texts.scene),
            valid_boxes=None if code.valid_boxes is None else code.valid_boxes[texts.scene],
        )
        if self.class_cue is not None and code.segments is not None:
            context = self.class_cue.fit(context, code.segments, text_features, roles)
        context = self.encoder(context, code.position.index_select(0, texts.scene))
        if self.anchor_cue is not None:
            context = self.anchor_cue(context)
        if self.class_cue is not None and code.segments is not None:
            context = self.class_cue.rank(context, code.segments)
        return context

    def masks(self, code: SceneCode, context: Context, output: BoxOutput, chosen: Tensor) -> Masks:
        """Masks for only the `chosen` [M, T] of the final queries."""
        scene = context.texts.scene
        superpoints = self.rsa(context.seeds, code.superpoints, scene)
        queries = ops.gather_rows(output.queries, chosen)
        valid = code.superpoints.valid[scene]
        masks = self.mask_branch(context.text, context.texts, queries, superpoints, valid)
        if code.segments is None:
            return masks
        seeds = output.query_seeds.gather(1, chosen)
        return replace(masks, prior=code.segments.masks.detach()[scene[:, None], seeds])
