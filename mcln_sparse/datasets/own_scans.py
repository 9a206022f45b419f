"""A source folder of one's own labelled scans: train/, val/ and test/ beside a sentences.jsonl."""

import json
import unicodedata
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from mcln_sparse.datasets.source import SentenceFile, Source, SourceScan, stamp_of
from mcln_sparse.datasets.vocabulary import own_vocabulary
from mcln_sparse.errors import UserError
from mcln_sparse.problems import Problems, reading, some
from mcln_sparse.scans.aligned_scan import align_scan
from mcln_sparse.scans.alignment import SCANNET_STATISTICS
from mcln_sparse.scans.instance_files import read_instances
from mcln_sparse.scans.scan_files import READERS, read_scan
from mcln_sparse.structures import Scene, Sentence

SENTENCES = "sentences.jsonl"
SPLITS = ("train", "val", "test")
MAX_OBJECT_ID = 999
"""Tables in training have a row for every id up to a scan's highest."""

_MAX_LABEL_CHARACTERS = 40
_MATERIAL_SUFFIXES = (".mtl", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".tga", ".webp")


@dataclass(frozen=True)
class _Settings:
    """The content of a scan's optional JSON file."""

    up: str | None = None
    unit: str | None = None
    labels: dict[int, str] = field(default_factory=dict)


def is_own_source(root: Path) -> bool:
    return (root / SENTENCES).exists()


def own_source(root: Path, problems: Problems) -> Source:
    paths: dict[str, Path] = {}
    for path in (path for split in SPLITS for path in sorted(root.glob(f"{split}/[!.]*"))):
        is_scan = path.suffix.lower() in READERS and not path.stem.endswith(".instances")
        if is_scan and paths.setdefault(_scene_id(path.stem), path) != path:
            problems.append(
                f"{paths[_scene_id(path.stem)]} and {path} are both called {path.stem}. Rename or remove one."
            )
    if not paths:
        problems.append(f"{root} has no scan in train/, val/ or test/. The formats are {', '.join(READERS)}.")
    materials = {split: _materials_stamp(root / split) for split in SPLITS}
    scans = [
        SourceScan(
            scene_id=name,
            split=path.parent.name,
            stamp=stamp_of(
                [path, *_instance_files(path), path.with_suffix(".json")],
                asdict(SCANNET_STATISTICS),
                materials[path.parent.name] if path.suffix.lower() in (".obj", ".ply") else None,
            ),
            read=partial(_read_scene, path),
        )
        for name, path in paths.items()
    ]
    files = []
    with problems.gather():
        sentences = _read_sentences(root / SENTENCES)
        files.append(SentenceFile(path=root / SENTENCES, dataset="own", split=None, sentences=sentences))
    # One scan can take gigabytes, and its neighbour searches use every core.
    return Source(scans=scans, sentence_files=files, vocabulary=own_vocabulary, default_workers=1)


def _scene_id(name: str) -> str:
    """macOS spells accents in file names otherwise than editors do."""
    return unicodedata.normalize("NFC", name.strip())


def _materials_stamp(folder: Path) -> str:
    """An OBJ or PLY may take its colours from any of the materials and pictures under its folder."""
    return stamp_of(sorted(path for path in folder.rglob("*") if path.suffix.lower() in _MATERIAL_SUFFIXES))


def _instance_files(scan: Path) -> list[Path]:
    return [scan.with_suffix(f".instances.{suffix}") for suffix in ("txt", "npy")]


def _read_scene(path: Path) -> Scene:
    problems, settings_file = Problems(), path.with_suffix(".json")
    scan = instances = None
    with problems.gather():
        scan = read_scan(path)
    with problems.gather():
        instances = _read_instances(path, None if scan is None else len(scan.xyz))
    with problems.gather():
        settings = _read_settings(settings_file) if settings_file.exists() else _Settings()
    problems.raise_any()

    assert scan is not None
    try:
        scene = align_scan(
            scan,
            SCANNET_STATISTICS,
            scene_id=_scene_id(path.stem),
            up=settings.up,
            unit=settings.unit,
            instances=instances,
        ).scene
    except UserError as error:
        hint = f' For prepare these options go in {settings_file}, as in {{"up": "y", "unit": "mm"}}.'
        raise UserError(f"{path}: {error}{hint if '--u' in str(error) else ''}") from None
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
    if ids.max(initial=0) > MAX_OBJECT_ID:
        raise UserError(f"{path} has the id {ids.max():.6g}. Number the objects from 0 to {MAX_OBJECT_ID}.")
    return ids


def _read_settings(path: Path) -> _Settings:
    with reading(path, 'It may hold only these: {"up": "y", "unit": "mm", "labels": {"3": "chair"}}.'):
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it is not a JSON object")
        for key, value in content.items():
            if not isinstance(value, {"up": str, "unit": str, "labels": dict}.get(key, ())):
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


def _read_sentences(path: Path) -> list[Sentence]:
    """`ann_id` is the sentence's line number."""
    remedy = 'Each line is like {"scene_id": "kitchen", "object_id": 3, "text": "the red chair"}.'
    sentences, bad_lines = [], []
    with reading(path, remedy), path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
                scene_id, object_id = (
                    _scene_id(str(row["scene_id"])),
                    int(str(row["object_id"]).removesuffix(".0")),
                )
                if not isinstance(row["text"], str):
                    raise TypeError
            except (ValueError, KeyError, TypeError):
                bad_lines.append(str(number))
            else:
                sentences.append(
                    Sentence(scene_id=scene_id, object_ids=(object_id,), ann_id=str(number), text=row["text"])
                )
    if bad_lines:
        raise UserError(f"{path} has lines that cannot be read: {some(bad_lines)}. {remedy}")
    return sentences
