"""Readers for the sentences of ScanRefer, Nr3D and Sr3D. Each returns the sound rows, in their order."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from mcln_sparse.datasets import row_faults
from mcln_sparse.errors import UserError
from mcln_sparse.structures import Sentence
from mcln_sparse.text.normalise import normalise

_Row = dict[str, Any]

_COLUMNS = ("scan_id", "target_id", "instance_type", "utterance")
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
WITHOUT_NAMES = "_wo_obj_name"
"""Marks the name of a ScanRefer file in which the word "object" stands for each target's name."""


class NotASplitError(UserError):
    """A JSON file that holds something other than a list of descriptions."""


class _ShortRowError(ValueError):
    """A row with fewer cells than its header."""


def read_scanrefer(path: Path) -> list[Sentence]:
    """Read a ScanRefer split, or an edited copy such as the one without object names."""
    try:
        rows = json.loads(_read(path))
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{path} is not valid JSON ({error}). Download it again, or save it as UTF-8."
        ) from None
    if not isinstance(rows, list):
        raise NotASplitError(
            f"{path} must hold a JSON list with one object for each description, as ScanRefer's do."
        )
    names_hidden = WITHOUT_NAMES in Path(path).stem
    return _convert(path, enumerate(rows, 1), partial(_scanrefer_sentence, names_hidden=names_hidden))


def read_nr3d(path: Path) -> list[Sentence]:
    """Read Nr3D's table. `ann_id` counts its sentences from 0."""
    return _read_table(path, _COLUMNS)


def read_sr3d(path: Path) -> list[Sentence]:
    """Read Sr3D's or Sr3D+'s table. `ann_id` counts its sentences from 0."""
    return _read_table(path, (*_COLUMNS, "anchor_ids"))


def _read(path: Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _convert(
    path: Path, rows: Iterable[tuple[int, Any]], convert: Callable[[Any], Sentence]
) -> list[Sentence]:
    sentences, faults, ends_badly = [], [], False
    for number, row in rows:
        try:
            sentences.append(convert(row))
            ends_badly = False
        except ValueError as fault:
            faults.append(f"row {number}: {fault}")
            ends_badly = isinstance(fault, _ShortRowError)
    # A table that ends within a row was cut short, and may have lost any number of others.
    if faults and (ends_badly or not row_faults.are_few(len(faults), len(faults) + len(sentences))):
        raise row_faults.refusal(path, faults)
    row_faults.report(path, faults, "left out")
    return sentences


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
        scene_id=_cell(row, "scene_id"),
        object_ids=(_integer(_cell(row, "object_id"), "object_id"),),
        ann_id=_cell(row, "ann_id"),
        text=text,
        object_name=_class_name(row.get("object_name") or ""),
        tokens=tuple(tokens),
    )


def _agreed_text(description: str, joined: str, names_hidden: bool) -> str:
    """The description, or the `token` list, which published models read, where that is split otherwise."""
    typed, listed = normalise(description).words, normalise(joined).words
    if typed == listed:
        return description
    if _letters(description) == _letters(joined):
        return joined
    if names_hidden:  # such a copy may have been edited in either field alone
        return description if typed.count("object") > listed.count("object") else joined
    first = next(index for index, (a, b) in enumerate(zip_longest(typed, listed)) if a != b)
    one, other = (" ".join(words[max(first - 2, 0) : first + 4]) for words in (typed, listed))
    raise ValueError(
        f"its description has {one!r} where its token list has {other!r}; edit both, or remove token"
    )


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def _read_table(path: Path, required: tuple[str, ...]) -> list[Sentence]:
    sentences = _convert(path, _table_rows(path, required), _referit_sentence)
    # Nr3D's word lists correct the spelling, so only a majority of differences shows an edit.
    edited = sum(_letters(s.text) != _letters("".join(s.tokens)) for s in sentences if s.tokens)
    if edited > max(row_faults.ALWAYS_FEW, len(sentences) / 2):
        raise UserError(
            f"In {edited:,} of the {len(sentences):,} rows of {path}, utterance and tokens are different "
            "texts. Models read either, so edit both, or remove the tokens column."
        )
    return sentences


def _table_rows(
    path: Path, required: tuple[str, ...]
) -> Iterator[tuple[int, tuple[int, list[str], list[str]]]]:
    """For each row that is not blank: its number in a spreadsheet, and (index, header, cells)."""
    try:
        text = _read(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text ({error}). Save it again as 'CSV UTF-8'.") from None
    # Spreadsheets choose the separator by locale; the header shows which.
    separator = re.search(r"([,;\t])[ \"]*scan_id|scan_id[ \"]*([,;\t])", text, re.IGNORECASE)
    if separator is None:
        raise UserError(f"{path} has no header with a scan_id column. It needs: {', '.join(required)}.")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator[1] or separator[2], strict=True)
    header: list[str] = []
    index = number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if header and any(cell.strip() for cell in cells):
                yield number, (index, header, cells)
                index += 1
            elif "scan_id" in (names := [cell.strip().lower() for cell in cells]):
                header = names
                if faulty := [name for name in required if header.count(name) != 1]:
                    raise UserError(f"{path} needs exactly one column named each of: {', '.join(faulty)}.")
    except csv.Error as error:
        raise UserError(
            f"{path}, row {number + 1}: {error}. The file is cut short or has a stray quote. Restore it."
        ) from None


def _referit_sentence(entry: tuple[int, list[str], list[str]]) -> Sentence:
    index, header, cells = entry
    if len(cells) < len(header) or any(cells[len(header) :]):
        kind = _ShortRowError if len(cells) < len(header) else ValueError
        raise kind(f"it has {len(cells)} cells and the header has {len(header)}")
    row = dict(zip(header, cells, strict=False))
    return Sentence(
        scene_id=_cell(row, "scan_id"),
        object_ids=(_integer(_cell(row, "target_id"), "target_id"),),
        ann_id=str(index),
        text=row["utterance"].strip(),
        object_name=_class_name(_cell(row, "instance_type")),
        tokens=_words(row["tokens"]) if "tokens" in row else (),
        distractor_ids=_distractors(row),
        anchor_ids=_integers(row, "anchor_ids") if "anchor_ids" in row else (),
        correct_guess=_truth(row, "correct_guess"),
        mentions_target_class=_truth(row, "mentions_target_class"),
    )


def _distractors(row: _Row) -> tuple[int, ...] | None:
    if "distractor_ids" in row:
        return _integers(row, "distractor_ids")
    if "stimulus_id" not in row:
        return None
    stimulus = _cell(row, "stimulus_id")
    match = re.fullmatch(r"-.+?-(\d+)-\d+((?:-\d+)*)", stimulus.removeprefix(_cell(row, "scan_id")))
    if match is None:
        raise ValueError(f"stimulus_id is {stimulus!r}, not <scan_id>-<class>-<count>-<target>-<distractors>")
    listed = tuple(map(int, match[2].split("-")[1:]))
    return listed if listed or int(match[1]) == 1 else None


def _cell(row: _Row, name: str) -> str:
    value = "" if row.get(name) is None else str(row[name]).strip()
    if not value:
        raise ValueError(f"{name} is missing")
    return value


def _class_name(value: object) -> str:
    return " ".join(str(value).replace("_", " ").split())


def _integer(value: str, name: str) -> int:
    match = re.fullmatch(r"(\d+)(?:[.,]0{1,2})?", value.strip())
    if match is None:
        raise ValueError(f"{name} holds {value!r}, which is not an object's number")
    return int(match[1])


def _integers(row: _Row, name: str) -> tuple[int, ...]:
    value = _cell(row, name)
    if value[0] + value[-1] != "[]":
        raise ValueError(f"{name} is {value!r}, not a list such as [3, 14]")
    return tuple(_integer(item, name) for item in value[1:-1].split(",") if item.strip())


def _words(value: str) -> tuple[str, ...]:
    if not re.fullmatch(rf"\[\s*(?:(?:{_QUOTED})\s*(?:,\s*|(?=\])))*\]", value.strip()):
        raise ValueError(f"tokens is {value[:60]!r}, not a list such as ['the', 'chair']")
    words = (quoted[1:-1] for quoted in re.findall(_QUOTED, value))
    return tuple(re.sub(r"\\(.)", r"\1", word) if "\\" in word else word for word in words)


def _truth(row: _Row, name: str) -> bool:
    value = row.get(name, "true").strip()
    if value.lower() not in _TRUTH:
        raise ValueError(f"{name} is {value!r}, not True or False")
    return _TRUTH[value.lower()]
