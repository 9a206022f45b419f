"""The eight spatial relations, by the rules of Sr3D in the scan's own axes. Lengths are metres."""

import math

import numpy as np

RELATIONS = ("above", "below", "front", "back", "left", "right", "closest", "farthest")

VERTICAL_GAP = 0.01
STACKED_OVERLAP = 0.2
"""Footprints that share more of the smaller one lie over each other, and not side by side."""
STACKED_IOU = 0.001
SECTOR_SHARE = 0.9
SECTOR_SLOPE = math.tan(math.radians(10))
SECTOR_WIDENS_FOR = 1.0
SECTOR_RUNS_FOR = 4.0
DISTANCE_MARGIN = 0.2


def find_relations(boxes: np.ndarray, xyz: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[K, K, 8] bool: whether object i is <relation> of anchor j.

    boxes: [K, 6]. xyz: [K, n, 3], a sample of each object's points. labels: [K].
    """
    low, high = boxes[:, :3] - boxes[:, 3:] / 2, boxes[:, :3] + boxes[:, 3:] / 2
    shared = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    area, footprints = shared[..., :2].clip(min=0).prod(2), boxes[:, 3] * boxes[:, 4]
    stacked = area > STACKED_OVERLAP * np.minimum(footprints[:, None], footprints)
    comparable = area >= STACKED_IOU * (footprints[:, None] + footprints - area)
    above = stacked & comparable & (low[:, None, 2] - high[:, 2] > VERTICAL_GAP)

    apart = ~stacked & ~np.eye(len(boxes), dtype=bool)
    front, back = _sectors(boxes, xyz, axis=0) & apart
    right, left = _sectors(boxes, xyz, axis=1) & apart
    closest, farthest = _extremes(np.linalg.norm(shared.clip(max=0), axis=2), labels)
    return np.stack([above, above.T, front, back, left, right, closest, farthest], axis=2)


def draw_triples(relations: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """[at most `count`, 3] int64: i, j and the relation. A pair with two relations gives two triples."""
    triples = np.argwhere(relations)
    return triples[rng.permutation(len(triples))[:count]]


def _sectors(boxes: np.ndarray, xyz: np.ndarray, axis: int) -> np.ndarray:
    """[2, K, K]: whether i lies in the sector of j that faces down the axis, and in the opposite one."""
    along, across = (xyz[:, None, :, a] - boxes[:, a, None] for a in (axis, 1 - axis))
    length, breadth = boxes[:, 3 + axis, None], boxes[:, 4 - axis, None]
    depth, widening = np.abs(along) - length / 2, np.minimum(2 * length, SECTOR_WIDENS_FOR)
    inside = (depth > 0) & (depth <= widening + SECTOR_RUNS_FOR)
    inside &= np.abs(across) <= breadth / 2 + SECTOR_SLOPE * np.minimum(depth, widening)
    return np.stack([inside & (along < 0), inside & (along > 0)]).sum(3) > SECTOR_SHARE * xyz.shape[1]


def _extremes(gaps: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each [K, K]: whether i is clearly the closest to j of several with its label, and the farthest."""
    alike = labels[:, None] == labels
    rivals = alike & ~np.eye(len(labels), dtype=bool)
    compared = rivals.any(1)[:, None] & ~alike
    leads = gaps - gaps[:, None]  # [i, rival, j]
    closest = (leads > DISTANCE_MARGIN).all(1, where=rivals[..., None])
    farthest = (leads < -DISTANCE_MARGIN).all(1, where=rivals[..., None])
    return compared & closest, compared & farthest
