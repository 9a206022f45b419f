"""Random changes to a training scene, and which sentences survive turning it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mcln_sparse.scans.points import box_around, box_corners

VIEW_WORDS = frozenset(
    ["front", "behind", "back", "left", "right", "facing", "leftmost", "rightmost", "looking", "across"]
)
"""The benchmarks' own list, which also defines their view-dependent subsets."""
HANDED_WORDS = re.compile(r"\b((left|right)(hand(ed)?|side|wards?)|(anti|counter)?clockwise|o'clock)\b")
"""Further words that a mirror makes false."""
VIEW_RELATIONS = re.compile(
    r"\b(behind|in front of|on the back of|on the (left|right)( side)? of|to the (left|right) of)\b"
)
NEUTRAL_RELATIONS = re.compile(
    r"\b(above|below|beneath|beside|between|closer? to|far away from|far from|farthest from|in the center of"
    r"|in the middle of|lying on|near|next to|on top of|on top|on|over|supporting|underneath|under)\b"
)


def is_view_dependent(words: Iterable[str]) -> bool:
    return not VIEW_WORDS.isdisjoint(words)


def allows_free_rotation(text: str, dataset: str) -> bool:
    """Whether normalised `text` stays true when its scene is mirrored and turned."""
    if not dataset.startswith("sr3d"):
        return not (is_view_dependent(text.split()) or HANDED_WORDS.search(text))
    view, neutral = (
        max((len(found[0]) for found in phrases.finditer(text)), default=0)
        for phrases in (VIEW_RELATIONS, NEUTRAL_RELATIONS)
    )
    return view <= neutral


@dataclass(frozen=True)
class Motion:
    """One draw of the geometric augmentation, applied alike to points and boxes."""

    turn: np.ndarray
    """[3, 3] float32: mirroring, then rotation about the origin."""
    shift: np.ndarray
    """[3] float32, metres."""
    scale: float

    @classmethod
    def draw(cls, rng: np.random.Generator, free_rotation: bool, scaling: float = 0.02) -> "Motion":
        mirror, heading = np.ones(3), rng.uniform(-5, 5)
        if free_rotation:
            mirror[:2] = rng.choice([-1, 1], 2)
            heading += 90 * rng.integers(4)
        rotation = Rotation.from_euler("zxy", [heading, *rng.uniform(-2.5, 2.5, 2)], degrees=True)
        turn = (rotation.as_matrix() * mirror).astype(np.float32)
        return cls(turn, rng.uniform(-0.5, 0.5, 3).astype(np.float32), rng.uniform(1 - scaling, 1 + scaling))

    def move(self, xyz: np.ndarray) -> np.ndarray:
        return (xyz @ self.turn.T + self.shift) * self.scale

    def move_boxes(self, boxes: np.ndarray) -> np.ndarray:
        return box_around(self.move(box_corners(boxes)))


def jitter_points(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return xyz + 0.005 * rng.random(xyz.shape, np.float32)


def jitter_colours(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rgb * (0.98 + 0.04 * rng.random(rgb.shape, np.float32))


def relight(rgb: np.ndarray, rng: np.random.Generator, share: float) -> np.ndarray:
    """Another exposure and white balance for all colours [N, 3] in 0-255."""
    gains = (1 + share * rng.uniform(-1, 1)) * (1 + share / 4 * rng.uniform(-1, 1, 3))
    return np.minimum(rgb * gains.astype(np.float32), 255)


def jitter_boxes(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scale all six numbers, the centre too: the published models were trained that way."""
    return boxes * (0.95 + 0.1 * rng.random(boxes.shape, np.float32))
