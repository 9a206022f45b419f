"""What `prepare` needs to know of a source folder, whatever its layout."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mcln_sparse.structures import Scene, Sentence, Vocabulary


@dataclass(frozen=True, kw_only=True)
class SourceScan:
    scene_id: str
    split: str
    stamp: str
    """Changes whenever `read` might give another scene."""
    read: Callable[[], Scene]
    """Raises a `UserError` that names every unusable file. An object id with no vertex has the label ""."""
    pictured_ids: Callable[[], set[int]] = set
    """Gives the objects in a capture's instances pictures, with or without a depth reading."""


@dataclass(frozen=True, kw_only=True)
class SentenceFile:
    path: Path
    dataset: str
    split: str | None
    """None if each sentence belongs to the split of its scan."""
    sentences: list[Sentence]
    published: bool = False
    """A benchmark's file, which its user cannot be asked to correct for the sake of a few rows."""
    follows_scannet_splits: bool = True
    """If not, its split says nothing about the split of its scans."""


@dataclass(frozen=True, kw_only=True)
class Source:
    scans: list[SourceScan]
    sentence_files: list[SentenceFile]
    vocabulary: Callable[[Counter[str]], Vocabulary]
    """From how many objects have each label. Called only if no problem was found."""
    default_workers: int


UNLABELLED = "object"
"""The label of an object of one's own whose class is not known."""
UNLISTED = "unlisted"
"""The split of a scan that nothing assigns to another."""


def stamp_of(files: list[Path], *settings: object) -> str:
    """A short digest of the files' sizes and modification times, and of `settings`, which are JSON values."""
    states = []
    for path in files:
        try:
            status = path.stat()
            states.append([path.name, status.st_size, status.st_mtime_ns])
        except OSError:
            states.append([path.name])
    return hashlib.sha256(json.dumps([states, settings]).encode()).hexdigest()[:12]
