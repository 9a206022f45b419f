"""A source of one's own labelled scans and captures: train/, val/ and test/ beside a sentences.jsonl."""

from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from mcln_sparse.datasets.own import SENTENCES, OwnDataset, normalise_scene_id
from mcln_sparse.datasets.source import UNLABELLED, Source, SourceScan, stamp_of
from mcln_sparse.datasets.vocabulary import own_vocabulary
from mcln_sparse.errors import UserError
from mcln_sparse.problems import Problems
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
from mcln_sparse.scans.scan import Scan
from mcln_sparse.scans.scan_files import READERS, read_scan
from mcln_sparse.scans.settings_files import ScanSettings, read_settings
from mcln_sparse.structures import Scene

SPLITS = ("train", "val", "test")
MAX_OBJECT_ID = 999
"""Tables in training have a row for every id up to a scan's highest."""

_MATERIAL_SUFFIXES = (".mtl", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".tga", ".webp")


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
            stamp=stamp_of(capture_files(path), VOXEL)
            if is_capture(path)
            else stamp_of(
                [path, *_instance_files(path), _settings_file(path)],
                asdict(SCANNET_STATISTICS),
                materials(path.parent) if path.suffix.lower() in (".obj", ".ply") else None,
            ),
            read=partial(_read_capture if is_capture(path) else _read_scan_file, path, name),
            pictured_ids=cache(partial(_pictured_ids, path)) if is_capture(path) else set,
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
        settings = read_settings(_settings_file(path))
    problems.raise_any()

    assert scan is not None and instances is not None
    return _labelled_scene(path, scene_id, scan, instances, settings)


def _read_capture(path: Path, scene_id: str) -> Scene:
    capture = open_capture(path, labelled=True)
    labels = read_settings(_settings_file(path), holds_camera=path.is_file()).labels
    try:
        scan = fuse(capture)
    except UserError as error:
        raise UserError(f"{error}{_options_hint(error, path)}") from None
    assert scan.captured is not None and scan.captured.instances is not None
    _check_ids(scan.captured.instances, f"An instances picture of {path}")
    return _labelled_scene(path, scene_id, scan, scan.captured.instances, ScanSettings(labels=labels))


def _pictured_ids(path: Path) -> set[int]:
    shots = open_capture(path, labelled=True).shots
    pictures = (shot.instances() for shot in shots if shot.instances and np.isfinite(shot.pose).all())
    return {int(each) for picture in pictures for each in np.unique(picture) if each}


def _options_hint(error: UserError, scan: Path) -> str:
    hint = f' For prepare these options go in {_settings_file(scan)}, as in {{"up": "y", "unit": "mm"}}.'
    return hint if "--u" in str(error) else ""


def _labelled_scene(
    path: Path, scene_id: str, scan: Scan, instances: np.ndarray, settings: ScanSettings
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
    labels = (settings.labels.get(index, UNLABELLED) if count else "" for index, count in enumerate(counts))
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
