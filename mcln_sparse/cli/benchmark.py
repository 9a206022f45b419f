"""Time the full-size model and the sparse engines. It needs no data set and no download."""

import argparse
from pathlib import Path

from mcln_sparse.cli.options import add_device_options

PARTS = ("scene", "cloud", "evaluation", "training", "memory", "engines")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument(
        "--configs",
        nargs="+",
        default=["mcln_pn2", "mcln_sparse"],
        metavar="CONFIG",
        help="default: %(default)s",
    )
    add_device_options(parser)


def run(args: argparse.Namespace) -> None:
    from mcln_sparse.benchmark.suite import describe, run_benchmark
    from mcln_sparse.files import write_json

    results = run_benchmark(args.only, args.configs, args.device, args.precision)
    print(describe(results))
    if args.json:
        write_json(args.json, results)
