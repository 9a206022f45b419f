"""A scan as its file holds it: in any frame and unit, with or without colours and faces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.structures import Photo

MAX_POINTS = 30_000_000

Direction = str | Sequence[float] | np.ndarray
"""An axis such as "-y", or a vector."""

_COLOUR_NAMES = (("red", "green", "blue"), ("r", "g", "b"), ("rf", "gf", "bf"))


@dataclass(frozen=True)
class Texture:
    """The pictures that colour a mesh of F faces. A plain material is a picture of one pixel."""

    images: tuple[np.ndarray, ...]
    """Each [height, width, 3] uint8."""
    image_of_face: np.ndarray
    """[F], into `images`."""
    uv: np.ndarray
    """[F, 3, 2] float32: where each corner lies in its picture, from the bottom left. Pictures repeat."""

    def look_up(self, faces: np.ndarray, uv: np.ndarray) -> np.ndarray:
        """The colours [n, 3] uint8 at `uv` [n, 2] in the pictures of `faces` [n]."""
        rgb = np.empty((len(faces), 3), np.uint8)
        image_of = self.image_of_face[faces]
        order = np.argsort(image_of, kind="stable")
        groups = np.split(order, np.searchsorted(image_of[order], np.arange(1, len(self.images))))
        for image, chosen in zip(self.images, groups, strict=True):
            rgb[chosen] = pixels_at(image, uv[chosen])
        return rgb


@dataclass(frozen=True)
class Captured:
    """What an RGB-D capture knows beyond its N fused points. All is in the world's frame."""

    photos: tuple[Photo, ...]
    depth_unit: str
    up: Direction | None
    instances: np.ndarray | None
    """[N] int32 object ids or -1, if the capture was read with its labels."""


@dataclass(frozen=True)
class Scan:
    """A file's N points, in the file's order; or a capture's fused points, in metres in the world's frame."""

    xyz: np.ndarray
    """[N, 3] float64, in the file's own frame and unit. Rows may be NaN."""
    rgb: np.ndarray | None = None
    """[N, 3] uint8."""
    faces: np.ndarray | None = None
    """[F, 3] int32, into `xyz`."""
    texture: Texture | None = None
    name: str = "the scan"
    captured: Captured | None = None


def pixels_at(image: np.ndarray, uv: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    u, v = np.where((uv >= 0) & (uv <= 1), uv, uv % 1).T
    rows, columns = np.minimum((1 - v) * height, height - 1), np.minimum(u * width, width - 1)
    return image[rows.astype(np.intp), columns.astype(np.intp)]


def check_point_count(count: int) -> None:
    if count > MAX_POINTS:
        raise UserError(
            f"The scan has more than {MAX_POINTS:,} points, which is the limit. "
            "Subsample it, for example to 1 cm in CloudCompare."
        )


def as_bytes(colours: np.ndarray) -> np.ndarray:
    """Colours in 0-1, 0-255 or 0-65535 as uint8."""
    if colours.dtype != np.uint8:
        colours = np.nan_to_num(colours.astype(np.float32), copy=False, posinf=0, neginf=0)
        if colours.min(initial=0) < 0:
            raise UserError("The scan has negative colours. Save them in 0-255 or 0-1.")
        brightest = colours.max(initial=0)
        colours *= 255 if brightest < 1.01 else 1 if brightest <= 256 else 1 / 257
        colours = np.minimum(np.rint(colours, out=colours), 255, out=colours).astype(np.uint8)
    return colours


def colour_bytes(colours: np.ndarray) -> np.ndarray | None:
    """[n, 3] as uint8. None if all are alike, as exporters write absent colours."""
    colours = as_bytes(colours)
    return colours if (colours != colours[:1]).any() else None


def scan_from_columns(columns: dict[str, np.ndarray]) -> Scan:
    """From named columns, each [N]: x, y, z, perhaps colours, and any others."""
    named = {name.lower().removeprefix("diffuse_"): column for name, column in columns.items()}
    if not {"x", "y", "z"} <= named.keys():
        raise UserError(f"The scan needs columns named x, y and z, but has {', '.join(columns)[:80]}.")
    xyz = np.stack([named[axis] for axis in "xyz"], axis=1, dtype=np.float64)
    for names in _COLOUR_NAMES:
        if set(names) <= named.keys():
            return Scan(xyz, colour_bytes(np.stack([named[name] for name in names], axis=1)))
    return Scan(xyz)


def scan_from_array(table: np.ndarray) -> Scan:
    """From [N, 3 or more] numbers: x, y, z, then perhaps colours among other columns."""
    if table.ndim != 2 or table.shape[1] < 3 or table.dtype.kind not in "fiu":
        raise UserError(
            f"A scan is an [n, 3] or [n, 6] array of numbers (x y z r g b), "
            f"not {list(table.shape)} {table.dtype}."
        )
    check_point_count(len(table))
    if table.shape[1] > 32:
        raise UserError(f"The scan has {table.shape[1]:,} columns. Give one point a row: x y z r g b.")
    first = _first_colour_column(table[:: len(table) // 10_000 + 1].astype(np.float64))
    rgb = None if first is None else colour_bytes(table[:, first : first + 3])
    return Scan(np.array(table[:, :3], np.float64), rgb)


def _first_colour_column(rows: np.ndarray) -> int | None:
    """Tell colours from the normals, intensities and labels that programs write beside them."""
    rows = rows[np.isfinite(rows).all(axis=1)]
    starts = range(3, rows.shape[1] - 2)
    normals = [
        start
        for start in starts
        if len(rows) and (np.abs(np.linalg.norm(rows[:, start : start + 3], axis=1) - 1) < 0.01).mean() > 0.9
    ]
    starts_left = [start for start in starts if all(abs(start - normal) > 2 for normal in normals)]
    if len(starts_left) > 1:
        starts_left = [start for start in starts_left if _look_like_colours(rows[:, start : start + 3])]
    if len(starts_left) > 1:
        raise UserError(
            f"It is unclear which of the scan's {rows.shape[1]} columns are colours. "
            "Name them in a header line, or keep only x y z r g b."
        )
    return starts_left[0] if starts_left else None


def _look_like_colours(channels: np.ndarray) -> bool:
    if not len(channels) or channels.min() < 0 or not np.ptp(channels, axis=0).all():
        return False
    brightest = channels.max(axis=0)
    on_one_scale = brightest.max() < 2 * brightest.min()
    return bool(on_one_scale and (brightest.max() < 1.01 or (channels % 1 == 0).all()))
