"""Which frames of a long capture add something. No colour picture is read to decide."""

from collections.abc import Iterator

import numpy as np

from mcln_sparse.scans.cameras import camera_points, every_nth_pixel, moved
from mcln_sparse.scans.capture import Shot

SHORT_CAPTURE = 30
"""Up to so many frames, all are used."""

_SAME_PLACE = 0.1
"""Metres."""
_SAME_DIRECTION = np.cos(np.radians(8))
_CELL = 0.1
"""Metres."""
_LEAST_NEW_SHARE = 0.05


def keyframes(shots: list[Shot], metres: float) -> Iterator[tuple[Shot, np.ndarray, np.ndarray | None]]:
    """The shots worth fusing, with depths [h, w] in metres and ids [h, w]. `metres` is their depths' unit.

    A shot counts if it sees enough space that no earlier one saw, or a labelled object that none showed.
    """
    is_long = len(shots) > SHORT_CAPTURE
    poses = np.array([shot.pose for shot in shots])
    examined = np.zeros(len(shots), bool)
    covered: set[tuple[int, ...]] = set()
    objects = {0}
    for index, shot in enumerate(shots):
        ids = None if shot.instances is None else shot.instances()
        is_repeat = is_long and _repeats(shot.pose, poses[examined])
        if is_repeat and not _objects_in(ids) - objects:
            continue
        depth = shot.depth() * metres
        if not depth.any():
            continue
        examined[index] = not is_repeat
        if is_long:
            cells = _cells_seen(depth, shot.intrinsics, np.linalg.inv(poses[0]) @ shot.pose)
            shown = _objects_in(None if ids is None else ids[depth > 0])
            adds_space = not is_repeat and len(cells - covered) >= _LEAST_NEW_SHARE * len(cells)
            if not adds_space and shown <= objects:
                continue
            covered |= cells
            objects |= shown
        yield shot, depth, ids


def _repeats(pose: np.ndarray, earlier: np.ndarray) -> bool:
    is_near = np.linalg.norm(earlier[:, :3, 3] - pose[:3, 3], axis=1) < _SAME_PLACE
    return bool((is_near & (earlier[:, :3, 2] @ pose[:3, 2] > _SAME_DIRECTION)).any())


def _objects_in(ids: np.ndarray | None) -> set[int]:
    return set() if ids is None else set(np.flatnonzero(np.bincount(ids.ravel())).tolist())


def _cells_seen(depth: np.ndarray, intrinsics: np.ndarray, pose: np.ndarray) -> set[tuple[int, ...]]:
    depth, intrinsics = every_nth_pixel(depth, intrinsics, 80)
    points = moved(camera_points(depth, intrinsics)[depth > 0], pose)
    return set(map(tuple, np.floor(points / _CELL + 0.001).astype(int).tolist()))
