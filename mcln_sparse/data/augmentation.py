"""Random changes to a training scene."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mcln_sparse.scans.points import box_around, box_corners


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
