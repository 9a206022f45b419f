"""Turn the MCLN authors' checkpoint into a run."""

import argparse
import logging
from pathlib import Path

from mcln_sparse.cli.options import add_text_encoder_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, metavar="RELEASE.pth")
    parser.add_argument("--out", type=Path, required=True, metavar="RUN")
    parser.add_argument(
        "--data",
        type=Path,
        metavar="STORE",
        help="take class names from it, so that `ground --boxes` can use them",
    )
    add_text_encoder_option(parser)


def run(args: argparse.Namespace) -> None:
    from mcln_sparse.data.store import Store
    from mcln_sparse.training.convert import convert

    dead, history = convert(
        args.checkpoint, args.out, Store(args.data) if args.data else None, args.text_encoder
    )
    logging.getLogger(__name__).info(
        "Every weight is used but these %d dead ones:\n  %s", len(dead), "\n  ".join(dead)
    )
    for name, value in history.items():
        print(f"{name}: {value}")
    print(args.out)
