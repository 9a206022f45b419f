"""A source folder that holds ScanNet's scans and whichever annotation sets go with them."""

import json
import logging
import os
from pathlib import Path
from typing import Any

from mcln_sparse.datasets.annotations import read_nr3d, read_scanrefer, read_sr3d
from mcln_sparse.datasets.scannet import ScanNetScan
from mcln_sparse.datasets.source import UNLISTED, SentenceFile, Source, SourceScan, stamp_of
from mcln_sparse.datasets.vocabulary import scannet_vocabulary
from mcln_sparse.problems import Problems, reading, some
from mcln_sparse.structures import Vocabulary

logger = logging.getLogger(__name__)

_SCANREFER_PREFIX = "ScanRefer_filtered_"
_SPLITS = ("train", "val")
_MAX_DEFAULT_WORKERS = 8


def is_scannet_source(root: Path) -> bool:
    return (root / "scans").is_dir() or (root / "scans_test").is_dir()


def scannet_source(root: Path, problems: Problems) -> Source:
    vocabulary = None
    with problems.gather():
        vocabulary = scannet_vocabulary(root / "scannetv2-labels.combined.tsv")
    sentence_files = _sentence_files(root, problems)
    # A scan in both folders keeps its labels.
    folders = {
        folder.name: folder
        for parent in ("scans_test", "scans")
        for folder in sorted(root.glob(f"{parent}/[!.]*"))
        if not folder.is_file()
    }
    if not folders:
        problems.append(f"{root / 'scans'} holds no scan. Each needs a folder, such as scans/scene0000_00.")
    splits = _splits(root, folders, sentence_files, problems)
    detector_files = {path.stem: path for path in sorted(root.glob("group_free_pred_bboxes/*/*.npy"))}
    classifier_file, guesses = root / "cls_results.json", {}
    if classifier_file.exists():
        with problems.gather():
            guesses = _read_guesses(classifier_file)

    classes = stamp_of([], vocabulary and vars(vocabulary))
    scans = []
    for scene_id, split in splits.items():
        detector_file = detector_files.get(scene_id)
        scan = ScanNetScan(
            folder=folders[scene_id],
            labelled=split != "test",
            vocabulary=vocabulary,
            detector_file=detector_file,
            classifier_file=classifier_file,
            classifier_guesses=guesses.get(scene_id),
        )
        files = [*scan.files, detector_file] if detector_file else scan.files
        stamp = stamp_of(files, classes, scan.classifier_guesses)
        scans.append(SourceScan(scene_id=scene_id, split=split, stamp=stamp, read=scan.read))

    def fixed_vocabulary(_: object) -> Vocabulary:
        assert vocabulary is not None
        return vocabulary

    workers = min(os.cpu_count() or 1, _MAX_DEFAULT_WORKERS)
    return Source(
        scans=scans, sentence_files=sentence_files, vocabulary=fixed_vocabulary, default_workers=workers
    )


def _sentence_files(root: Path, problems: Problems) -> list[SentenceFile]:
    found: list[tuple[Path, str, str | None, Any]] = []
    for path in sorted(root.glob(f"ScanRefer/{_SCANREFER_PREFIX}*.json")):
        split, _, edit = path.stem.removeprefix(_SCANREFER_PREFIX).partition("_wo_obj_name")
        dataset = "scanrefer_wo_name" if "_wo_obj_name" in path.stem else "scanrefer"
        found.append((path, dataset, split + edit, read_scanrefer))
    for dataset, read in (("nr3d", read_nr3d), ("sr3d", read_sr3d), ("sr3d+", read_sr3d)):
        found += [(path, dataset, None, read) for path in root.glob(f"ReferIt3D/{dataset}.csv")]
    if not found:
        logger.warning("%s has no ScanRefer/%s*.json and no ReferIt3D/*.csv.", root, _SCANREFER_PREFIX)

    files = []
    for path, dataset, split_name, read in found:
        with problems.gather():
            files.append(SentenceFile(path=path, dataset=dataset, split=split_name, sentences=read(path)))
    return files


def _splits(
    root: Path, folders: dict[str, Path], sentence_files: list[SentenceFile], problems: Problems
) -> dict[str, str]:
    """Each scan's split: from ScanNet's lists and in their order, else from ScanRefer's files.

    A scan that neither names follows another scan of its room, and is never assumed to be for training.
    """
    listed: dict[str, str] = {}
    for split in _SPLITS:
        for path in root.glob(f"scannetv2_{split}.txt"):
            with problems.gather(), reading(path):
                scene_ids = path.read_text(encoding="utf-8-sig").split()
                if both := sorted(listed.keys() & scene_ids):
                    raise ValueError(f"{both[0]} is also in scannetv2_train.txt")
                listed |= dict.fromkeys(scene_ids, split)
    if absent := [scene_id for scene_id in listed if scene_id not in folders]:
        logger.warning("The split lists name scans that %s lacks: %s", root / "scans", some(absent))

    for file in sentence_files:
        if file.split in _SPLITS:
            for sentence in file.sentences:
                listed.setdefault(sentence.scene_id, file.split)
    split_of_room = {_room(scene_id): split for scene_id, split in listed.items()}
    splits = {scene_id: split for scene_id, split in listed.items() if scene_id in folders}
    for scene_id, folder in folders.items():
        if folder.parent.name == "scans_test":
            splits[scene_id] = "test"
        else:
            splits.setdefault(scene_id, split_of_room.get(_room(scene_id), UNLISTED))
    if unlisted := [scene_id for scene_id, split in splits.items() if split == UNLISTED]:
        logger.warning(
            "Neither scannetv2_train.txt nor scannetv2_val.txt names these scans, so no detection prompt "
            "trains on them: %s",
            some(unlisted),
        )
    return splits


def _read_guesses(path: Path) -> dict[str, list[int]]:
    with reading(path):
        guesses = json.loads(path.read_bytes())
        if not isinstance(guesses, dict):
            raise ValueError("it does not map scan ids to lists of classes")
    return guesses


def _room(scene_id: str) -> str:
    """scene0011_00 and scene0011_01 are scans of one room."""
    return scene_id.rsplit("_", 1)[0] if scene_id.startswith("scene") else scene_id
