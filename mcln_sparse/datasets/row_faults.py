"""What happens to the faulty rows of an annotation file."""

import logging
from pathlib import Path

from mcln_sparse.errors import UserError

logger = logging.getLogger(__name__)

ALWAYS_FEW = 5
_FEW_SHARE = 0.01
_SHOWN = 50


def are_few(faulty: int, rows: int) -> bool:
    """Whether that many faulty rows are small mistakes, and no sign of a wrong or damaged file."""
    return faulty <= max(ALWAYS_FEW, _FEW_SHARE * rows) and 2 * faulty < rows


def refusal(path: Path | str, faults: list[str]) -> UserError:
    lines = [f"{path}, {fault}" for fault in faults]
    return UserError(_listed(f"Correct or remove {'these rows' if faults[1:] else 'this row'}:", lines))


def report(path: Path, faults: list[str], outcome: str) -> None:
    """Name and count faulty rows that do not stop the file from being used."""
    if faults:
        rows = "1 row is" if len(faults) == 1 else f"{len(faults):,} rows are"
        logger.warning("%s", _listed(f"{path}: {rows} {outcome}:", faults))


def _listed(heading: str, faults: list[str]) -> str:
    hidden = len(faults) - _SHOWN
    return "\n  ".join([heading, *faults[:_SHOWN], *[f"and {hidden:,} more"] * (hidden > 0)])
