"""The layouts of RGB-D captures on disk, as docs/captures.md lists them."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mcln_sparse.errors import UserError
from mcln_sparse.problems import reading, some
from mcln_sparse.scans.cameras import resampled, resized_intrinsics
from mcln_sparse.scans.capture import (
    Capture,
    Shot,
    as_numbers,
    checked_depth,
    checked_intrinsics,
    checked_pose,
)
from mcln_sparse.scans.settings_files import ScanSettings, read_settings
from mcln_sparse.structures import decoded_picture

DEPTH_ENDING = ".depth.png"

_COLOR_SUFFIXES = (".jpg", ".png", ".jpeg")
_FRAME_FILE = re.compile(r"(.+)\.(color\.(jpe?g|png)|depth\.png|instances\.png)")
_FRAME_KEYS = ("intrinsics", "pose", "up", "unit", "labels")
_IDS_REMEDY = "Give a grey PNG with an object id for each depth pixel, and 0 for none."
_FRAME_REMEDY = 'It needs {"intrinsics": [fx, fy, cx, cy]}, of the depth picture.'


@dataclass(frozen=True)
class _FrameFiles:
    depth: Path
    colors: list[Path]
    """The first that exists is the frame's."""
    pose: Path
    instances: Path


def is_capture(path: Path) -> bool:
    """A folder of frames, or any picture of a single frame."""
    return bool(_folder_frames(path) if path.is_dir() else _FRAME_FILE.fullmatch(path.name))


def capture_name(path: Path) -> str:
    return path.name if path.is_dir() else path.name.rsplit(".", 2)[0]


def capture_files(path: Path) -> list[Path]:
    """Every file that may belong to the capture, whether or not it exists."""
    frames = _folder_frames(path) if path.is_dir() else [_single_frame(path)]
    files = [file for each in frames for file in (each.depth, *each.colors, each.pose, each.instances)]
    if path.is_dir():
        files += [
            *_intrinsics_files(path, "depth"),
            *_intrinsics_files(path, "color"),
            _folder_settings(path),
        ]
    return files


def open_capture(path: Path, labelled: bool = False) -> Capture:
    """Reads the cameras and no picture. With `labelled`, the frames' object ids can be read too."""
    return _open_folder(path, labelled) if path.is_dir() else _open_frame(_single_frame(path), labelled)


def _single_frame(path: Path) -> _FrameFiles:
    return _files_named(path.with_name(capture_name(path)), ".json")


def _files_named(stem: Path, pose_ending: str) -> _FrameFiles:
    colors = [Path(f"{stem}.color{suffix}") for suffix in _COLOR_SUFFIXES]
    return _FrameFiles(
        Path(f"{stem}{DEPTH_ENDING}"), colors, Path(f"{stem}{pose_ending}"), Path(f"{stem}.instances.png")
    )


def _folder_frames(folder: Path) -> list[_FrameFiles]:
    """In the order of their numbers, which need not be padded."""
    frames = [
        _files_named(folder / capture_name(depth), ".pose.txt")
        for depth in folder.glob(f"frame-*{DEPTH_ENDING}")
    ] or [
        _FrameFiles(
            depth,
            [folder / "color" / f"{depth.stem}{suffix}" for suffix in _COLOR_SUFFIXES],
            folder / "pose" / f"{depth.stem}.txt",
            folder / "instance" / depth.name,
        )
        for depth in folder.glob("depth/[!.]*.png")
    ]
    return sorted(frames, key=lambda frame: re.sub(r"\d+", lambda run: run[0].zfill(20), frame.depth.name))


def _folder_settings(folder: Path) -> Path:
    named = folder.resolve() if folder.name in ("", "..") else folder  # a link keeps its own name
    return Path(f"{named}.json")


def _intrinsics_files(folder: Path, kind: str) -> list[Path]:
    scannet = [folder / "intrinsic" / f"intrinsic_{kind}.txt", folder / f"intrinsics_{kind}.txt"]
    return scannet + [folder / "camera-intrinsics.txt"] * (kind == "depth")


def _open_frame(files: _FrameFiles, labelled: bool) -> Capture:
    _require([[files.depth]], "depth picture")
    _require([files.colors], "colour picture")
    with reading(files.pose, _FRAME_REMEDY):
        content = json.loads(files.pose.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it is not a JSON object")
        _check_keys(content, files.pose)
        values = content["intrinsics"]
        if isinstance(values, dict):
            values = [values[key] for key in ("fx", "fy", "cx", "cy")]
    pose = np.eye(4) if content.get("pose") is None else checked_pose(content["pose"], files.pose)
    if np.isnan(pose).any():
        raise UserError(f"{files.pose}: the pose is not finite. Correct it, or leave it out.")
    shot = _shot(files, pose, checked_intrinsics(values, files.pose), None, labelled)
    return Capture(
        name=str(files.depth), shots=[shot], usual_unit="mm", unit=content.get("unit"), up=content.get("up")
    )


def _check_keys(content: dict[str, Any], path: Path) -> None:
    """Other programs' keys may stay, but a pose under another name must not pass for no pose."""
    absent = [key for key in _FRAME_KEYS if content.get(key) is None]
    for key in sorted(content.keys() - _FRAME_KEYS):
        is_matrix = as_numbers(content[key]).shape in ((4, 4), (16,))
        if "pose" in absent and is_matrix and "intrinsic" not in key.lower():
            raise UserError(
                f"{path} has no 'pose', but a 4 x 4 matrix under {key!r}. If that leads from camera to "
                "world, call it 'pose'; if from world to camera, invert it too. Otherwise remove it."
            )
        if meant := get_close_matches(key.lower(), absent, 1, 0.75):
            raise UserError(f"{path} has the key {key!r}. Call it {meant[0]!r}, or remove it.")


def _open_folder(folder: Path, labelled: bool) -> Capture:
    frames = _folder_frames(folder)
    intrinsics, color_intrinsics = (_read_intrinsics(folder, kind) for kind in ("depth", "color"))
    if intrinsics is None:
        *scannet, plain = _intrinsics_files(folder, "depth")
        missing = plain if frames[0].depth.parent == folder else f"{scannet[0]} (or {scannet[1].name})"
        raise UserError(f"{missing} is missing. It holds the matrix of the depth camera's intrinsics.")
    _require([[frame.pose] for frame in frames], "pose")
    poses = [checked_pose(_read_matrix(frame.pose), frame.pose) for frame in frames]
    tracked = [frame for frame, pose in zip(frames, poses, strict=True) if np.isfinite(pose).all()]
    _require([frame.colors for frame in tracked], "colour picture")
    shots = [
        _shot(frame, pose, intrinsics, color_intrinsics, labelled)
        for frame, pose in zip(frames, poses, strict=True)
    ]
    file = _folder_settings(folder)
    # `ground FOLDER --json > FOLDER.json` leaves an empty file or a list there, which are not settings.
    is_output = file.is_file() and file.read_bytes().lstrip()[:1] in (b"", b"[")
    settings = ScanSettings() if is_output else read_settings(file)
    return Capture(name=str(folder), shots=shots, usual_unit="mm", unit=settings.unit, up=settings.up)


def _require(choices: list[list[Path]], kind: str) -> None:
    """One file of each list must exist."""
    if missing := [str(paths[0]) for paths in choices if not any(path.is_file() for path in paths)]:
        subject = f"The {kind}s {some(missing, 3)} are" if missing[1:] else f"The {kind} {missing[0]} is"
        raise UserError(f"{subject} missing. Every frame needs one: add it, or leave the frame out.")


def _shot(
    files: _FrameFiles,
    pose: np.ndarray,
    intrinsics: np.ndarray,
    color_intrinsics: np.ndarray | None,
    labelled: bool,
) -> Shot:
    return Shot(
        name=str(files.depth),
        pose=pose,
        intrinsics=intrinsics,
        color_intrinsics=color_intrinsics,
        depth=partial(_read_depth, files.depth),
        color=partial(_read_color, files),
        instances=partial(_read_instances, files, intrinsics, color_intrinsics) if labelled else None,
    )


def _read_intrinsics(folder: Path, kind: str) -> np.ndarray | None:
    path = next(filter(Path.exists, _intrinsics_files(folder, kind)), None)
    return None if path is None else checked_intrinsics(_read_matrix(path), path)


def _read_matrix(path: Path) -> np.ndarray:
    with reading(path, "Write the matrix as rows of numbers."):
        # Windows programs print numbers that are not finite as -1.#INF and the like.
        cells = path.read_text(encoding="utf-8-sig").replace(",", " ").split()
        numbers = np.array([np.nan if ".#" in cell else float(cell) for cell in cells])
    return numbers.reshape(3, 4) if len(numbers) == 12 else numbers


@contextmanager
def _reading_picture(path: Path, remedy: str = "Copy or export it again.") -> Iterator[None]:
    with reading(path, remedy):
        try:
            yield
        except (Image.UnidentifiedImageError, Image.DecompressionBombError, SyntaxError):
            raise ValueError("it is not a sound JPEG or PNG picture") from None


def _read_depth(path: Path) -> np.ndarray:
    with _reading_picture(path), Image.open(path) as picture:
        return checked_depth(np.asarray(picture), path)


def _color_file(files: _FrameFiles) -> Path:
    return next(filter(Path.exists, files.colors), files.colors[0])


def _read_color(files: _FrameFiles) -> tuple[np.ndarray, bytes]:
    with _reading_picture(path := _color_file(files)):
        content = path.read_bytes()
        return decoded_picture(content), content


def _picture_shape(path: Path) -> tuple[int, int]:
    with _reading_picture(path), Image.open(path) as picture:
        return picture.height, picture.width


def read_id_picture(path: Path) -> np.ndarray:
    """[h, w] object ids, 0 for none."""
    with _reading_picture(path, _IDS_REMEDY), Image.open(path) as picture:
        ids = np.asarray(picture)
    if ids.ndim != 2:
        raise UserError(f"{path} has {ids.shape[2]} channels. {_IDS_REMEDY}")
    return ids


def _read_instances(
    files: _FrameFiles, intrinsics: np.ndarray, color_intrinsics: np.ndarray | None
) -> np.ndarray:
    path, shape = files.instances, _picture_shape(files.depth)
    ids = read_id_picture(path)
    if ids.shape == shape:
        return ids
    # ScanNet draws its labels on the colour picture.
    if path.parent.name == "instance" and ids.shape == _picture_shape(_color_file(files)):
        if color_intrinsics is None:
            color_intrinsics = resized_intrinsics(intrinsics, shape, ids.shape)
        return resampled(ids, color_intrinsics, shape, intrinsics)
    raise UserError(
        f"{path} is {ids.shape[1]} x {ids.shape[0]}, but the depth picture's size is "
        f"{shape[1]} x {shape[0]}. {_IDS_REMEDY}"
    )
