"""The settings of MCLN's parts. The defaults are the published single-stage ScanRefer model."""

from dataclasses import dataclass
from typing import Literal

from mcln_sparse.errors import UserError
from mcln_sparse.settings import (
    BelowOne,
    Finite,
    NonNegative,
    NonNegativeInt,
    Positive,
    PositiveInt,
    Settings,
    Share,
)


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(Settings):
    width: PositiveInt = 288
    heads: PositiveInt = 8
    feed_forward: PositiveInt = 256
    encoder_layers: PositiveInt = 3
    decoder_layers: PositiveInt = 6
    mask_layers: PositiveInt = 3
    queries: PositiveInt = 256
    dropout: BelowOne = 0.1
    head_dropout: BelowOne = 0.3
    """In the networks that predict boxes and token positions."""
    mask_dropout: BelowOne = 0.2

    def __post_init__(self) -> None:
        if self.heads and self.width % self.heads:
            raise UserError(f"The width ({self.width}) must be a multiple of the heads ({self.heads}).")


@dataclass(frozen=True, kw_only=True)
class InputConfig(Settings):
    points: PositiveInt = 50_000
    box_stream: Literal["none", "butd", "butd_cls", "butd_gt"] = "none"
    """Boxes given to a two-stage model: a detector's; true ones with a classifier's classes; or all true."""
    pad_token: bool = False
    """Append one pad token to each sentence, as the authors' trained weights nearly always saw."""


@dataclass(frozen=True, kw_only=True)
class ExamplesConfig(Settings):
    sentences_per_scene: PositiveInt = 4
    """Sentences that share one pass of the backbone."""
    prompts_per_scene: NonNegativeInt = 10
    """Detection prompts for each training scene in an epoch."""
    anchor_target: bool = True
    """Make the anchor of a sentence that has one (Sr3D) a second target."""
    augment: bool = True
    corrupt_detections: bool = False
    """Replace 30% of the detector's boxes with random ones."""
    resample: bool = False
    """Draw new points at every visit, and take true boxes from all vertices. For small point counts."""
    lighting: Share = 0
    """Change a scene's brightness at random by up to this share, and its tint by a quarter of that."""
    scaling: BelowOne = 0.02
    """Change a scene's size at random by up to this share."""


@dataclass(frozen=True, kw_only=True)
class RsaConfig(Settings):
    """Relative superpoint aggregation."""

    offset_code: Literal["add", "multiply", "none"] = "add"
    """How a seed's offset from the superpoint's centre joins its feature."""
    neighbour_rule: Literal["first", "nearest"] = "first"
    """The first seeds within the radius, or seed 0 if there is none, as released; or the nearest seeds."""
    neighbours: PositiveInt = 2
    radius: Positive = 0.2
    """Metres."""


@dataclass(frozen=True, kw_only=True)
class AsaConfig(Settings):
    """Adaptive soft alignment of the text's mask to the box branch."""

    fusion: bool = True
    """Blend the text's mask with the query's. Without it the text's mask is the answer."""
    focal: bool = True
    dice: bool = True
    target: Literal["mask", "box"] = "mask"
    """Align to the matched query's mask, or to the superpoints centred inside its box."""
    point_weights: bool = True
    """ω: weigh each superpoint of the focal term by the query's certainty."""
    mask_weights: bool = True
    """η: weigh the Dice term by how compact the target is."""
    threshold: Finite = 0.5
    """On the query's mask logits."""
    variance: Positive = 0.1
    """Of the Gaussian in ω."""


@dataclass(frozen=True, kw_only=True)
class LossConfig(Settings):
    kps: NonNegative = 8
    language: NonNegative = 0.5
    """λ, on the position and semantic terms."""
    box: NonNegative = 5
    giou: NonNegative = 1
    mask: tuple[NonNegative, NonNegative] = (10, 2)
    """Focal and Dice weights of the text's mask and the fused mask."""
    query_mask: tuple[NonNegative, NonNegative] = (5, 1)
    alignment: tuple[NonNegative, NonNegative] = (10, 2)
    role_mix: tuple[NonNegative, NonNegative, NonNegative, NonNegative] = (0.6, 0.2, 0.2, 0.1)
    """Shares of main, attribute, pronoun and relation in the position target."""
    published_devices: PositiveInt = 4
    """The authors' runs divide every term but KPS by their number of GPUs. This keeps that balance."""


@dataclass(frozen=True, kw_only=True)
class AdditionsConfig(Settings):
    """What MCLN does not have. All are off by default."""

    box_from_mask: Share = 0
    """Share of the answer's box that comes from the extent of its mask."""
    trim_mask: bool = False
    """Drop the mask's superpoints that lie well outside the box. It has no effect with segmentation."""
    soft_queries: bool = False
    """Make each query a learnt blend of seeds, as PV-Ground does, instead of one of KPS's best."""
    seed_supervision: NonNegative = 0
    """Weight of a loss that has every seed predict the class and the box of the object that it lies on."""
    anchor_cue: NonNegative = 0
    """Weight of a loss that finds what the target is related to. Seeds are told their distance to it."""
    segmentation: NonNegative = 0
    """Weight of losses that give each superpoint a class and an object. The likeliest become the seeds."""
    graph_layers: PositiveInt = 4
    """Of the network over the superpoints that `segmentation` adds."""
    class_dropout: BelowOne = 0.1
    """Before its classifier."""
    class_cue: NonNegative = 0
    """Weight of losses that find the class that the sentence names, and the target within that class."""

    def __post_init__(self) -> None:
        if self.class_cue and not self.segmentation:
            raise UserError("class_cue reads the classes that segmentation predicts. Set both, or neither.")
