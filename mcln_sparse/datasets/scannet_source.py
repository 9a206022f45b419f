"""A source folder that holds ScanNet's scans and whichever annotation sets go with them."""

import json
import logging
import os
from pathlib import Path

from mcln_sparse.datasets.annotations import NotASplitError
from mcln_sparse.datasets.base import Benchmark
from mcln_sparse.datasets.catalogue import BENCHMARKS
from mcln_sparse.datasets.scannet import ScanNetScan
from mcln_sparse.datasets.scannet_layout import SCAN_FOLDERS, Layout
from mcln_sparse.datasets.source import UNLISTED, SentenceFile, Source, SourceScan, stamp_of
from mcln_sparse.datasets.vocabulary import scannet_vocabulary
from mcln_sparse.problems import Problems, reading, some
from mcln_sparse.structures import Vocabulary

logger = logging.getLogger(__name__)

_SPLITS = ("train", "val", "test")
_MAX_DEFAULT_WORKERS = 8


def is_scannet_source(root: Path) -> bool:
    return any((root / name).is_dir() for name in SCAN_FOLDERS)


def scannet_source(root: Path, problems: Problems) -> Source:
    layout, vocabulary = Layout(root), None
    with problems.gather():
        vocabulary = scannet_vocabulary(layout.scannet_file("scannetv2-labels.combined.tsv"))
    sentence_files = _sentence_files(layout, problems)
    # A scan in both folders keeps its labels.
    folders = {
        folder.name: folder
        for parent in reversed(SCAN_FOLDERS)
        for folder in sorted(root.glob(f"{parent}/[!.]*"))
        if not folder.is_file()
    }
    if not folders:
        problems.append(f"{root / 'scans'} holds no scan. Each needs a folder, such as scans/scene0000_00.")
    splits = _splits(layout, folders, sentence_files, problems)
    detector_files = layout.detector_files(list(splits))
    classifier_file, guesses = layout.scannet_file("cls_results.json"), {}
    if classifier_file.exists():
        with problems.gather():
            guesses = _read_guesses(classifier_file)
    layout.report()

    classes = stamp_of([], vocabulary and vars(vocabulary))
    scans = []
    for scene_id, split in splits.items():
        detector_file = detector_files.get(scene_id)
        scan = ScanNetScan(
            folder=folders[scene_id],
            labelled=split != "test" or _has_objects(folders[scene_id]),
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


def _sentence_files(layout: Layout, problems: Problems) -> list[SentenceFile]:
    files, known_problems = [], len(problems)
    for benchmark in BENCHMARKS:
        for path in layout.find(benchmark.folders, benchmark.owns_file):
            with problems.gather():
                if file := _sentence_file(benchmark, path):
                    files.append(file)
                else:
                    layout.used.remove(path)
    if not files and len(problems) == known_problems:
        logger.warning("%s has no benchmark's sentences. docs/scannet.md shows where they go.", layout.root)
    return files


def _sentence_file(benchmark: Benchmark, path: Path) -> SentenceFile | None:
    """None for a file that is only named like a split, such as ScanRefer's own ..._organized.json."""
    split = benchmark.split_of_file(path)
    try:
        sentences = benchmark.read_file(path)
    except NotASplitError:
        if split in _SPLITS:
            raise
        return None
    return SentenceFile(
        path=path,
        dataset=benchmark.name,
        split=split,
        sentences=sentences,
        published=True,
        follows_scannet_splits=benchmark.follows_scannet_splits,
    )


def _has_objects(folder: Path) -> bool:
    return folder.parent.name == "scans" and (folder / f"{folder.name}.aggregation.json").exists()


def _splits(
    layout: Layout, folders: dict[str, Path], sentence_files: list[SentenceFile], problems: Problems
) -> dict[str, str]:
    """Each scan's split: from ScanNet's lists and in their order, else from the benchmarks' files.

    A scan that neither names follows another scan of its room, and is never assumed to be for training.
    """
    listed: dict[str, str] = {}
    for split in _SPLITS:
        if (path := layout.scannet_file(f"scannetv2_{split}.txt")) in layout.used:
            with problems.gather(), reading(path):
                scene_ids = path.read_text(encoding="utf-8-sig").split()
                if both := sorted(listed.keys() & scene_ids):
                    raise ValueError(f"{both[0]} is also in scannetv2_{listed[both[0]]}.txt")
                listed |= dict.fromkeys(scene_ids, split)
    if absent := [
        scene_id for scene_id, split in listed.items() if scene_id not in folders and split != "test"
    ]:
        logger.warning("The split lists name scans that %s lacks: %s", layout.root / "scans", some(absent))

    # Training comes first, so that a scan in two files is never taken for a test scan without labels.
    for split in _SPLITS:
        for file in sentence_files:
            if file.split == split and file.follows_scannet_splits:
                for sentence in file.sentences:
                    listed.setdefault(sentence.scene_id, split)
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
