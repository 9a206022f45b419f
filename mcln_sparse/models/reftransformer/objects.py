"""A scene cut into its objects, with a sample of points for each."""

from dataclasses import dataclass

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.scans.points import object_boxes
from mcln_sparse.structures import Scene


@dataclass(frozen=True)
class Objects:
    """The K objects of a scene that have at least one vertex."""

    ids: np.ndarray
    """[K] int64, ascending."""
    boxes: np.ndarray
    """[K, 6] float32, around all of an object's vertices."""
    xyz: np.ndarray
    """[K, N, 3] float32, in the frame of the boxes and in random order."""
    rgb: np.ndarray
    """[K, N, 3] uint8."""

    def encoder_input(self, mean_colour: np.ndarray, unit_sphere: bool) -> np.ndarray:
        """[K, N, 6] float32. mean_colour: [3], in 0-255."""
        xyz = self.xyz
        if unit_sphere:
            xyz = xyz - xyz.mean(1, keepdims=True)
            xyz /= np.linalg.norm(xyz, axis=2, keepdims=True).max(1, keepdims=True).clip(min=1e-6)
        return np.concatenate([xyz, (self.rgb - mean_colour) / 256], axis=2, dtype=np.float32)


def sample_objects(scene: Scene, count: int, rng: np.random.Generator) -> Objects:
    """Draw `count` points of each object, with repeats only where it has fewer.

    The draw does not depend on how the objects are numbered.
    """
    if scene.instances is None or scene.instances.max() < 0:
        raise UserError(
            f"3DRefTransformer chooses among segmented objects, and {scene.scene_id} has no instance ids. "
            "Use a labelled scan, or MCLN, which needs none."
        )
    shuffled = rng.permutation(len(scene.xyz))
    owners = (scene.instances[shuffled] + 1).astype(np.min_scalar_type(len(scene.labels)))  # a radix sort
    by_object = shuffled[np.argsort(owners, kind="stable")]
    sizes = np.bincount(owners)
    ids = np.flatnonzero(sizes[1:])
    starts, sizes = sizes.cumsum()[ids, None], sizes[ids + 1, None]
    places = np.where(sizes < count, (rng.random(count) * sizes).astype(np.intp), np.arange(count))
    vertices = by_object[starts + places]
    boxes = object_boxes(scene.xyz, scene.instances, len(scene.labels))[ids]
    return Objects(ids, boxes, scene.xyz.take(vertices, 0), scene.rgb.take(vertices, 0))
