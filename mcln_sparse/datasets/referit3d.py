"""Nr3D and Sr3D (ReferIt3D, Achlioptas et al., 2020): their tables, filters and candidate objects."""

import re
import zlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcln_sparse.datasets import row_faults
from mcln_sparse.datasets.annotations import (
    Row,
    cell,
    class_name,
    convert_rows,
    integer,
    letters,
    named_cells,
    table_rows,
)
from mcln_sparse.datasets.base import Benchmark, Metric, ProtocolName
from mcln_sparse.datasets.subsets import count_same_label, standard_subsets, tokens_of
from mcln_sparse.errors import UserError
from mcln_sparse.structures import Sentence, Vocabulary
from mcln_sparse.text.normalise import normalise

MAX_WORDS = 24
TRAINING_CONTEXT = 52
TEST_CONTEXT = 88
"""A context is the objects that a sentence chooses among, the target included."""
SEEDS = (2020, 1, 10, 20, 100)

VIEW_RELATIONS = re.compile(
    r"\b(behind|in front of|on the back of|on the (left|right)( side)? of|to the (left|right) of)\b"
)
NEUTRAL_RELATIONS = re.compile(
    r"\b(above|below|beneath|beside|between|closer? to|far away from|far from|farthest from|in the center of"
    r"|in the middle of|lying on|near|next to|on top of|on top|on|over|supporting|underneath|under)\b"
)

_COLUMNS = ("scan_id", "target_id", "instance_type", "utterance")
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


@dataclass(frozen=True, kw_only=True)
class ReferIt3D(Benchmark):
    folders = ("referit3d", "refer_it_3d", ".")

    def owns_file(self, name: str) -> bool:
        return name == f"{self.name}.csv"

    def keeps(self, sentence: Sentence, protocol: ProtocolName, training: bool) -> bool:
        if protocol == "paper":
            return self.paper_keeps(sentence, training)
        return (
            sentence.mentions_target_class
            and len(tokens_of(sentence)) <= MAX_WORDS
            and (training or sentence.distractor_ids != ())
        )

    def subsets(
        self,
        sentences: Sequence[Sentence],
        labels: Sequence[str],
        vocabulary: Vocabulary,
        protocol: ProtocolName,
    ) -> list[tuple[str, ...]]:
        if protocol == "official":
            return super().subsets(sentences, labels, vocabulary, protocol)
        subsets = []
        for row in sentences:
            # The release splits off punctuation, but keeps the case.
            words = [row.text[start:end] for start, end in normalise(row.text).spans]
            subsets.append(standard_subsets(row, labels, self.paper_distractors(row, labels), words))
        return subsets

    def metric(self, sentences: Sequence[Sentence]) -> Metric:
        return "selection"

    @abstractmethod
    def paper_keeps(self, sentence: Sentence, training: bool) -> bool:
        """The MCLN release's filter."""

    @abstractmethod
    def paper_distractors(self, sentence: Sentence, labels: Sequence[str]) -> int:
        """How many distractors the MCLN release counts."""


@dataclass(frozen=True, kw_only=True)
class Nr3D(ReferIt3D):
    name: str = "nr3d"

    def read_file(self, path: Path) -> list[Sentence]:
        return read_nr3d(path)

    def paper_keeps(self, sentence: Sentence, training: bool) -> bool:
        return training or sentence.correct_guess

    def paper_distractors(self, sentence: Sentence, labels: Sequence[str]) -> int:
        return count_same_label(sentence, labels)


@dataclass(frozen=True, kw_only=True)
class Sr3D(ReferIt3D):
    """Sr3D+ has the same format and rules, under the name "sr3d+"."""

    name: str = "sr3d"

    def read_file(self, path: Path) -> list[Sentence]:
        return read_sr3d(path)

    def allows_free_rotation(self, sentence: Sentence) -> bool:
        """The relation decides. It is the longest known phrase: "on the left of" contains "on"."""
        text = normalise(sentence.text).text
        view, neutral = (
            max((len(found[0]) for found in phrases.finditer(text)), default=0)
            for phrases in (VIEW_RELATIONS, NEUTRAL_RELATIONS)
        )
        return view <= neutral

    def paper_keeps(self, sentence: Sentence, training: bool) -> bool:
        return sentence.mentions_target_class

    def paper_distractors(self, sentence: Sentence, labels: Sequence[str]) -> int:
        return len(sentence.distractor_ids or ())


def listed_text(sentence: Sentence) -> str:
    """What a model reads under this protocol."""
    return " ".join(sentence.tokens) or sentence.text


def present_objects(instances: np.ndarray) -> np.ndarray:
    """The ids, ascending, of the objects that have a vertex. instances: [V], -1 for no object."""
    return np.flatnonzero(np.bincount(instances + 1)[1:])


def choose_context(labels: np.ndarray, target: int, shuffled: np.ndarray, limit: int) -> np.ndarray:
    """Up to `limit` object ids, ascending: the target, the others with its label, then the rest.

    labels: [objects]. shuffled: the ids that may be chosen, in random order. The protocol also shuffles the
    result, which means nothing to a model that ignores the order of objects.
    """
    rank = (shuffled != target).astype(np.int8) + (labels[shuffled] != labels[target])
    return np.sort(shuffled[np.argsort(rank, kind="stable")[:limit]])


def draw_context(sentence: Sentence, labels: np.ndarray, present: np.ndarray, seed: int) -> np.ndarray:
    """A test context among the ids `present`. It depends only on the seed and the row."""
    if len(present) <= TEST_CONTEXT:
        return present
    row = zlib.crc32(f"{sentence.scene_id} {sentence.object_id} {sentence.ann_id}".encode())
    shuffled = np.random.default_rng([seed, row]).permutation(present)
    return choose_context(labels, sentence.object_id, shuffled, TEST_CONTEXT)


def read_nr3d(path: Path) -> list[Sentence]:
    """Read Nr3D's table. `ann_id` counts its sentences from 0."""
    return _read_table(path, _COLUMNS)


def read_sr3d(path: Path) -> list[Sentence]:
    """Read Sr3D's or Sr3D+'s table. `ann_id` counts its sentences from 0."""
    return _read_table(path, (*_COLUMNS, "anchor_ids"))


def _read_table(path: Path, required: tuple[str, ...]) -> list[Sentence]:
    sentences = convert_rows(path, table_rows(path, required), _referit_sentence)
    # Nr3D's word lists correct the spelling, so only a majority of differences shows an edit.
    edited = sum(letters(s.text) != letters("".join(s.tokens)) for s in sentences if s.tokens)
    if edited > max(row_faults.ALWAYS_FEW, len(sentences) / 2):
        raise UserError(
            f"In {edited:,} of the {len(sentences):,} rows of {path}, utterance and tokens are different "
            "texts. Models read either, so edit both, or remove the tokens column."
        )
    return sentences


def _referit_sentence(entry: tuple[int, list[str], list[str]]) -> Sentence:
    index, header, cells = entry
    row = named_cells(header, cells)
    return Sentence(
        scene_id=cell(row, "scan_id"),
        object_ids=(integer(cell(row, "target_id"), "target_id"),),
        ann_id=str(index),
        text=row["utterance"].strip(),
        object_name=class_name(cell(row, "instance_type")),
        tokens=_words(row["tokens"]) if "tokens" in row else (),
        distractor_ids=_distractors(row),
        anchor_ids=_integers(row, "anchor_ids") if "anchor_ids" in row else (),
        correct_guess=_truth(row, "correct_guess"),
        mentions_target_class=_truth(row, "mentions_target_class"),
    )


def _distractors(row: Row) -> tuple[int, ...] | None:
    if "distractor_ids" in row:
        return _integers(row, "distractor_ids")
    if "stimulus_id" not in row:
        return None
    stimulus = cell(row, "stimulus_id")
    match = re.fullmatch(r"-.+?-(\d+)-\d+((?:-\d+)*)", stimulus.removeprefix(cell(row, "scan_id")))
    if match is None:
        raise ValueError(f"stimulus_id is {stimulus!r}, not <scan_id>-<class>-<count>-<target>-<distractors>")
    listed = tuple(map(int, match[2].split("-")[1:]))
    return listed if listed or int(match[1]) == 1 else None


def _integers(row: Row, name: str) -> tuple[int, ...]:
    value = cell(row, name)
    if value[0] + value[-1] != "[]":
        raise ValueError(f"{name} is {value!r}, not a list such as [3, 14]")
    return tuple(integer(item, name) for item in value[1:-1].split(",") if item.strip())


def _words(value: str) -> tuple[str, ...]:
    if not re.fullmatch(rf"\[\s*(?:(?:{_QUOTED})\s*(?:,\s*|(?=\])))*\]", value.strip()):
        raise ValueError(f"tokens is {value[:60]!r}, not a list such as ['the', 'chair']")
    words = (quoted[1:-1] for quoted in re.findall(_QUOTED, value))
    return tuple(re.sub(r"\\(.)", r"\1", word) if "\\" in word else word for word in words)


def _truth(row: Row, name: str) -> bool:
    value = row.get(name, "true").strip()
    if value.lower() not in _TRUTH:
        raise ValueError(f"{name} is {value!r}, not True or False")
    return _TRUTH[value.lower()]
