"""Read a scan from any file that scanners and viewers save. Sizes are checked before points are loaded."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from os import PathLike
from pathlib import Path

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.scans.capture import Frame, capture_of_frames
from mcln_sparse.scans.capture_files import is_capture, open_capture
from mcln_sparse.scans.fusion import fuse
from mcln_sparse.scans.mesh_files import read_glb, read_obj, read_ply
from mcln_sparse.scans.scan import Scan, check_point_count, colour_bytes, scan_from_array, scan_from_columns


def read_scan(path: Path | str | Frame | Sequence[Frame], depth_unit: str | None = None) -> Scan:
    """A file's own points in its own order, frame and unit. The suffix names the format.

    An RGB-D capture, on disk or as frames, gives its fused points, in metres in the world's frame.
    """
    if not isinstance(path, str | PathLike):
        return fuse(capture_of_frames([path] if isinstance(path, Frame) else list(path)), depth_unit)
    path = Path(path)
    if is_capture(path):
        return fuse(open_capture(path), depth_unit)
    if path.is_dir():
        raise UserError(
            f"{path} is a folder, but no RGB-D capture: it has neither frame-N.depth.png nor depth/N.png. "
            "Give a scan file, or for a single frame its NAME.depth.png."
        )
    if not path.is_file():
        raise UserError(f"There is no scan file at {path}. Check the path.")
    if path.suffix.lower() not in READERS:
        raise UserError(
            f"{path} is not in a known scan format. Export it as one of {', '.join(READERS)}. "
            "For an RGB-D capture, give its folder or a frame's NAME.depth.png."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            scan = READERS[path.suffix.lower()](path) if path.stat().st_size else Scan(np.empty((0, 3)))
        if scan.faces is not None and not 0 <= scan.faces.min() <= scan.faces.max() < len(scan.xyz):
            raise ValueError("a face names a vertex that does not exist")
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except (MemoryError, ImportError):
        raise
    except PermissionError as error:
        raise UserError(f"{path} cannot be opened. Check its permissions.") from error
    except Exception as error:  # each library has its own ways to fail on a damaged file
        reason = " ".join(str(error).split())[:120]
        raise UserError(
            f"{path} is damaged, cut short or not a {path.suffix} scan ({reason}). Copy or export it again."
        ) from error
    if not len(scan.xyz):
        raise UserError(f"{path} holds no points. Export the scan again.")
    return replace(scan, name=path.name)


def _read_pcd(path: Path) -> Scan:
    from pypcd4 import MetaData, PointCloud

    with path.open("rb") as file:
        lines = file.read(1 << 14).decode("latin-1").splitlines()
    header = list(takewhile(lambda line: not line.startswith("DATA"), lines))
    if not any(line.startswith("FIELDS") for line in header):
        raise ValueError("no PCD header")
    metadata = MetaData.parse_header(header)
    check_point_count(metadata.points)
    if "ascii" in lines[len(header)]:
        # pypcd4 would round to 7 digits, and it refuses trailing spaces.
        doubles = [(name, "f8") for name in metadata.build_dtype().names or ()]
        table = np.loadtxt(path, doubles, skiprows=len(header) + 1, ndmin=1, encoding="latin-1")
    else:
        table = PointCloud.from_path(path).pc_data
    if len(table) != metadata.points:
        raise ValueError(f"{len(table):,} of {metadata.points:,} points")
    columns = {name: table[name] for name in table.dtype.names or ()}
    scan = scan_from_columns(columns)
    packed = columns.get("rgb", columns.get("rgba"))
    if packed is None:
        return scan
    # The three bytes share one field, which holds their integer or the float with the same bits.
    is_integer = ((packed % 1 == 0) & (np.abs(packed) < 2.0**32)).all()
    packed = packed.astype(np.int64).astype(np.uint32) if is_integer else packed.astype(np.float32)
    return Scan(scan.xyz, colour_bytes(PointCloud.decode_rgb(packed)))


def _read_las(path: Path) -> Scan:
    import laspy

    with laspy.open(path) as reader:
        count = reader.header.point_count
        check_point_count(count)
        points = reader.read_points(count)
    if len(points) != count:
        raise ValueError(f"{len(points):,} of {count:,} points")
    has_colour = "red" in points.point_format.dimension_names
    names = ["x", "y", "z"] + (["red", "green", "blue"] if has_colour else [])
    return scan_from_columns({name: np.asarray(points[name]) for name in names})


def _read_npy(path: Path) -> Scan:
    table = np.lib.format.open_memmap(path, mode="r")
    if table.dtype.names:
        check_point_count(table.size)
        return scan_from_columns({name: table[name].ravel() for name in table.dtype.names})
    is_depth_image = table.ndim == 3
    return scan_from_array(table.reshape(-1, table.shape[2]) if is_depth_image else table)


def _read_text(path: Path) -> Scan:
    """One point a line, after any comments, a line of column names or a point count."""
    lines, has_blanks = 0, False
    with path.open("rb") as file:
        while block := file.read(1 << 24):
            lines += block.count(b"\n")
            has_blanks |= b",," in block or b";;" in block  # NaN, as pandas and spreadsheets write it
            check_point_count(lines - _MAX_HEADER_LINES)
    with path.open(encoding="utf-8-sig") as text:
        head = list(islice(text, _MAX_HEADER_LINES))
    start = next((number for number, line in enumerate(head) if _POINT_LINE.match(line)), None)
    if start is None:
        raise ValueError("no lines of x y z")
    delimiter = next((mark for mark in ";," if mark in head[start]), None)
    width = max(
        len(line.strip().removesuffix(delimiter or "").split(delimiter))
        for line in head[start:]
        if _POINT_LINE.match(line)
    )
    table = np.loadtxt(
        path,
        delimiter=delimiter,
        skiprows=start,
        usecols=range(width),
        converters=(lambda cell: float(cell or "nan")) if has_blanks else None,
        ndmin=2,
        quotechar='"',
        encoding="utf-8-sig",
    )
    for line in head[:start]:
        without_units = re.sub(r" ?[(\[]\w*[)\]]", "", line.lower())
        names = [name.strip(' "') for name in without_units.lstrip("/# ").rstrip(",; \n").split(delimiter)]
        if len(names) == width and {"x", "y", "z"} <= set(names):
            return scan_from_columns(dict(zip(names, table.T, strict=True)))
        if line.strip().isdigit() and int(line) > len(table):
            raise ValueError(f"{len(table):,} of {int(line):,} points")
    has_row_numbers = width > 3 and len(table) > 2 and (np.diff(table[:, 0]) == 1).all()
    return scan_from_array(table[:, 1:] if has_row_numbers else table)


_MAX_HEADER_LINES = 100
_POINT_LINE = re.compile(r'\s*("?[-+]?(nan|inf|\.?\d[-+.\de]*)"?([\s,;]+|$)){3}|\d*[,;]{2,}$', re.IGNORECASE)

READERS: dict[str, Callable[[Path], Scan]] = {
    ".ply": read_ply,
    ".pcd": _read_pcd,
    ".obj": read_obj,
    ".glb": read_glb,
    ".las": _read_las,
    ".laz": _read_las,
    ".npy": _read_npy,
    **dict.fromkeys((".xyz", ".xyzrgb", ".pts", ".txt", ".csv", ".asc"), _read_text),
}
