"""A source of one's own labelled scans and captures: train/, val/ and test/ beside a sentences.jsonl."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from mcln_sparse.datasets.own import SENTENCES, OwnDataset, normalise_scene_id
from mcln_sparse.datasets.source import Source, SourceScan, stamp_of
from mcln_sparse.datasets.vocabulary import own_vocabulary
from mcln_sparse.errors import UserError
from mcln_sparse.problems import Problems, reading
from mcln_sparse.scans.aligned_scan import align_scan
from mcln_sparse.scans.alignment import SCANNET_STATISTICS
from mcln_sparse.scans.capture_files import (
    DEPTH_ENDING,
    capture_files,
    capture_name,
    is_capture,
    open_capture,
)
from mcln_sparse.scans.fusion import VOXEL, fuse
from mcln_sparse.scans.instance_files import read_instances
from mcln_sparse.scans.scan import Direction, Scan
from mcln_sparse.scans.scan_files import READERS, read_scan
from mcln_sparse.structures import Scene

SPLITS = ("train", "val", "test")
MAX_OBJECT_ID = 999
"""Tables in training have a row for every id up to a scan's highest."""

_MAX_LABEL_CHARACTERS = 40
_SETTINGS: dict[str, tuple[type, ...]] = {"up": (str, list), "unit": (str,), "labels": (dict,)}
_MATERIAL_SUFFIXES = (".mtl", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".tga", ".webp")


@dataclass(frozen=True)
class _Settings:
    """The content of a scan's optional JSON file."""

    up: Direction | None = None
    unit: str | None = None
    labels: dict[int, str] = field(default_factory=dict)


def is_own_source(root: Path) -> bool:
    return (root / SENTENCES).exists()


def own_source(root: Path, problems: Problems) -> Source:
    paths: dict[str, Path] = {}
    for path in (path for split in SPLITS for path in sorted(root.glob(f"{split}/[!.]*"))):
        if (name := _scan_name(path)) and paths.setdefault(normalise_scene_id(name), path) != path:
            problems.append(
                f"{paths[normalise_scene_id(name)]} and {path} are both called {name}. Rename or remove one."
            )
    if not paths:
        problems.append(
            f"{root} has no scan in train/, val/ or test/. The formats are {', '.join(READERS)}, and RGB-D "
            f"captures: NAME{DEPTH_ENDING}, or a folder of frames."
        )
    materials = cache(_materials_stamp)
    scans = [
        SourceScan(
            scene_id=name,
            split=path.parent.name,
            stamp=stamp_of([*capture_files(path), _settings_file(path)], VOXEL)
            if is_capture(path)
            else stamp_of(
                [path, *_instance_files(path), _settings_file(path)],
                asdict(SCANNET_STATISTICS),
                materials(path.parent) if path.suffix.lower() in (".obj", ".ply") else None,
            ),
            read=partial(_read_capture if is_capture(path) else _read_scan_file, path, name),
        )
        for name, path in paths.items()
    ]
    files = OwnDataset.read_source(root, problems)
    # One scan can take gigabytes, and its neighbour searches use every core.
    return Source(scans=scans, sentence_files=files, vocabulary=own_vocabulary, default_workers=1)


def _scan_name(path: Path) -> str | None:
    """None for an entry of a split's folder that only accompanies a scan."""
    if path.is_dir() or path.name.endswith(DEPTH_ENDING):
        return capture_name(path) if is_capture(path) else None
    return path.stem if path.suffix.lower() in READERS and not path.stem.endswith(".instances") else None


def _settings_file(scan: Path) -> Path:
    return scan.with_name(f"{_scan_name(scan)}.json")


def _materials_stamp(folder: Path) -> str:
    """An OBJ or PLY may take its colours from any of the materials and pictures under its folder."""
    return stamp_of(sorted(path for path in folder.rglob("*") if path.suffix.lower() in _MATERIAL_SUFFIXES))


def _instance_files(scan: Path) -> list[Path]:
    return [scan.with_suffix(f".instances.{suffix}") for suffix in ("txt", "npy")]


def _read_scan_file(path: Path, scene_id: str) -> Scene:
    problems = Problems()
    scan = instances = None
    with problems.gather():
        scan = read_scan(path)
    with problems.gather():
        instances = _read_instances(path, None if scan is None else len(scan.xyz))
    with problems.gather():
        settings = _read_settings(_settings_file(path))
    problems.raise_any()

    assert scan is not None and instances is not None
    return _labelled_scene(path, scene_id, scan, instances, settings)


def _read_capture(path: Path, scene_id: str) -> Scene:
    capture = open_capture(path, labelled=True)
    settings = _read_settings(_settings_file(path), holds_camera=path.is_file())
    try:
        scan = fuse(capture, settings.unit)
    except UserError as error:
        raise UserError(f"{error}{_options_hint(error, path)}") from None
    assert scan.captured is not None and scan.captured.instances is not None
    _check_ids(scan.captured.instances, f"An instances picture of {path}")
    return _labelled_scene(path, scene_id, scan, scan.captured.instances, settings)


def _options_hint(error: UserError, scan: Path) -> str:
    hint = f' For prepare these options go in {_settings_file(scan)}, as in {{"up": "y", "unit": "mm"}}.'
    return hint if "--u" in str(error) else ""


def _labelled_scene(
    path: Path, scene_id: str, scan: Scan, instances: np.ndarray, settings: _Settings
) -> Scene:
    try:
        scene = align_scan(
            scan,
            SCANNET_STATISTICS,
            scene_id=scene_id,
            up=settings.up,
            unit=settings.unit,
            instances=instances,
        ).scene
    except UserError as error:
        raise UserError(f"{path}: {error}{_options_hint(error, path)}") from None
    assert scene.instances is not None
    counts = np.bincount(scene.instances + 1)[1:]
    labels = (settings.labels.get(index, "object") if count else "" for index, count in enumerate(counts))
    return replace(scene, labels=tuple(labels))


def _read_instances(scan: Path, point_count: int | None) -> np.ndarray:
    """[N] int32: the object id of each of the file's points, or -1."""
    text, array = _instance_files(scan)
    if text.exists() and array.exists():
        raise UserError(f"{text} and {array.name} both label one scan. Remove one.")
    path = array if array.exists() else text
    ids = read_instances(path, point_count)
    _check_ids(ids, str(path))
    return ids


def _check_ids(ids: np.ndarray, owner: str) -> None:
    if ids.max(initial=0) > MAX_OBJECT_ID:
        raise UserError(f"{owner} has the id {ids.max():.6g}. Number the objects from 0 to {MAX_OBJECT_ID}.")


def _read_settings(path: Path, holds_camera: bool = False) -> _Settings:
    """A single frame's file also holds its camera, whose keys are checked where that is read."""
    if not path.exists():
        return _Settings()
    opening = "Beside the camera, it may hold" if holds_camera else "It may hold only"
    with reading(path, opening + ' these: {"up": "y", "unit": "mm", "labels": {"3": "chair"}}.'):
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it is not a JSON object")
        if holds_camera:
            content = {key: content[key] for key in _SETTINGS if content.get(key) is not None}
        for key, value in content.items():
            if not isinstance(value, _SETTINGS.get(key, ())):
                raise ValueError(f"the key {key!r} is unknown or has the wrong kind of value")
        labels = {}
        for object_id, label in content.get("labels", {}).items():
            if not (
                isinstance(label, str)
                and any(map(str.isalpha, label))
                and len(label) <= _MAX_LABEL_CHARACTERS
            ):
                raise ValueError(
                    f"label {object_id} is not a name of up to {_MAX_LABEL_CHARACTERS} characters"
                )
            labels[int(object_id)] = " ".join(label.lower().replace("_", " ").split())
    return _Settings(content.get("up"), content.get("unit"), labels)
