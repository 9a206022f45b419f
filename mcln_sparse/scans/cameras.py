"""Pinhole cameras. Intrinsics are fx, fy, cx, cy in pixels, with the first pixel's centre at (0, 0)."""

import numpy as np

from mcln_sparse.structures import Photo


def camera_points(depth: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """[h, w, 3] in the camera's frame, from depths [h, w] along its z axis."""
    across, down = _slopes(depth.shape, intrinsics)
    return np.stack([across * depth, down[:, None] * depth, depth], axis=-1)


def projected(points: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """[n, 2] column and row of points [n, 3] that lie ahead, in the camera's frame."""
    return points[:, :2] / points[:, 2:] * intrinsics[:2] + intrinsics[2:]


def moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Points [..., 3] after the rigid motion `pose` [4, 4]."""
    return points @ pose[:3, :3].T + pose[:3, 3]


def resized_intrinsics(intrinsics: np.ndarray, old: tuple[int, ...], new: tuple[int, ...]) -> np.ndarray:
    """For a picture of the same view whose (height, width) is `new`."""
    scale = np.array([new[1] / old[1], new[0] / old[0]])
    return np.concatenate([intrinsics[:2] * scale, (intrinsics[2:] + 0.5) * scale - 0.5])


def every_nth_pixel(depth: np.ndarray, intrinsics: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A depth picture of at most `side` pixels a side, and its intrinsics. Averaging would blur its edges."""
    step = -(-max(depth.shape) // side)
    return depth[::step, ::step], intrinsics / step


def resampled(
    picture: np.ndarray, intrinsics: np.ndarray, shape: tuple[int, ...], new_intrinsics: np.ndarray
) -> np.ndarray:
    """[*shape, ...]: the nearest pixels of `picture`, for another camera at the same place."""
    columns, rows = (
        # The margin settles ties, which arise whenever one picture is twice the size of the other.
        np.floor(slopes * intrinsics[axis] + intrinsics[2 + axis] + 0.5001).astype(np.intp)
        for axis, slopes in enumerate(_slopes(shape, new_intrinsics))
    )
    return picture.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def seen_points(photo: Photo, xyz: np.ndarray, tolerance: float = 0.05) -> tuple[np.ndarray, np.ndarray]:
    """Which of the points [V, 3] a photo shows, as indices [n], and where: [n, 2] column and row.

    A point is hidden unless the photo's depth agrees with its own to `tolerance` metres, plus 2%.
    """
    points = moved(xyz.astype(np.float64), np.linalg.inv(photo.pose))
    ahead = np.flatnonzero(points[:, 2] > 0)
    points = points[ahead]
    # A depth picture that keeps every nth pixel may stop one short of the photo's edge.
    in_depth = np.rint(projected(points, photo.depth_intrinsics))
    pixels = projected(points, photo.intrinsics)
    inside = (in_depth >= 0) & (in_depth <= photo.depth.shape[::-1])
    inside &= (pixels >= -0.5) & (pixels <= np.array(photo.size) - 0.5)
    framed = np.flatnonzero(inside.all(axis=1))
    columns, rows = in_depth[framed].astype(np.intp).T
    measured = np.pad(photo.depth, (0, 1), "edge")[rows, columns] / 1000
    seen = framed[(measured > 0) & (np.abs(measured - points[framed, 2]) < tolerance + 0.02 * measured)]
    return ahead[seen], pixels[seen]


def _slopes(shape: tuple[int, ...], intrinsics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """x / z of each column, and y / z of each row."""
    fx, fy, cx, cy = intrinsics
    return (np.arange(shape[1]) - cx) / fx, (np.arange(shape[0]) - cy) / fy
