"""Check the installation, and name the remedy for each problem.

Every kernel and engine is tried on a tiny input. The exit status is 1 if something is broken; a missing
part that only some uses need does not count.
"""

import argparse
from pathlib import Path

from mcln_sparse import defaults


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=Path, metavar="STORE", help=f"the store to check (default: {defaults.STORE})"
    )
    parser.add_argument(
        "--download",
        action="store_true",
        help="first fetch RoBERTa (500 MB), after which no command needs the network",
    )


def run(args: argparse.Namespace) -> int:
    from mcln_sparse.install.checks import download_roberta, list_checks
    from mcln_sparse.install.doctor import examine

    if args.download:
        download_roberta()
    broken = False
    for finding in examine(list_checks(args.data)):
        print(finding, flush=True)
        broken |= finding.status == "BROKEN"
    return int(broken)
