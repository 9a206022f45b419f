"""An object id for each point of a scan."""

import warnings
from pathlib import Path

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.problems import reading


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
