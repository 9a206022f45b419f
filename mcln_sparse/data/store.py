"""The store: scans and sentences in the form that training and evaluation read."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from mcln_sparse.data import store_format
from mcln_sparse.data.store_format import FORMAT, INDEX, SCENES, SENTENCES, VERSION
from mcln_sparse.errors import UserError
from mcln_sparse.files import replacing, write_json
from mcln_sparse.structures import Photo, Roles, Scene, Sentence, Vocabulary

_LOCK = ".lock"


class Store:
    """A finished store. It holds only the index, so it is cheap to open and to send to other processes."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not self.path.exists() or _is_unused(self.path):
            raise UserError(
                f"There is no store at {self.path}. ScanNet (www.scan-net.org), ScanRefer and ReferIt3D come "
                "from their authors, under their terms; docs/data.md lists the files. Prepare them with "
                f"`mcln prepare --source DIR --out {self.path}`, or train with `--demo` on built-in rooms, "
                "which need no download."
            )
        if not (self.path / INDEX).exists():
            raise UserError(
                f"{self.path} is not a store: it has no {INDEX}. If it holds raw scans, make a store of "
                f"them with `mcln prepare --source {self.path} --out STORE`."
            )
        index = store_format.read_index(self.path)
        if "scenes" not in index:
            raise UserError(
                f"The store {self.path} is unfinished. Run the command that began it again (`mcln prepare`); "
                "it continues where it stopped."
            )
        try:
            self._scene_files: dict[str, str] = index["scenes"]
            self._scenes_by_split: dict[str, list[str]] = index["splits"]
            self._sentence_files: dict[str, dict[str, dict[str, Any]]] = index["sentences"]
            classes = index["vocabulary"]
            self.vocabulary = Vocabulary(
                **classes | {key: tuple(classes[key]) for key in ("names", "coarse_names")}
            )
        except (KeyError, TypeError) as error:
            raise store_format.damaged(self.path / INDEX, repr(error)) from None

    @property
    def datasets(self) -> tuple[str, ...]:
        return tuple(self._sentence_files)

    def splits(self, dataset: str) -> tuple[str, ...]:
        if dataset not in self._sentence_files:
            raise UserError(
                f"The store {self.path} has no {dataset} sentences; it has {_listed(self.datasets)}. Choose "
                "another data set, or add this one's files to the source and run `mcln prepare` again."
            )
        return tuple(self._sentence_files[dataset])

    def sentences(self, dataset: str, split: str) -> list[Sentence]:
        """Every row of the split, in the order of its annotation file."""
        if split not in self.splits(dataset):
            raise UserError(
                f"The store {self.path} has no {split} split of {dataset}; it has "
                f"{_listed(self.splits(dataset))}. Choose another split, or add this one's files to the "
                "source and run `mcln prepare` again."
            )
        entry = self._sentence_files[dataset][split]
        sentences = store_format.read_sentences(self.path / entry["file"])
        if len(sentences) != entry["count"]:
            cause = f"it has {len(sentences)} of {entry['count']} sentences"
            raise store_format.damaged(self.path / entry["file"], cause)
        return sentences

    def scene_ids(self, split: str | None = None) -> list[str]:
        """The scans of a split, or of all splits, whether or not a sentence describes them."""
        return list(self._scene_files if split is None else self._scenes_by_split.get(split, ()))

    def scene_splits(self) -> dict[str, str]:
        """The split of each scan."""
        return {scene_id: split for split, ids in self._scenes_by_split.items() for scene_id in ids}

    def labels(self, scene_id: str) -> tuple[str, ...]:
        """The category of each object id of a scan. No array is read."""
        return store_format.read_labels(self._scene_path(scene_id))

    def scene(self, scene_id: str) -> Scene:
        """Without its photos, which training seldom needs."""
        scene = store_format.read_scene(self._scene_path(scene_id), scene_id)
        return replace(scene, classes=tuple(self.vocabulary.class_of.get(name, -1) for name in scene.labels))

    def photos(self, scene_id: str) -> tuple[Photo, ...]:
        """The frames that an RGB-D capture was fused from, in the scene's aligned frame. A scan has none."""
        return store_format.read_photos(self._scene_path(scene_id))

    def _scene_path(self, scene_id: str) -> Path:
        if scene_id not in self._scene_files:
            raise UserError(
                f"The store {self.path} has no scan {scene_id}. Add it to the source and run "
                "`mcln prepare` again."
            )
        return self.path / self._scene_files[scene_id]

    def summary(self) -> str:
        """How many scans and sentences each split has, a line for each kind."""
        counts = {"scans": {split: len(ids) for split, ids in self._scenes_by_split.items()}}
        for dataset, splits in self._sentence_files.items():
            counts[f"{dataset} sentences"] = {split: entry["count"] for split, entry in splits.items()}
        lines = [
            f"  {kind}: {_listed(f'{count:,} {split}' for split, count in splits.items())}"
            for kind, splits in counts.items()
        ]
        return "\n".join([f"Store {self.path}", *lines])

    def problems(self) -> list[str]:
        """A message for each file that is missing, cut short or unreadable. Arrays are not read."""
        problems = []
        for name in self._scene_files.values():
            try:
                store_format.read_labels(self.path / name)
            except UserError as error:
                problems.append(str(error))
        for dataset in self.datasets:
            for split in self.splits(dataset):
                try:
                    self.sentences(dataset, split)
                except UserError as error:
                    problems.append(str(error))
        return problems


class StoreWriter:
    """Fills a store inside a `with` block. Readers see nothing of it until `finish`.

    Scenes outlast an interruption. A scene's `stamp` stands for what it was made from: under a new stamp
    it is absent, and is written beside the old one. Word roles have a stamp too, for their parser.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._sentence_files: dict[str, dict[str, dict[str, Any]]] = {}

    def __enter__(self) -> Self:
        if self.path.exists() and not _is_unused(self.path):
            if not (self.path / INDEX).exists():
                raise UserError(
                    f"{self.path} is in use for something other than a store. Name a new or empty folder."
                )
            store_format.read_index(self.path)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(self.path / _LOCK)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another process is writing the store {self.path}. Wait for it to end."
            ) from None
        except OSError as error:
            raise _unwritable(self.path, error) from None
        if not (self.path / INDEX).exists():
            write_json(self.path / INDEX, {"format": FORMAT, "version": VERSION})
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def has_scene(self, scene_id: str, stamp: str = "") -> bool:
        try:
            self.labels(scene_id, stamp)
        except UserError:
            return False
        return True

    def labels(self, scene_id: str, stamp: str = "") -> tuple[str, ...]:
        return store_format.read_labels(self.path / _scene_file(scene_id, stamp))

    def add_scene(self, scene: Scene, stamp: str = "") -> None:
        self._write(_scene_file(scene.scene_id, stamp), store_format.encode_scene(scene))

    def add_sentences(self, dataset: str, split: str, sentences: Sequence[Sentence], stamp: str = "") -> None:
        content = store_format.encode_sentences(sentences)
        name = f"{SENTENCES}/{dataset}-{hashlib.sha256(content).hexdigest()[:16]}{_ending(stamp)}.jsonl"
        self._write(name, content)
        self._sentence_files.setdefault(dataset, {})[split] = {"file": name, "count": len(sentences)}

    def known_roles(self, stamp: str) -> dict[str, Roles]:
        """The roles of every text that an earlier run wrote under `stamp`, whether or not it finished."""
        roles: dict[str, Roles] = {}
        for path in sorted((self.path / SENTENCES).glob(f"[!.]*{_ending(stamp)}.jsonl")):
            with suppress(UserError):
                roles |= {row.text: row.roles for row in store_format.read_sentences(path) if row.roles}
        return roles

    def finish(
        self,
        vocabulary: Vocabulary,
        scenes_by_split: Mapping[str, Sequence[str]],
        stamps: Mapping[str, str] | None = None,
    ) -> None:
        """Make the store these scenes and this writer's sentences, and delete the files it no longer uses."""
        scene_files = {
            scene_id: _scene_file(scene_id, stamps[scene_id] if stamps else "")
            for scene_ids in scenes_by_split.values()
            for scene_id in scene_ids
        }
        for name in scene_files.values():
            store_format.read_labels(self.path / name)
        index = {
            "format": FORMAT,
            "version": VERSION,
            "sentences": self._sentence_files,
            "splits": {split: list(scene_ids) for split, scene_ids in scenes_by_split.items()},
            "scenes": scene_files,
            "vocabulary": vars(vocabulary),
        }
        self._write(INDEX, (json.dumps(index, indent=1) + "\n").encode())

        used = {entry["file"] for splits in self._sentence_files.values() for entry in splits.values()}
        used.update(scene_files.values())
        for path in [*self.path.glob(f"{SCENES}/*.safetensors"), *self.path.glob(f"{SENTENCES}/*.jsonl")]:
            if path.relative_to(self.path).as_posix() not in used:
                path.unlink()

    def _write(self, name: str, content: bytes) -> None:
        try:
            with replacing(self.path / name) as scratch:
                scratch.write_bytes(content)
        except OSError as error:
            raise _unwritable(self.path, error) from None


def _scene_file(scene_id: str, stamp: str) -> str:
    return f"{SCENES}/{scene_id}{_ending(stamp)}.safetensors"


def _ending(stamp: str) -> str:
    return f"-{stamp}" if stamp else ""


def _is_unused(path: Path) -> bool:
    """An empty folder, or one whose writer was killed before it wrote the index."""
    return path.is_dir() and all(entry.name in (_LOCK, f".partial-{INDEX}") for entry in path.iterdir())


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"


def _unwritable(path: Path, error: OSError) -> UserError:
    return UserError(
        f"The store {path} cannot be written ({error.strerror or error}). Put that right and run the "
        "command again, or name another folder."
    )
