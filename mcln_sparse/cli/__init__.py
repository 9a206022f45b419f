"""The `mcln` command. Each subcommand is a light module with `add_arguments` and `run`."""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from mcln_sparse.defaults import PLAIN_TORCH
from mcln_sparse.errors import Interrupted, UserError

COMMANDS = (
    "prepare",
    "import-nyu",
    "train",
    "evaluate",
    "ground",
    "convert",
    "compare",
    "benchmark",
    "doctor",
    "extras",
)
RESUME_LATER = 75
"""The exit status after a signal: sysexits' "temporary failure"."""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mcln", description="Find the object that a sentence describes in a 3D scan."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
        summary = (module.__doc__ or "").splitlines()[0]
        command = subparsers.add_parser(name, help=summary, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.add_argument(
            "--plain-torch",
            action="store_true",
            help="run the network's operators without custom kernels; the plain numba loops that prepare a "
            f"scan still run. The same as {PLAIN_TORCH}=1",
        )
        command.set_defaults(_run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = build_parser()
    args, unknown = parser.parse_known_args(arguments)
    if hasattr(args, "overrides"):
        args.overrides = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if args.plain_torch:
        os.environ[PLAIN_TORCH] = "1"
    if not sys.stderr.isatty():  # a job's log keeps every redraw of a progress bar
        os.environ.setdefault("TQDM_MININTERVAL", "10")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mcln_sparse").setLevel(
        logging.INFO if os.environ.get("RANK", "0") == "0" else logging.WARNING
    )
    try:
        return args._run(args) or 0
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except Interrupted as stop:
        logging.getLogger(__name__).info("%s", stop)
        return RESUME_LATER
    except KeyboardInterrupt:
        return 130
