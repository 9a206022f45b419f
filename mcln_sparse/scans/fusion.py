"""Fuse the frames of an RGB-D capture into one scan."""

import logging
from pathlib import Path

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.scans.alignment import UNITS
from mcln_sparse.scans.cameras import camera_points, every_nth_pixel, moved, resampled, resized_intrinsics
from mcln_sparse.scans.capture import Capture, Shot, check_picture_size
from mcln_sparse.scans.keyframes import keyframes
from mcln_sparse.scans.scan import Captured, Scan
from mcln_sparse.scans.voxel_sums import REACH, VoxelSums
from mcln_sparse.structures import Photo

VOXEL = 0.02
"""Metres: ScanNet's spacing. Frames disagree by about this much, so smaller voxels would thicken surfaces."""
MAX_VOXELS = 4_000_000
MIN_VOXELS = 100

_FARTHEST = 65.0
"""Metres: what 16-bit millimetres hold."""
_USUAL_DEPTHS = (0.5, 9.0)
"""Metres, of the median reading. Outside it, a wrong unit is likelier than such a view."""
_POSSIBLE_DEPTHS = (0.05, 50.0)
_PHOTO_DEPTH_SIDE = 320

logger = logging.getLogger(__name__)


def fuse(capture: Capture, unit: str | None = None) -> Scan:
    """One point for each voxel that a frame saw, in metres in the world's frame. `unit` is that of depth."""
    shots = _tracked_shots(capture)
    unit = _depth_unit(capture, shots, capture.unit if unit is None else unit)
    # The grid hangs on the first camera, so the points do not depend on where the world's axes lie.
    to_first = np.linalg.inv(shots[0].pose)
    sums, photos = VoxelSums(VOXEL), []
    for shot, depth, ids in keyframes(shots, UNITS[unit]):
        check_picture_size(shot.intrinsics, depth.shape, shot.name, "depth")
        depth[depth > _FARTHEST] = 0
        color, photo = _take_photo(shot, depth)
        photos.append(photo)
        read = np.flatnonzero(depth)
        points = camera_points(depth, shot.intrinsics).reshape(-1, 3).take(read, axis=0)
        rgb = resampled(color, photo.intrinsics, depth.shape, shot.intrinsics).reshape(-1, 3).take(read, 0)
        sums.add(moved(points, to_first @ shot.pose), rgb, None if ids is None else ids.ravel()[read])
        if len(sums) > MAX_VOXELS:
            raise UserError(
                f"{capture.name} fills more than {MAX_VOXELS:,} voxels, far more than a room. Keep the "
                "frames of one room, and check that the poses lead from camera to world, in metres."
            )
    if len(sums) < MIN_VOXELS:
        raise UserError(
            f"{shots[0].name}: the depth readings give {len(sums)} points, and at least {MIN_VOXELS} are "
            "needed. Check the depth pictures and their intrinsics."
        )
    if len(photos) < len(shots):
        logger.info("%s: %d of %d frames add something, and are used.", capture.name, len(photos), len(shots))
    xyz, rgb, instances = sums.means()
    captured = Captured(tuple(photos), unit, capture.up, None if shots[0].instances is None else instances)
    return Scan(moved(xyz, shots[0].pose), rgb, name=Path(capture.name).name, captured=captured)


def _tracked_shots(capture: Capture) -> list[Shot]:
    shots = [shot for shot in capture.shots if np.isfinite(shot.pose).all()]
    if not shots:
        raise UserError(
            f"No pose in {capture.name} is finite, so tracking was lost in every frame. Export the poses "
            "again, or give a single frame without a pose."
        )
    if lost := len(capture.shots) - len(shots):
        logger.warning(
            "%s: skipped %d of %d frames, whose pose is lost.", capture.name, lost, len(capture.shots)
        )
    farthest = max(shots, key=lambda shot: np.linalg.norm(shot.pose[:3, 3] - shots[0].pose[:3, 3]))
    if (distance := np.linalg.norm(farthest.pose[:3, 3] - shots[0].pose[:3, 3])) > REACH / 3:
        raise UserError(
            f"{farthest.name}: its pose lies {distance:,.0f} m from the first frame's. Give poses in metres."
        )
    return shots


def _depth_unit(capture: Capture, shots: list[Shot], given: str | None) -> str:
    """Judged on several frames together, since one of them may be close to a wall."""
    unit = capture.usual_unit if given is None else given
    if not isinstance(unit, str) or unit not in UNITS:
        raise UserError(f"The depth unit of {capture.name} is one of {', '.join(UNITS)}, not {unit!r}.")
    depths = (shot.depth()[::4, ::4] for shot in shots[:: len(shots) // 8 + 1])
    readings = np.concatenate([depth[depth > 0] for depth in depths])
    nearest, farthest = _USUAL_DEPTHS if given is None else _POSSIBLE_DEPTHS
    if len(readings) and not nearest <= (median := np.median(readings) * UNITS[unit]) <= farthest:
        raise UserError(
            f"{shots[0].name}: read in {unit}, the typical depth is {median:.4g} m, so it seems to be in "
            f"another unit. Convert it to {capture.usual_unit}, or name its unit with --unit "
            f"({', '.join(UNITS)})."
        )
    return unit


def _take_photo(shot: Shot, depth: np.ndarray) -> tuple[np.ndarray, Photo]:
    """The colour picture [H, W, 3], and what is kept of the frame."""
    color, file = shot.color()
    intrinsics = shot.color_intrinsics
    if intrinsics is None:
        intrinsics = resized_intrinsics(shot.intrinsics, depth.shape, color.shape)
    check_picture_size(intrinsics, color.shape, shot.name, "colour")
    small_depth, small_intrinsics = every_nth_pixel(depth, shot.intrinsics, _PHOTO_DEPTH_SIDE)
    return color, Photo(
        picture=color if file is None else file,
        size=(color.shape[1], color.shape[0]),
        intrinsics=intrinsics,
        pose=shot.pose,
        depth=np.rint(1000 * small_depth).astype(np.uint16),
        depth_intrinsics=small_intrinsics,
    )
