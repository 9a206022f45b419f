"""Runs the checks of an installation, so that a crash in one does not stop the others."""

import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from typing import Literal

from mcln_sparse.errors import UserError


class MissingError(UserError):
    """Something that only some uses need is not there."""


@dataclass(frozen=True)
class Check:
    subject: str
    probe: Callable[[], str]
    """Tries the subject and describes it, or raises. A `UserError` carries its own remedy."""
    remedy: str
    """For any other failure."""


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "missing", "BROKEN"]
    detail: str

    def __str__(self) -> str:
        return f"{self.status:8}{self.subject:29}" + self.detail.replace("\n", "\n" + " " * 37)


def examine(checks: Iterable[Check]) -> Iterator[Finding]:
    """Run `checks` in a second process. A failure gets the next check a new one: CUDA's errors stick."""
    waiting = list(checks)
    context = multiprocessing.get_context("spawn")
    while waiting:
        with ProcessPoolExecutor(1, context, initializer=_go_offline) as worker:
            while waiting:
                check = waiting.pop(0)
                try:
                    finding = worker.submit(_try, check).result()
                except BrokenExecutor:
                    finding = Finding(check.subject, "BROKEN", f"It crashed Python.\n{check.remedy}")
                yield finding
                if finding.status == "BROKEN":
                    break


def _go_offline() -> None:
    """The checks see what a compute node would."""
    os.environ["HF_HUB_OFFLINE"] = "1"


def _try(check: Check) -> Finding:
    try:
        return Finding(check.subject, "ok", check.probe())
    except MissingError as error:
        return Finding(check.subject, "missing", str(error))
    except UserError as error:
        return Finding(check.subject, "BROKEN", str(error))
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        return Finding(check.subject, "BROKEN", f"{type(error).__name__}: {cause}\n{check.remedy}")
