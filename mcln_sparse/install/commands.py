"""Runs pip and other tools with their output in a log file, so that a failure is one short message."""

import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from mcln_sparse.errors import UserError

log = logging.getLogger(__name__)


def pip(*arguments: str | Path) -> list[str]:
    return [sys.executable, "-m", "pip", *map(str, arguments)]


def run_logged(command: list[str], task: str, variables: dict[str, str] | None = None) -> None:
    """Run `command` with `variables` added to the environment. Its log is kept only if it fails."""
    with tempfile.NamedTemporaryFile(prefix="mcln-", suffix=".log", delete=False) as output:
        log.info("%s. To watch: tail -f %s", task, output.name)
        done = subprocess.run(command, stdout=output, stderr=output, env={**os.environ, **(variables or {})})
    log_file = Path(output.name)
    if done.returncode:
        lines = log_file.read_text(errors="replace").splitlines()
        errors = [line for line in lines if "error:" in line.lower()][:4] or lines[-4:]
        quoted = "".join(f"  {line.strip()[:300]}\n" for line in errors)
        raise UserError(
            f"{task} failed:\n{quoted}The whole output is in {log_file}. "
            "Put that right and run the same command again: it continues where it stopped."
        )
    log_file.unlink()
