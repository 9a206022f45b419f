"""Turn raw scans and their sentences into a store that training and evaluation read.

The source holds ScanNet with any of ScanRefer, Nr3D, Sr3D, Multi3DRefer and ViGiL3D, or labelled
scans of your own; docs/scannet.md and docs/data.md show the layouts. Run the same command again to
continue after an interruption, or after files were added or changed.
"""

import argparse
from pathlib import Path

from mcln_sparse import defaults
from mcln_sparse.cli.options import add_text_encoder_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", type=Path, required=True, metavar="DIR", help="the raw files; only read")
    parser.add_argument(
        "--out",
        type=Path,
        default=defaults.STORE,
        metavar="STORE",
        help="the store (default: %(default)s)",
    )
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="scans prepared at once (default: one a core, at most 8; 1 for your own)",
    )
    add_text_encoder_option(parser)


def run(args: argparse.Namespace) -> None:
    from mcln_sparse.datasets.prepare import prepare

    print(prepare(args.source, args.out, args.workers, args.text_encoder).summary())
