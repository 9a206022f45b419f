"""What passes between packages.

Lengths are metres. The *aligned frame* has z up, the floor near z = 0 and walls along x and y; that of an
RGB-D capture has y along the first camera's heading instead.
A box is six numbers: its centre, then its size, along the axes of that frame.
"""

import io
from dataclasses import dataclass, field

import numpy as np

Span = tuple[int, int]
"""Start and end of one word, as character offsets into the text as it was typed."""

ROLE_NAMES = ("main", "attribute", "pronoun", "relation", "other")


@dataclass(frozen=True)
class Roles:
    """What each word of a sentence says about the target. A word listed twice counts twice."""

    main: list[Span] = field(default_factory=list)
    """The target's noun and its compounds."""
    attribute: list[Span] = field(default_factory=list)
    pronoun: list[Span] = field(default_factory=list)
    """Later mentions of the target."""
    relation: list[Span] = field(default_factory=list)
    other: list[Span] = field(default_factory=list)
    """The nouns of other objects."""
    auxiliary: list[Span] = field(default_factory=list)
    """The first of those other objects."""
    auxiliary_lemma: str = ""


@dataclass(frozen=True, kw_only=True)
class Sentence:
    """One row of an annotation file."""

    scene_id: str
    object_ids: tuple[int, ...]
    """The targets: usually one, but there may be none or several."""
    ann_id: str
    text: str
    """As typed."""
    object_name: str = ""
    """The annotated class, with spaces between words."""
    roles: Roles | None = None
    """Labels for training. Predictions never read them."""
    tokens: tuple[str, ...] = ()
    """The data set's own word list."""
    distractor_ids: tuple[int, ...] | None = None
    """Other objects of the target's class, where the file lists them."""
    anchor_ids: tuple[int, ...] = ()
    """The objects that the sentence relates the target to."""
    correct_guess: bool = True
    mentions_target_class: bool = True
    subsets: tuple[str, ...] = ()
    """Further groups to report this sentence under."""

    @property
    def object_id(self) -> int:
        """The target of a sentence that has exactly one."""
        (target,) = self.object_ids
        return target


@dataclass(frozen=True)
class Detections:
    """A detector's output for one scene."""

    boxes: np.ndarray
    """[n, 6] float32, aligned frame."""
    classes: np.ndarray
    """[n] int64, into `Vocabulary.names`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Photo:
    """A frame of an RGB-D capture. Its camera looks along +z with y down; pixel centres are whole numbers."""

    picture: bytes | np.ndarray = field(repr=False)
    """The JPEG or PNG file as it was given, or the pixels of a frame that had no file."""
    size: tuple[int, int]
    """The picture's width W and height H."""
    intrinsics: np.ndarray
    """[4] float64: fx, fy, cx, cy of the picture."""
    pose: np.ndarray
    """[4, 4] float64, from the camera to the frame of the points that the photo comes with."""
    depth: np.ndarray = field(repr=False)
    """[h, w] uint16 millimetres, 0 for no reading. It tells which points are hidden."""
    depth_intrinsics: np.ndarray
    """[4] float64."""

    def color(self) -> np.ndarray:
        """[H, W, 3] uint8, decoded on each call."""
        return decoded_picture(self.picture) if isinstance(self.picture, bytes) else self.picture


def decoded_picture(file: bytes) -> np.ndarray:
    """[H, W, 3] uint8."""
    from PIL import Image

    with Image.open(io.BytesIO(file)) as picture:
        return np.asarray(picture.convert("RGB"))


@dataclass(frozen=True, kw_only=True)
class Scene:
    """A scan with all of its V vertices."""

    scene_id: str
    xyz: np.ndarray
    """[V, 3] float32, aligned frame."""
    rgb: np.ndarray
    """[V, 3] uint8."""
    superpoints: np.ndarray
    """[V] int32, numbered from 0."""
    instances: np.ndarray | None = None
    """[V] int32: each vertex's object id, or -1. None for a scan without labels."""
    labels: tuple[str, ...] = ()
    """The raw category of each object id."""
    classes: tuple[int, ...] = ()
    """Each object's class, into `Vocabulary.names`, or -1. A store fills it in from the labels."""
    detections: Detections | None = None
    predicted_classes: np.ndarray | None = None
    """[objects] int64: a classifier's guess for each object id, into `Vocabulary.names`, or -1."""
    photos: tuple[Photo, ...] = ()
    """Of an RGB-D capture, aligned frame. `Store.scene` leaves them out, and `Store.photos` reads them."""


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """The object classes of a store. The dictionaries are keyed by raw category and may lack some."""

    names: tuple[str, ...]
    """Fine classes: ScanNet has 485."""
    class_of: dict[str, int]
    coarse_names: tuple[str, ...]
    """The classes of the fixed detection prompt: ScanNet has 18."""
    coarse_of: dict[str, int]
    nyu40_of: dict[str, str]
    """The label table's `nyu40class`, from which the benchmarks derive their subsets."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One answer to a sentence."""

    box: np.ndarray
    """[6] float32, aligned frame."""
    score: float
    mask: np.ndarray
    """[V] bool, over the scene's vertices."""
    object_id: int | None = None
    """Set by models that choose among a scene's segmented objects."""
    word_attention: list[tuple[Span, float]] | None = None
    """How strongly this object attends to each word, from models that can say."""


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """A model's distinct answers to one sentence, best first, and how it read the sentence."""

    candidates: list[Candidate]
    roles: Roles
