"""An object id for each point of a scan."""

import warnings
from pathlib import Path

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.problems import reading
from mcln_sparse.scans.cameras import moved, projected, resized_intrinsics
from mcln_sparse.scans.capture_files import read_id_picture
from mcln_sparse.scans.scan import Scan


def instances_of(scan: Scan, source: Path | str | np.ndarray) -> np.ndarray:
    """[N] int32, as `read_instances` gives. A single frame also takes a picture of ids, 0 for none."""
    is_file = isinstance(source, str | Path)
    is_picture = str(source).lower().endswith(".png") if is_file else np.asarray(source).squeeze().ndim == 2
    if scan.captured is None or not is_picture:
        return read_instances(source, len(scan.xyz))
    name, (photo, *others) = source if is_file else "instances", scan.captured.photos
    if others:
        raise UserError(f"{name} labels one frame of several. Give an id for each point of `read_scan`.")
    ids = read_id_picture(Path(source)) if isinstance(source, str | Path) else np.squeeze(source)
    (height, width), shape = ids.shape, photo.size[::-1]
    if abs(width / height * shape[0] / shape[1] - 1) > 0.02:
        raise UserError(
            f"{name} is {width} x {height}, and the colour picture is {shape[1]} x {shape[0]}. Give ids "
            "that cover the same view, at any size."
        )
    points = moved(scan.xyz, np.linalg.inv(photo.pose))
    pixels = np.rint(projected(points, resized_intrinsics(photo.intrinsics, shape, ids.shape)))
    columns, rows = np.clip(pixels, 0, (width - 1, height - 1)).astype(np.intp).T
    found = read_instances(ids[rows, columns], None)
    return np.where(found > 0, found, -1)


def read_instances(source: Path | str | np.ndarray, point_count: int | None) -> np.ndarray:
    """[N] int32, -1 for no object, from an array, a .npy file or a text file with one number a line."""
    path = Path(source if isinstance(source, str | Path) else "instances")
    remedy = "Give one object id for each of the scan's points, in their order, and -1 for no object."
    with reading(path, remedy), warnings.catch_warnings(action="ignore"):
        if not isinstance(source, str | Path):
            ids = np.asarray(source)
        elif path.suffix.lower() == ".npy":
            ids = np.lib.format.open_memmap(path, "r")
        else:
            ids = np.loadtxt(path, encoding="utf-8-sig")
        ids = np.nan_to_num(np.squeeze(ids).astype(np.float64), nan=-1)
        if ids.ndim != 1 or (ids % 1).any() or ids.max(initial=0) >= 2**31:
            raise ValueError("it is not one column of whole numbers")
    if point_count not in (None, len(ids)):
        raise UserError(f"{path} has {len(ids):,} ids and the scan has {point_count:,} points. {remedy}")
    return np.maximum(ids, -1).astype(np.int32)
