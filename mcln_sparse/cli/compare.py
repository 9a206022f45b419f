"""Train several configs over several seeds at an equal budget, and print a table of their scores.

A ROW is a config, or 'LABEL=CONFIG overrides' in quotes; @FILE reads a row from each line of a file. Other
overrides, such as --optimisation.epochs 2, apply to all rows. The same command continues after a stop.
"""

import argparse
import re
import shlex
from pathlib import Path

from mcln_sparse.cli.options import add_data_options, add_device_options, at_chosen_size, chosen_store
from mcln_sparse.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.fromfile_prefix_chars = "@"
    parser.add_argument("rows", nargs="+", metavar="ROW")
    add_data_options(parser)
    parser.add_argument(
        "--out", type=Path, default=Path("runs/compare"), metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1], metavar="N", help="default: 0 1")
    parser.add_argument("--split", default="val", help="the split to score (default: %(default)s)")
    parser.add_argument(
        "--minutes", type=float, metavar="M", help="equal training time instead of equal sentences"
    )
    add_device_options(parser)
    parser.set_defaults(overrides=[])


def run(args: argparse.Namespace) -> None:
    from mcln_sparse.evaluation.spread import plot_spread, spread_table
    from mcln_sparse.training.compare import Comparison
    from mcln_sparse.training.config import load_config, override

    configs = {}
    for row in filter(str.strip, args.rows):
        label, name, overrides = parse_row(row)
        if label in configs:
            raise UserError(f"Two rows are called {label!r}. Label them, as in 'wide={name} ...'.")
        config = at_chosen_size(load_config(name), args)
        configs[label] = override(override(config, args.overrides), overrides)
    comparison = Comparison(
        out=args.out,
        store_path=chosen_store(args),
        split=args.split,
        minutes=args.minutes,
        device=args.device,
        precision=args.precision,
    )
    seeds = list(dict.fromkeys(args.seeds))
    results = comparison.run(configs, seeds)
    plot_spread(args.out / "comparison.png", results)
    print(f"Mean ± standard deviation over {len(seeds)} seeds on the {args.split} split, in %\n")
    print(f"{spread_table(results)}\n\nPlot: {args.out / 'comparison.png'}")


def parse_row(row: str) -> tuple[str, str, list[str]]:
    """The label, which also names a folder; the config; and its overrides."""
    try:
        first, *overrides = [row] if Path(row).is_file() else shlex.split(row)
    except ValueError as error:
        raise UserError(f"Cannot read the row {row!r}: {error}.") from None
    label, _, name = first.rpartition("=")
    label = label or Path(name).stem
    if not re.fullmatch(r"[\w+][\w+.-]*", label) or label == "data":
        raise UserError(f"{label!r} cannot label a row. Use letters, digits and + . - _, and not 'data'.")
    return label, name, overrides
