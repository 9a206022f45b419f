"""The aligned frame of an RGB-D capture: z up, y the first camera's heading, and the floor at 0."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.scans.alignment import Alignment
from mcln_sparse.scans.cameras import camera_points, every_nth_pixel, moved
from mcln_sparse.scans.clouds import quantiles, robust_bounds, some_of
from mcln_sparse.scans.orientation import UP_AXES, nearest_axis
from mcln_sparse.scans.scan import Direction
from mcln_sparse.structures import Photo

CAMERA_HEIGHT = 1.3
"""Metres, assumed when nothing shows where the floor is."""

_USUAL_UPS = np.array([UP_AXES["z"], UP_AXES["y"]], np.float64)
"""Of worlds that know gravity: robots' and phones'. One with -y up is just the first camera's frame."""
_NORMAL_NOISE = np.sin(np.radians(5))
_SAME_AXIS = np.cos(np.radians(1.5))
_VIEW_ERROR = np.cos(np.radians(20))
"""How far the surfaces of one view may seem to lean in an upright world."""
_FUSED_ERROR = np.cos(np.radians(2.5))
_FLOOR_ERROR = 0.3
"""Metres."""
_FURNITURE = 0.9
"""Metres below the camera, down to which a level surface is furniture."""


class _Seen(NamedTuple):
    """In the world's frame."""

    xyz: np.ndarray
    """[N, 3]: some of the fused points."""
    patches: np.ndarray
    """[n, 3]: points on flat surfaces."""
    normals: np.ndarray
    """[n, 3] of the patches, facing the camera."""
    poses: np.ndarray
    """[P, 4, 4]."""

    def eye(self, up: np.ndarray) -> float:
        return float(np.median(self.poses[:, :3, 3] @ up))

    def level_surface(self, up: np.ndarray, lowest: float, highest: float) -> float | None:
        """The height of what faces up between two heights, if there is enough of it."""
        heights = self.patches @ up
        chosen = heights[(self.normals @ up > 0.95) & (heights > lowest) & (heights < highest)]
        return float(np.median(chosen)) if len(chosen) > max(0.005 * len(heights), 10) else None


def capture_alignment(xyz: np.ndarray, photos: Sequence[Photo], up: Direction | None) -> Alignment:
    """For fused points [N, 3] and their photos, both in the world's frame in metres."""
    poses = np.array([photo.pose for photo in photos])
    seen = _Seen(some_of(xyz, 20_000), *_flat_patches(photos), poses)
    vertical = _find_up(seen) if up is None else direction(up)

    _, down, ahead = poses[0, :3, :3].T
    if abs(ahead @ vertical) > 0.98:  # looking straight down, the top of the picture is ahead
        ahead = down * np.sign(ahead @ vertical)
    right = np.cross(ahead, vertical)
    right /= np.linalg.norm(right)
    rotation = np.array([right, np.cross(vertical, right), vertical])

    centre = robust_bounds(seen.xyz @ rotation[:2].T).mean(axis=0)
    return Alignment(np.append(centre, _floor(seen, vertical)) @ rotation, rotation, 1.0)


def is_levelled_again(alignment: Alignment, photos: Sequence[Photo]) -> bool:
    """Whether the capture has poses, and neither z nor y of their world was taken as up."""
    has_poses = len(photos) > 1 or not np.array_equal(photos[0].pose, np.eye(4))
    return has_poses and (_USUAL_UPS @ alignment.rotation[2]).max() < 1


def direction(up: Direction) -> np.ndarray:
    """[3] of length 1, from an axis's name, three numbers, or those numbers with commas between them."""
    with suppress(ValueError, TypeError, OverflowError):
        vector = np.array(UP_AXES.get(up, up.split(",")) if isinstance(up, str) else up, np.float64)
        if vector.shape == (3,) and 0 < np.linalg.norm(vector) < np.inf:
            return vector / np.linalg.norm(vector)
    raise UserError(f"--up is one of {', '.join(UP_AXES)}, or a vector such as 0,-0.9,-0.4; not {up!r}.")


def _flat_patches(photos: Sequence[Photo]) -> tuple[np.ndarray, np.ndarray]:
    """Points [n, 3] on flat surfaces and their normals [n, 3], which face the camera; world's frame."""
    points, normals = [], []
    for photo in photos:
        depth, intrinsics = every_nth_pixel(photo.depth, photo.depth_intrinsics, 70)
        grid = camera_points(np.where(depth > 0, depth / 1000, np.nan), intrinsics)
        middle = grid[2:-2, 2:-2]
        left, right, above, below = grid[2:-2, :-4], grid[2:-2, 4:], grid[:-4, 2:-2], grid[4:, 2:-2]
        normal = np.cross(below - above, right - left)
        normal /= np.linalg.norm(normal, axis=-1, keepdims=True)
        sag = [np.abs((((a + b) / 2 - middle) * normal).sum(-1)) for a, b in ((left, right), (above, below))]
        # Across a step in depth, the patch is seen edge-on.
        facing = -(normal * middle).sum(-1) / np.linalg.norm(middle, axis=-1)
        is_flat = (np.maximum(*sag) < 0.003 * middle[..., 2]) & (facing > 0.15)
        points.append(moved(middle[is_flat], photo.pose))
        normals.append(normal[is_flat] @ photo.pose[:3, :3].T)
    return np.concatenate(points), np.concatenate(normals)


def _find_up(seen: _Seen) -> np.ndarray:
    """[3]: the world's z or y, unless cameras or surfaces speak against it; else what they agree on."""
    poses = seen.poses
    normals = some_of(seen.normals, 1000 * min(len(poses), 5))
    # Trials hang on the first camera, so the answer turns with the world.
    trials = _sphere() @ poses[0, :3, :3].T
    priors = _held_upright(trials, poses)
    likely = priors >= 0.1 * priors.max()
    best = trials[likely][np.argmax(priors[likely] * (_support(trials[likely], normals) + 0.01))]
    best = _refined(best, normals, poses)

    axis = direction(nearest_axis(best))
    found = axis if best @ axis > _SAME_AXIS else best
    candidates = [up for up in _USUAL_UPS if _could_be_up(up, best, seen, normals)]
    usual = _USUAL_UPS[np.argmax(_USUAL_UPS @ best)]
    if _held_upright(usual[None], poses)[0] > 0.05:
        of_best, of_usual = _support(np.array([best, usual]), normals)
        error, better = (_VIEW_ERROR, 2) if len(poses) == 1 else (_FUSED_ERROR, 1)
        if best @ usual > error or of_best < better * of_usual + 0.05:
            found = usual
        if found @ usual > _VIEW_ERROR:
            candidates = [found, *(up for up in candidates if up @ usual == 0)]
    return max(candidates or [found], key=lambda up: _plausibility(up, seen))


def _plausibility(up: np.ndarray, seen: _Seen) -> tuple[bool, float]:
    """Surfaces cannot tell a floor from a wall, so the world's heights decide, and then the cameras."""
    below_furniture = seen.eye(up) - _FURNITURE
    sees_floor = seen.level_surface(up, -np.inf, below_furniture) is not None
    return below_furniture > 0 and _floor(seen, up) == 0, (1 + sees_floor) * _held_any_way(up, seen.poses)


def _could_be_up(up: np.ndarray, best: np.ndarray, seen: _Seen, normals: np.ndarray) -> bool:
    """Whether the room stands along `up`, even if the cameras lie on their side or look straight down."""
    # In a world that is the first camera's frame, that camera would be upside down or look straight up.
    if (up @ seen.poses[0, :3, 1:3]).max() > 0.7:
        return False
    # Level and vertical count alike here, since `best` may have taken a wall for the floor.
    of_best, of_up = np.add(*_agreement(np.array([best, up]) @ normals.T)).sum(axis=1)
    share = 0.8 if len(seen.poses) == 1 else 0.95
    return of_up > share * of_best and seen.level_surface(up, -np.inf, seen.eye(up) - 0.3) is not None


@cache
def _sphere() -> np.ndarray:
    """[n, 3] directions, about 4° apart."""
    index = np.arange(2600)
    y, angle = 1 - (2 * index + 1) / len(index), index * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - y**2) * np.cos(angle), y, np.sqrt(1 - y**2) * np.sin(angle)], axis=1)


def _held_upright(ups: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """[n] in 0-1: how usual the cameras' attitudes are under each of `ups`: little roll, and looking down."""
    right, down, ahead = np.einsum("nd,pdk->knp", ups, poses[:, :3, :3])
    roll, pitch = np.degrees(np.arcsin(np.clip(right, -1, 1))), np.degrees(np.arctan2(-ahead, -down))
    spread = np.where(pitch > 15, 30, 22)
    return np.exp(-0.5 * ((roll / 15) ** 2 + ((pitch - 15) / spread) ** 2).mean(axis=1))


def _held_any_way(up: np.ndarray, poses: np.ndarray) -> float:
    """As `_held_upright`, but cameras may also be held in portrait or, more rarely, look straight down."""
    turned = [poses[:, :, [1, 0, 2]] * signs for signs in ([1, -1, 1], [-1, 1, 1])]
    upright, *portrait = (_held_upright(up[None], each)[0] for each in (poses, *turned))
    off_down = np.degrees(np.arccos(np.clip(-poses[:, :3, 2] @ up, -1, 1)))
    return float(max(upright, 0.5 * max(portrait), 0.2 * np.exp(-0.5 * np.square(off_down / 15).mean())))


def _agreement(cosines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How nearly level, and how nearly vertical, surfaces are whose normals have these cosines with up."""
    sharpness = -0.5 / float(_NORMAL_NOISE) ** 2
    squares = np.square(cosines)
    # Capped, since floats that underflow are slow.
    return np.exp(np.maximum(sharpness * (1 - squares), -20)), np.exp(np.maximum(sharpness * squares, -20))


def _support(ups: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """[n] in 0-1. A wall fits a whole circle of directions, so it counts for less than a floor."""
    level, vertical = _agreement(ups.astype(np.float32) @ normals.T.astype(np.float32))
    return (level + 0.7 * vertical).sum(axis=1) / max(len(normals), 1)


def _refined(up: np.ndarray, normals: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Least squares over the surfaces that agree with `up`. Where they leave it free, cameras do not roll."""
    rights = poses[:, :3, 0]
    no_roll = (0.01 * len(normals) + 1) * rights.T @ rights / len(rights)
    for _ in range(10):
        level, vertical = _agreement(normals @ up)
        cost = (normals.T * (vertical - level)) @ normals + no_roll - 0.1 * np.outer(up, up)
        least = np.linalg.eigh(cost)[1][:, 0]
        up = least * np.copysign(1, least @ up)
    return up


def _floor(seen: _Seen, up: np.ndarray) -> float:
    """The floor's height along `up`: exactly 0 if the world's own heights hold."""
    eye = seen.eye(up)
    bottom, bulk = quantiles(seen.xyz @ up, 0.005, 0.05)
    below_furniture = eye - _FURNITURE
    floor = seen.level_surface(up, -np.inf, min(bottom + 0.2, below_furniture))
    if np.abs(up).max() == 1 and 0.2 < eye < 2.6 and (floor is None or abs(floor) < _FLOOR_ERROR):
        # Reflections and stairs lie below a true floor, but then that floor is in sight.
        at_zero = seen.level_surface(up, -_FLOOR_ERROR, min(_FLOOR_ERROR, below_furniture))
        if bulk > -0.4 or at_zero is not None:
            return 0.0
    return float(min(eye - CAMERA_HEIGHT, bottom)) if floor is None else floor
