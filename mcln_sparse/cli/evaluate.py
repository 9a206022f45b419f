"""Score a run on a split, and write its predictions and a page of examples."""

import argparse
from pathlib import Path

from mcln_sparse.cli.options import add_device_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument(
        "--data", type=Path, metavar="STORE", help="default: the store that RUN was trained on"
    )
    parser.add_argument(
        "--dataset",
        help="scanrefer, scanrefer_wo_name, nr3d, sr3d, multi3drefer, vigil3d, own, own_NAME, rooms, or one "
        "that RUN's config defines (default: the one that RUN was trained on)",
    )
    parser.add_argument("--split", default="val", help="default: %(default)s")
    parser.add_argument("--protocol", choices=("official", "paper"), default="official")
    parser.add_argument(
        "--weights", choices=("best", "last"), help="default: the best, if any were validated"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: RUN/results/DATASET-SPLIT-PROTOCOL")
    add_device_options(parser)


def run(args: argparse.Namespace) -> None:
    from mcln_sparse.inference.results import evaluate_run
    from mcln_sparse.training.run import Run

    report = evaluate_run(
        Run(args.run, args.trust_code),
        store_path=args.data,
        dataset=args.dataset,
        split=args.split,
        protocol=args.protocol,
        which=args.weights,
        out=args.out,
        device=args.device,
        precision=args.precision,
    )
    if report:
        print(report)
