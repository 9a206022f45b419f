"""The settings of MCLN's parts. The defaults are the published single-stage ScanRefer model."""

from dataclasses import dataclass
from typing import Literal

from mcln_sparse.errors import UserError, require_positive


@dataclass(frozen=True, kw_only=True)
class TransformerConfig:
    width: int = 288
    heads: int = 8
    feed_forward: int = 256
    encoder_layers: int = 3
    decoder_layers: int = 6
    mask_layers: int = 3
    queries: int = 256
    dropout: float = 0.1
    head_dropout: float = 0.3
    """In the networks that predict boxes and token positions."""
    mask_dropout: float = 0.2

    def __post_init__(self) -> None:
        require_positive(self, "width", "heads", "encoder_layers", "decoder_layers", "mask_layers", "queries")
        if self.width % self.heads:
            raise UserError(f"The width ({self.width}) must be a multiple of the heads ({self.heads}).")


@dataclass(frozen=True, kw_only=True)
class InputConfig:
    points: int = 50_000
    box_stream: Literal["none", "butd", "butd_cls", "butd_gt"] = "none"
    """Boxes given to a two-stage model: a detector's; true ones with a classifier's classes; or all true."""
    pad_token: bool = False
    """Append one pad token to each sentence, as the authors' trained weights nearly always saw."""

    def __post_init__(self) -> None:
        require_positive(self, "points")


@dataclass(frozen=True, kw_only=True)
class ExamplesConfig:
    sentences_per_scene: int = 4
    """Sentences that share one pass of the backbone."""
    prompts_per_scene: int = 10
    """Detection prompts for each training scene in an epoch."""
    anchor_target: bool = True
    """Make the anchor of a sentence that has one (Sr3D) a second target."""
    augment: bool = True
    corrupt_detections: bool = False
    """Replace 30% of the detector's boxes with random ones."""
    resample: bool = False
    """Draw new points at every visit, and take true boxes from all vertices. For small point counts."""
    lighting: float = 0
    """Change a scene's brightness at random by up to this share, and its tint by a quarter of that."""
    scaling: float = 0.02
    """Change a scene's size at random by up to this share."""

    def __post_init__(self) -> None:
        require_positive(self, "sentences_per_scene")


@dataclass(frozen=True, kw_only=True)
class RsaConfig:
    """Relative superpoint aggregation."""

    offset_code: Literal["add", "multiply", "none"] = "add"
    """How a seed's offset from the superpoint's centre joins its feature."""
    neighbour_rule: Literal["first", "nearest"] = "first"
    """The first seeds within the radius, or seed 0 if there is none, as released; or the nearest seeds."""
    neighbours: int = 2
    radius: float = 0.2
    """Metres."""

    def __post_init__(self) -> None:
        require_positive(self, "neighbours", "radius")


@dataclass(frozen=True, kw_only=True)
class AsaConfig:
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
    threshold: float = 0.5
    """On the query's mask logits."""
    variance: float = 0.1
    """Of the Gaussian in ω."""


@dataclass(frozen=True, kw_only=True)
class LossConfig:
    kps: float = 8
    language: float = 0.5
    """λ, on the position and semantic terms."""
    box: float = 5
    giou: float = 1
    mask: tuple[float, float] = (10, 2)
    """Focal and Dice weights of the text's mask and the fused mask."""
    query_mask: tuple[float, float] = (5, 1)
    alignment: tuple[float, float] = (10, 2)
    role_mix: tuple[float, float, float, float] = (0.6, 0.2, 0.2, 0.1)
    """Shares of main, attribute, pronoun and relation in the position target."""
    published_devices: int = 4
    """The authors' runs divide every term but KPS by their number of GPUs. This keeps that balance."""

    def __post_init__(self) -> None:
        require_positive(self, "published_devices")


@dataclass(frozen=True, kw_only=True)
class AdditionsConfig:
    """What MCLN does not have. All are off by default."""

    box_from_mask: float = 0
    """Share of the answer's box that comes from the extent of its mask."""
    trim_mask: bool = False
    """Drop the mask's superpoints that lie well outside the box, such as those of a lookalike."""
    soft_queries: bool = False
    """Make each query a learnt blend of seeds, as PV-Ground does, instead of one of KPS's best."""
    seed_supervision: float = 0
    """Weight of a loss that has every seed predict the class and the box of the object that it lies on."""
    anchor_cue: float = 0
    """Weight of a loss that finds what the target is related to. Seeds are told their distance to it."""
    segmentation: float = 0
    """Weight of losses that give each superpoint a class and an object. The likeliest become the seeds."""
    graph_layers: int = 4
    """Of the network over the superpoints that `segmentation` adds."""
    class_cue: float = 0
    """Weight of losses that find the class that the sentence names, and the target among those of that class."""

    def __post_init__(self) -> None:
        if not 0 <= self.box_from_mask <= 1:
            raise UserError(f"box_from_mask is {self.box_from_mask}; it must be between 0 and 1.")
        if self.class_cue and not self.segmentation:
            raise UserError("class_cue reads the classes that segmentation predicts. Set both, or neither.")
