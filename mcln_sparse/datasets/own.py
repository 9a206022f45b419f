"""The data sets `own` and `own_NAME`: the sentences.jsonl and sentences_NAME.jsonl of one's own scans."""

import json
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from mcln_sparse.datasets.base import StoredDataset
from mcln_sparse.datasets.source import SentenceFile
from mcln_sparse.errors import UserError
from mcln_sparse.problems import Problems, reading, some
from mcln_sparse.structures import Sentence

SENTENCES = "sentences.jsonl"


@dataclass(frozen=True, kw_only=True)
class OwnDataset(StoredDataset):
    """It has the default rules, which also serve the built-in rooms."""

    name: str = "own"

    @classmethod
    def read_source(cls, root: Path, problems: Problems) -> list[SentenceFile]:
        files = []
        for path in [root / SENTENCES, *sorted(root.glob("sentences_*.jsonl"))]:
            with problems.gather():
                name = cls.name + path.stem.removeprefix("sentences")
                if not re.fullmatch(r"own(_[\w.+-]+)?", name):
                    raise UserError(
                        f"{path} cannot name a data set. Use only letters, digits, - and _ in its name."
                    )
                files.append(
                    SentenceFile(path=path, dataset=name, split=None, sentences=_read_sentences(path))
                )
        return files


def normalise_scene_id(name: str) -> str:
    """macOS spells accents in file names otherwise than editors do."""
    return unicodedata.normalize("NFC", name.strip())


def _read_sentences(path: Path) -> list[Sentence]:
    """`ann_id` is the sentence's line number."""
    remedy = (
        'Each line is like {"scene_id": "kitchen", "object_id": 3, "text": "the red chair"}. A list '
        '"object_ids" may stand in place of "object_id"; "subset" and "anchor_ids" may be added.'
    )
    sentences, bad_lines = [], []
    with reading(path, remedy), path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                sentences.append(_sentence(json.loads(line), str(number)))
            except (ValueError, KeyError, TypeError):
                bad_lines.append(str(number))
    if bad_lines:
        raise UserError(f"{path} has lines that cannot be read: {some(bad_lines)}. {remedy}")
    return sentences


def _sentence(row: object, ann_id: str) -> Sentence:
    if not isinstance(row, dict):
        raise TypeError
    row = {key: value for key, value in row.items() if value is not None}  # tables export gaps as null
    targets = _ids(row["object_ids"] if "object_ids" in row else [row["object_id"]])
    if "object_id" in row and _ids([row["object_id"]]) != targets:
        raise ValueError
    text, subset = row["text"], row.get("subset", "")
    if not (isinstance(text, str) and isinstance(subset, str)):
        raise TypeError
    return Sentence(
        scene_id=normalise_scene_id(str(row["scene_id"])),
        object_ids=targets,
        ann_id=ann_id,
        text=text,
        anchor_ids=_ids(row.get("anchor_ids", [])),
        subsets=(subset.strip(),) if subset.strip() else (),
    )


def _ids(values: object) -> tuple[int, ...]:
    if not isinstance(values, list):
        raise TypeError
    return tuple(dict.fromkeys(int(str(value).removesuffix(".0")) for value in values))
