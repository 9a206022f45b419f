"""Turn NYU Depth V2's labelled file into a source for `prepare`, with template sentences.

Both files come from the data set's authors; docs/captures.md says what is written.
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="nyu_depth_v2_labeled.mat")
    parser.add_argument("--splits", type=Path, required=True, metavar="FILE", help="splits.mat")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")


def run(args: argparse.Namespace) -> None:
    from mcln_sparse.datasets.nyu import import_nyu

    counts = import_nyu(args.file, args.splits, args.out)
    print(f"Source {args.out}: {counts['frames']:,} frames, {counts['sentences']:,} sentences")
    print(f"Next: mcln prepare --source {args.out} --out data/nyu")
