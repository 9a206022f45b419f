"""An RGB-D capture before its pictures are read, and the checks on its cameras."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mcln_sparse.errors import UserError
from mcln_sparse.scans.scan import Direction, as_bytes


@dataclass(frozen=True, eq=False)
class Frame:
    """One view of an RGB-D camera, which looks along +z with x to the right and y down."""

    color: np.ndarray
    """[H, W, 3] uint8, RGB. It covers the same view as `depth`, at any size."""
    depth: np.ndarray
    """[h, w] along z: floats in metres, or integers in millimetres. 0 and NaN are no reading."""
    intrinsics: ArrayLike
    """(fx, fy, cx, cy) of `depth` in pixels, or its 3 x 3 matrix."""
    pose: ArrayLike | None = None
    """[4, 4] camera to world, in metres. One that is not finite marks a frame where tracking was lost."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Shot:
    """A frame whose pictures are read only when they are needed."""

    name: str
    """For messages: the path of its depth picture, or its place in a list."""
    pose: np.ndarray
    """[4, 4] camera to world, in metres; all NaN if tracking was lost."""
    intrinsics: np.ndarray
    """[4], of the depth picture."""
    color_intrinsics: np.ndarray | None = None
    """[4]; None if the colour picture covers the same view."""
    depth: Callable[[], np.ndarray]
    """Gives [h, w] in the capture's unit, 0 for no reading."""
    color: Callable[[], tuple[np.ndarray, bytes | None]]
    """Gives [H, W, 3] uint8, and the bytes of its file if it has one."""
    instances: Callable[[], np.ndarray] | None = None
    """Gives [h, w] object ids, 0 for none."""


@dataclass(frozen=True, kw_only=True)
class Capture:
    name: str
    shots: list[Shot]
    usual_unit: str
    """Of depth, unless the user names one."""
    unit: str | None = None
    up: Direction | None = None
    """In the world's frame."""


def capture_of_frames(frames: Sequence[Frame]) -> Capture:
    if not frames or not all(isinstance(frame, Frame) for frame in frames):
        raise UserError("A capture is a list of one or more `Frame(color, depth, intrinsics, pose)`.")
    shots = []
    for index, frame in enumerate(frames):
        name = f"Frame {index}"
        if frame.pose is None and len(frames) > 1:
            raise UserError(f"{name} has no pose. To fuse several frames, give each a 4 x 4 pose.")
        shots.append(
            Shot(
                name=name,
                pose=np.eye(4) if frame.pose is None else checked_pose(frame.pose, name),
                intrinsics=checked_intrinsics(frame.intrinsics, name),
                depth=partial(checked_depth, frame.depth, name),
                color=partial(_frame_color, frame.color, name),
            )
        )
    units = {"mm" if np.asarray(frame.depth).dtype.kind in "iu" else "m" for frame in frames}
    if len(units) > 1:
        raise UserError("Some frames have integer depths and some have floats. Give all in metres.")
    return Capture(name="the capture", shots=shots, usual_unit=units.pop())


def checked_intrinsics(values: ArrayLike, name: object) -> np.ndarray:
    """[4] from fx, fy, cx, cy, or from a 3 x 3 or 4 x 4 matrix."""
    numbers = as_numbers(values)
    if numbers.size in (9, 16):
        matrix = numbers.reshape(-1, 3 if numbers.size == 9 else 4)
        if matrix[2, :2].any():
            raise UserError(f"{name}: the matrix of intrinsics does not end in the row 0 0 1. Transpose it.")
        numbers = matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
    if numbers.shape != (4,) or not np.isfinite(numbers).all() or numbers[:2].min() <= 0:
        raise UserError(
            f"{name}: the intrinsics cannot be used. Give fx, fy, cx, cy in pixels, with fx and fy above 0, "
            "or their 3 x 3 matrix."
        )
    return numbers


def check_picture_size(intrinsics: np.ndarray, shape: tuple[int, ...], name: str, kind: str) -> None:
    centre = intrinsics[2:] / (shape[1], shape[0])
    if centre.min() < 0.3 or centre.max() > 0.7:
        raise UserError(
            f"{name}: the {kind} picture is {shape[1]} x {shape[0]}, but its intrinsics put the centre at "
            f"({intrinsics[2]:.4g}, {intrinsics[3]:.4g}). Give intrinsics in the pixels of that picture."
        )


def checked_pose(values: ArrayLike, name: object) -> np.ndarray:
    """[4, 4] and exactly rigid, or all NaN if any number is not finite."""
    pose = as_numbers(values)
    if pose.shape not in ((4, 4), (3, 4), (16,)):
        raise UserError(f"{name}: the pose is not a 4 x 4 matrix of numbers. Give one, from camera to world.")
    if not np.isfinite(pose).all():
        return np.full((4, 4), np.nan)
    pose = pose.reshape(-1, 4)
    if len(pose) == 4 and not np.allclose(pose[3], [0, 0, 0, 1], atol=1e-3):
        raise UserError(f"{name}: the pose does not end in the row 0 0 0 1. If it is transposed, undo that.")
    left, stretches, right = np.linalg.svd(pose[:3, :3])
    if np.abs(stretches - 1).max() > 0.02 or np.linalg.det(pose[:3, :3]) < 0:
        raise UserError(
            f"{name}: the pose scales, shears or mirrors. Give a rotation and a shift in metres, for a "
            "camera that looks along +z with y down."
        )
    rigid = np.eye(4)
    rigid[:3, :3], rigid[:3, 3] = left @ right, pose[:3, 3]
    return rigid


def checked_depth(values: ArrayLike, name: object) -> np.ndarray:
    """[h, w] float64 in the unit given, 0 for no reading."""
    depth = np.asarray(values)
    depth = depth[..., 0] if depth.ndim == 3 and depth.shape[2] == 1 else depth
    if depth.dtype.itemsize == 1:
        raise UserError(
            f"{name}: the depth picture has 8 bits, too few to hold distances. Give the sensor's own "
            "16-bit millimetres, not a picture made for viewing."
        )
    if depth.ndim != 2 or not depth.size or depth.dtype.kind not in "fiu":
        raise UserError(f"{name}: depth is [h, w] numbers, not {list(depth.shape)} {depth.dtype}.")
    depth = depth.astype(np.float64)
    return np.where((depth > 0) & (depth < 65535), depth, 0)


def _frame_color(values: ArrayLike, name: str) -> tuple[np.ndarray, None]:
    color = np.asarray(values)
    color = color[..., None] if color.ndim == 2 else color
    if color.ndim != 3 or color.shape[2] not in (1, 3, 4) or not color.size or color.dtype.kind not in "fiu":
        raise UserError(f"{name}: color is [H, W, 3] uint8, not {list(color.shape)} {color.dtype}.")
    color = color[..., [0, 0, 0] if color.shape[2] == 1 else [0, 1, 2]]
    try:
        return as_bytes(color), None
    except UserError:
        raise UserError(f"{name}: color has negative values. Give it in 0-255, not normalised.") from None


def as_numbers(values: ArrayLike) -> np.ndarray:
    """Empty for anything but an array of numbers."""
    try:
        return np.array(values, np.float64)
    except (ValueError, TypeError, OverflowError):
        return np.empty(0)
