"""Train a model, or resume its run.

Any config field can be overridden, as in --optimisation.learning-rate 1e-4; --fields lists them.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mcln_sparse.cli.options import (
    add_data_options,
    add_device_options,
    chosen_store,
    positive_int,
    sized_config,
)

if TYPE_CHECKING:
    from mcln_sparse.training.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a Python file, or the name of a shipped config")
    add_data_options(parser)
    parser.add_argument("--out", type=Path, metavar="RUN", help="default: runs/ and the config's name")
    parser.add_argument("--steps", type=positive_int, metavar="N", help="save and end after optimiser step N")
    parser.add_argument("--batch-size", type=positive_int, metavar="N", help="sentences per process and step")
    parser.add_argument("--seed", type=int, metavar="N")
    parser.add_argument("--init", type=Path, metavar="RUN", help="fine-tune: start from this run's model")
    parser.add_argument("--save-every-steps", type=positive_int, metavar="N")
    parser.add_argument(
        "--save-every-minutes", type=float, default=15, metavar="M", help="default: %(default)s"
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="loader processes (default: 4 on a GPU, else 0)"
    )
    parser.add_argument("--fields", action="store_true", help="list the config's fields and exit")
    add_device_options(parser)
    parser.set_defaults(overrides=[])


def run(args: argparse.Namespace) -> None:
    from mcln_sparse.training.config import override
    from mcln_sparse.training.loop import JobOptions
    from mcln_sparse.training.run import Run
    from mcln_sparse.training.train import train

    config = sized_config(args.config, args)
    start_from = Run(args.init, args.trust_code) if args.init else None
    if start_from:
        config = replace(config, model=start_from.config.model)
    config = override(apply_shortcuts(config, args), ["--help"] if args.fields else args.overrides)
    out = args.out or Path("runs") / (Path(args.config).stem + "_demo" * args.demo)
    options = JobOptions(
        steps=args.steps,
        save_every_steps=args.save_every_steps,
        save_every_minutes=args.save_every_minutes,
        workers=args.workers,
    )
    train(
        config,
        out,
        chosen_store(args),
        options=options,
        device=args.device,
        precision=args.precision,
        start_from=start_from,
    )
    if os.environ.get("RANK", "0") == "0":
        print(out)


def apply_shortcuts(config: "Config", args: argparse.Namespace) -> "Config":
    from mcln_sparse.processes import launched

    if args.seed is not None:
        config = replace(config, seed=args.seed)
    if args.batch_size:
        everywhere = args.batch_size * launched()
        optimisation = replace(config.optimisation, global_batch=everywhere, micro_batch=args.batch_size)
        config = replace(config, optimisation=optimisation)
    return config
