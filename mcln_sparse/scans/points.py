"""From a scene's vertices to the points that a model reads, and to its objects' boxes."""

import numpy as np

BENCHMARK_POINTS = 50_000
SAMPLING_SEED = 1184
MEAN_COLOUR = np.array([109.8, 97.2, 83.8])
"""Of ScanNet, in 0-255."""


def sample_vertices(vertices: int, count: int) -> np.ndarray:
    """[count] vertex indices: the fixed sample that the authors draw, with repeats only in a small scan."""
    return np.random.RandomState(SAMPLING_SEED).choice(vertices, count, replace=vertices < count)


def point_features(xyz: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """[N, 6] float32 backbone input from xyz [N, 3] in metres and rgb [N, 3] in 0-255."""
    return np.concatenate([xyz, (rgb - MEAN_COLOUR) / 256], axis=1, dtype=np.float32)


def box_around(xyz: np.ndarray) -> np.ndarray:
    """[..., 6] boxes around points [..., n, 3]."""
    low, high = xyz.min(axis=-2), xyz.max(axis=-2)
    return np.concatenate([(low + high) / 2, high - low], axis=-1)


def box_corners(boxes: np.ndarray) -> np.ndarray:
    """[..., 8, 3] corners of boxes [..., 6], in the order of the ScanRefer benchmark."""
    signs = np.array([[1, 1, -1, -1] * 2, [1, -1, -1, 1] * 2, [1] * 4 + [-1] * 4], boxes.dtype).T
    return boxes[..., None, :3] + signs * boxes[..., None, 3:] / 2


def object_boxes(xyz: np.ndarray, instances: np.ndarray, objects: int) -> np.ndarray:
    """[objects, 6] float32 boxes from xyz [N, 3] and object ids [N]; zeros for an object with no point."""
    # The extra last column takes the points of no object, whose id is -1.
    low = np.full((3, objects + 1), np.inf, np.float32)
    high = -low
    ids = instances.astype(np.intp)
    for axis, values in enumerate(np.ascontiguousarray(xyz.T, np.float32)):
        np.minimum.at(low[axis], ids, values)
        np.maximum.at(high[axis], ids, values)
    absent = low > high
    low[absent] = high[absent] = 0
    return np.concatenate([(low + high) / 2, high - low]).T[:objects].copy()
