"""What `prepare` needs to know of a source folder, whatever its layout."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mcln_sparse.errors import UserError
from mcln_sparse.structures import Scene, Sentence, Vocabulary


@dataclass(frozen=True, kw_only=True)
class SourceScan:
    scene_id: str
    split: str
    stamp: str
    """Changes whenever `read` might give another scene."""
    read: Callable[[], Scene]
    """Raises a `UserError` that names every unusable file. An object id with no vertex has the label ""."""


@dataclass(frozen=True, kw_only=True)
class SentenceFile:
    path: Path
    dataset: str
    split: str | None
    """None if each sentence belongs to the split of its scan."""
    sentences: list[Sentence]


@dataclass(frozen=True, kw_only=True)
class Source:
    scans: list[SourceScan]
    sentence_files: list[SentenceFile]
    vocabulary: Callable[[Counter[str]], Vocabulary]
    """From how many objects have each label. Called only if no problem was found."""
    default_workers: int


UNLISTED = "unlisted"
"""The split of a scan that nothing assigns to another."""


class Problems(list[str]):
    """Messages gathered so that one run reports them all."""

    @contextmanager
    def gather(self) -> Iterator[None]:
        """A `UserError` ends the block and joins the list."""
        try:
            yield
        except UserError as error:
            self.append(str(error))

    def raise_any(self) -> None:
        if self:
            raise UserError("\n".join(self))


@contextmanager
def reading(path: Path, remedy: str = "Download it again.") -> Iterator[None]:
    """Turn whatever a missing or malformed file raises in the block into a message that names it."""
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{path} is missing. {remedy}") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except KeyError as error:
        raise UserError(f"{path} is damaged: it has no {error}. {remedy}") from None
    except (ValueError, TypeError, IndexError, OverflowError, RecursionError) as error:
        raise UserError(f"{path} is damaged: {str(error).rstrip('.')}. {remedy}") from None


def some(names: list[str], shown: int = 20) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")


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
