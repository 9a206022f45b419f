"""What the readers of annotation files share: JSON lists, CSV tables, cells, and faulty rows."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from mcln_sparse.datasets import row_faults
from mcln_sparse.errors import UserError
from mcln_sparse.structures import Sentence

Row = dict[str, Any]


class NotASplitError(UserError):
    """A JSON file that holds something other than a list of descriptions."""


class _ShortRowError(ValueError):
    """A row with fewer cells than its header."""


def json_rows(path: Path) -> Iterator[tuple[int, Any]]:
    """Each item of a JSON list, with its number from 1."""
    try:
        rows = json.loads(_read(path))
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{path} is not valid JSON ({error}). Download it again, or save it as UTF-8."
        ) from None
    if not isinstance(rows, list):
        raise NotASplitError(
            f"{path} must hold a JSON list with one object for each description, as the published files do."
        )
    return enumerate(rows, 1)


def _read(path: Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def convert_rows(
    path: Path,
    rows: Iterable[tuple[int, Any]],
    convert: Callable[[Any], Sentence],
    salvage: Callable[[Any], Sentence] | None = None,
) -> list[Sentence]:
    """The sentences of the sound rows, in their order. `convert` raises `ValueError` for a faulty row.

    With `salvage` no row is left out: it reads the faulty ones, and if it fails too the file is refused.
    """
    sentences, faults, count, is_broken, ends_badly = [], [], 0, False, False
    for number, row in rows:
        count += 1
        try:
            sentences.append(convert(row))
            ends_badly = False
        except ValueError as fault:
            faults.append(f"row {number}: {fault}")
            ends_badly = isinstance(fault, _ShortRowError)
            try:
                sentences += [salvage(row)] if salvage else []
            except ValueError:
                is_broken = True
    # A table that ends within a row was cut short, and may have lost any number of others.
    if faults and (is_broken or ends_badly or not row_faults.are_few(len(faults), count)):
        raise row_faults.refusal(path, faults)
    row_faults.report(path, faults, "kept, though faulty" if salvage else "left out")
    return sentences


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def table_rows(
    path: Path, required: tuple[str, ...]
) -> Iterator[tuple[int, tuple[int, list[str], list[str]]]]:
    """For each row that is not blank: its number in a spreadsheet, and (index, header, cells).

    `required[0]` is the column by which the header is recognised.
    """
    key = required[0]
    try:
        text = _read(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text ({error}). Save it again as 'CSV UTF-8'.") from None
    # Spreadsheets choose the separator by locale; the header shows which.
    separator = re.search(rf"([,;\t])[ \"]*{key}|{key}[ \"]*([,;\t])", text, re.IGNORECASE)
    if separator is None:
        raise UserError(f"{path} has no header with a {key} column. It needs: {', '.join(required)}.")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator[1] or separator[2], strict=True)
    header: list[str] = []
    index = number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if header and any(cell.strip() for cell in cells):
                yield number, (index, header, cells)
                index += 1
            elif key in (names := [cell.strip().lower() for cell in cells]):
                header = names
                if faulty := [name for name in required if header.count(name) != 1]:
                    raise UserError(f"{path} needs exactly one column named each of: {', '.join(faulty)}.")
    except csv.Error as error:
        raise UserError(
            f"{path}, row {number + 1}: {error}. The file is cut short or has a stray quote. Restore it."
        ) from None


def named_cells(header: list[str], cells: list[str]) -> Row:
    if len(cells) < len(header) or any(cells[len(header) :]):
        kind = _ShortRowError if len(cells) < len(header) else ValueError
        raise kind(f"it has {len(cells)} cells and the header has {len(header)}")
    return dict(zip(header, cells, strict=False))


def cell(row: Row, name: str) -> str:
    value = "" if row.get(name) is None else str(row[name]).strip()
    if not value:
        raise ValueError(f"{name} is missing")
    return value


def class_name(value: object) -> str:
    return " ".join(str(value).replace("_", " ").split())


def integer(value: str, name: str) -> int:
    match = re.fullmatch(r"(\d+)(?:[.,]0{1,2})?", value.strip())
    if match is None:
        raise ValueError(f"{name} holds {value!r}, which is not an object's number")
    return int(match[1])
