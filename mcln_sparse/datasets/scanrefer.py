"""ScanRefer (Chen et al., 2020): its files, its unique and multiple subsets, and its server's format."""

import json
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

from mcln_sparse.datasets.annotations import cell, class_name, convert_rows, integer, json_rows, letters
from mcln_sparse.datasets.base import Benchmark, ProtocolName
from mcln_sparse.datasets.subsets import count_distractors, standard_subsets, tokens_of
from mcln_sparse.files import replacing
from mcln_sparse.scans.points import box_corners
from mcln_sparse.structures import Sentence, Vocabulary
from mcln_sparse.text.normalise import normalise

_PREFIX = "scanrefer_filtered_"
_WITHOUT_NAMES = "_wo_obj_name"
"""Marks the name of a file in which the word "object" stands for each target's name."""
SCANREFER_CLASSES = frozenset(
    {"cabinet", "bed", "chair", "sofa", "table", "door", "window", "bookshelf", "picture", "counter", "desk"}
    | {"curtain", "refrigerator", "shower curtain", "toilet", "sink", "bathtub"}
)
"""As the ScanRefer benchmark spells them. Any other `nyu40class` counts as "others"."""
PAPER_CLASSES = SCANREFER_CLASSES - {"sofa", "refrigerator"}
"""The release looks for "couch" and "refrigerator" in ScanNet's own table, which has neither."""
_RESPELT = {"refridgerator": "refrigerator"}
"""From ScanNet's label table to ScanRefer's copy of it."""


@dataclass(frozen=True, kw_only=True)
class ScanRefer(Benchmark):
    name: str = "scanrefer"
    folders = ("scanrefer", ".")

    def owns_file(self, name: str) -> bool:
        return Path(name).match(f"{_PREFIX}*.json") and _WITHOUT_NAMES not in name

    def read_file(self, path: Path) -> list[Sentence]:
        return read_scanrefer(path)

    def split_of_file(self, path: Path) -> str:
        return path.stem[len(_PREFIX) :].replace(_WITHOUT_NAMES, "")

    def subsets(
        self,
        sentences: Sequence[Sentence],
        labels: Sequence[str],
        vocabulary: Vocabulary,
        protocol: ProtocolName,
    ) -> list[tuple[str, ...]]:
        if protocol == "paper":
            return _paper_subsets(sentences, labels, vocabulary)
        return [
            standard_subsets(
                row, labels, count_distractors(row, labels), tokens_of(row), is_unique=count == 0
            )
            for row, count in zip(sentences, count_described_distractors(sentences, vocabulary), strict=True)
        ]

    def write_submission(
        self,
        folder: Path,
        split: str,
        answers: Sequence[tuple[Sentence, np.ndarray]],
        vocabulary: Vocabulary,
    ) -> Path | None:
        """Its ids are strings, as in the test file."""
        if split != "test":
            return None
        counts = count_described_distractors([sentence for sentence, _ in answers], vocabulary)
        records = [
            {
                "scene_id": sentence.scene_id,
                "object_id": str(sentence.object_id),
                "ann_id": sentence.ann_id,
                "bbox": box_corners(box).tolist(),
                "unique_multiple": int(count > 0),
                "others": int(benchmark_class(sentence.object_name, vocabulary) is None),
            }
            for (sentence, box), count in zip(answers, counts, strict=True)
        ]
        path = folder / "submission.zip"
        with replacing(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("pred.json", json.dumps(records))
        return path


@dataclass(frozen=True, kw_only=True)
class ScanReferWithoutNames(ScanRefer):
    """EDA's copy of the validation sentences."""

    name: str = "scanrefer_wo_name"

    def owns_file(self, name: str) -> bool:
        return Path(name).match(f"{_PREFIX}*{_WITHOUT_NAMES}*.json")


def benchmark_class(label: str, vocabulary: Vocabulary) -> str | None:
    """ScanRefer's class for a raw category, whichever copy of the label table was used. None is "others"."""
    name = vocabulary.nyu40_of.get(label, "")
    name = _RESPELT.get(name, name)
    return name if name in SCANREFER_CLASSES else None


def count_described_distractors(sentences: Sequence[Sentence], vocabulary: Vocabulary) -> list[int]:
    """For each sentence, how many other *described* objects of its scene have its target's class."""
    class_of = {(s.scene_id, s.object_id): benchmark_class(s.object_name, vocabulary) for s in sentences}
    described = Counter((scene_id, name) for (scene_id, _), name in class_of.items())
    return [described[s.scene_id, class_of[s.scene_id, s.object_id]] - 1 for s in sentences]


def _paper_subsets(
    sentences: Sequence[Sentence], labels: Sequence[str], vocabulary: Vocabulary
) -> list[tuple[str, ...]]:
    """In the MCLN release all of a scene's objects count, under its own class names and "other"."""
    names = (benchmark_class(label, vocabulary) for label in labels)
    classes = [name if name in PAPER_CLASSES else None for name in names]
    # An id without a label, such as a dropped repeat's, is no object.
    counts = Counter(name for name, label in zip(classes, labels, strict=True) if label)
    return [
        standard_subsets(row, labels, counts[classes[row.object_id]] - 1, normalise(row.text).words)
        for row in sentences
    ]


def read_scanrefer(path: Path) -> list[Sentence]:
    """Read a ScanRefer split, or an edited copy such as the one without object names."""
    names_hidden = _WITHOUT_NAMES in Path(path).stem
    # The server needs an answer to every row of the test set.
    salvage = _by_description if Path(path).stem.lower().startswith(f"{_PREFIX}test") else None
    return convert_rows(
        path, json_rows(path), partial(_scanrefer_sentence, names_hidden=names_hidden), salvage
    )


def _by_description(row: object) -> Sentence:
    """Without its token list. The text is empty if it has no description."""
    if isinstance(row, dict):
        text = row.get("description")
        row = row | {"description": text if isinstance(text, str) else "", "token": None}
    return _scanrefer_sentence(row, names_hidden=False)


def _scanrefer_sentence(row: object, names_hidden: bool) -> Sentence:
    if not isinstance(row, dict):
        raise ValueError("it is not a JSON object")
    text, tokens = row.get("description"), row.get("token") or []
    if not (isinstance(tokens, list) and all(isinstance(token, str) for token in tokens)):
        raise ValueError("token is not a list of words")
    if tokens:
        joined = " ".join(tokens)
        text = _agreed_text(text, joined, names_hidden) if isinstance(text, str) else joined
    if not isinstance(text, str):
        raise ValueError("it has neither a description nor a token list")
    return Sentence(
        scene_id=cell(row, "scene_id"),
        object_ids=(integer(cell(row, "object_id"), "object_id"),),
        ann_id=cell(row, "ann_id"),
        text=text,
        object_name=class_name(row.get("object_name") or ""),
        tokens=tuple(tokens),
    )


def _agreed_text(description: str, joined: str, names_hidden: bool) -> str:
    """The description, or the `token` list, which published models read, where that is split otherwise."""
    typed, listed = normalise(description).words, normalise(joined).words
    if typed == listed:
        return description
    if letters(description) == letters(joined):
        return joined
    if names_hidden:  # such a copy may have been edited in either field alone
        return description if typed.count("object") > listed.count("object") else joined
    first = next(index for index, (a, b) in enumerate(zip_longest(typed, listed)) if a != b)
    one, other = (" ".join(words[max(first - 2, 0) : first + 4]) for words in (typed, listed))
    raise ValueError(
        f"its description has {one!r} where its token list has {other!r}; edit both, or remove token"
    )
