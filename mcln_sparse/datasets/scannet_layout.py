"""Where the files that go with ScanNet's scans lie: as MCLN, BUTD-DETR or ScanRefer lay them out."""

import logging
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from mcln_sparse.problems import some

logger = logging.getLogger(__name__)

SCAN_FOLDERS = ("scans", "scans_test", "scannet/scans", "scannet/scans_test")
DETECTIONS = "group_free_pred_bboxes"

SCANNET_FOLDERS = (".", "meta_data", "scannet/meta_data")
"""Searched in this order, whatever their case. "." is the source itself."""

_ANNOTATION_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".npy", ".zip")


class Layout:
    """Finds files, and remembers which were used."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.used: list[Path] = []
        folders = [root, *root.glob("[!.]*/"), *root.glob(f"{DETECTIONS}/[!.]*/"), root / "scannet/meta_data"]
        self._files = sorted(
            path
            for folder in folders
            if folder == root or folder.name not in SCAN_FOLDERS
            for path in folder.glob("[!.]*")
            if not path.is_dir()
        )

    def find(self, folders: tuple[str, ...], is_wanted: Callable[[str], bool]) -> list[Path]:
        """`is_wanted` gets names in lower case. Of two files with one name, the earlier folder's counts."""
        found: dict[str, Path] = {}
        for folder in folders:
            for path in self._files:
                name = path.name.lower()
                if self._relative(path.parent).lower() == folder and is_wanted(name):
                    found.setdefault(name, path)
        self.used += found.values()
        return list(found.values())

    def scannet_file(self, name: str) -> Path:
        """Where the file is, or else where it belongs."""
        return next(iter(self.find(SCANNET_FOLDERS, lambda found: found == name)), self.root / name)

    def detector_files(self, scene_ids: list[str]) -> dict[str, Path]:
        found = {
            path.stem: path
            for path in reversed(self._files)
            if path.suffix == ".npy" and self._relative(path.parent).startswith(DETECTIONS)
        }
        chosen = {scene_id: found[scene_id] for scene_id in scene_ids if scene_id in found}
        self.used += chosen.values()
        return chosen

    def report(self) -> None:
        logger.info("Found in %s: %s", self.root, some(self._names(self.used), 40) or "nothing but scans")
        annotations = {path for path in self._files if path.suffix.lower() in _ANNOTATION_SUFFIXES}
        if unused := self._names(sorted(annotations.difference(self.used))):
            logger.warning("Not used (docs/scannet.md shows the layout): %s", some(unused, 40))

    def _names(self, paths: list[Path]) -> list[str]:
        """A folder's arrays, one for each scan, are counted instead of listed."""
        arrays = Counter(path.parent for path in paths if path.suffix == ".npy")
        counted = [f"{self._relative(folder)}/*.npy ({count:,})" for folder, count in arrays.items()]
        return [self._relative(path) for path in paths if path.suffix != ".npy"] + counted

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()
