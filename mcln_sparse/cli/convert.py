"""Turn the MCLN authors' checkpoint into a run."""

import argparse
import logging
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, metavar="RELEASE.pth")
    parser.add_argument("--out", type=Path, required=True, metavar="RUN")
    parser.add_argument(
        "--data",
        type=Path,
        metavar="STORE",
        help="take class names from it, so that `ground --boxes` can use them",
    )


def run(args: argparse.Namespace) -> None:
    from mcln_sparse.data.store import Store
    from mcln_sparse.training.convert import convert

    dead = convert(args.checkpoint, args.out, Store(args.data) if args.data else None)
    logging.getLogger(__name__).info(
        "Every weight is used but these %d dead ones:\n  %s", len(dead), "\n  ".join(dead)
    )
    print(args.out)
