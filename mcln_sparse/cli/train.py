"""Train a model, or resume its run.

Any config field can be overridden, as in --optimisation.learning-rate 1e-4; --fields lists them.
"""

import argparse
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mcln_sparse import defaults
from mcln_sparse.cli.options import (
    add_data_options,
    add_device_options,
    at_chosen_size,
    chosen_store,
    positive_int,
)
from mcln_sparse.errors import UserError

if TYPE_CHECKING:
    from mcln_sparse.training.config import Config
    from mcln_sparse.training.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", metavar="CONFIG", help="a Python file, the name of a shipped config, or a run to resume"
    )
    add_data_options(parser)
    parser.add_argument("--out", type=Path, metavar="RUN", help="default: runs/ and the config's name")
    parser.add_argument("--steps", type=positive_int, metavar="N", help="save and end after optimiser step N")
    parser.add_argument("--batch-size", type=positive_int, metavar="N", help="sentences per process and step")
    parser.add_argument("--seed", type=int, metavar="N")
    parser.add_argument(
        "--init", type=Path, metavar="RUN", help="fine-tune: start from the weights of this run that fit"
    )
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
    from mcln_sparse.training.config import override, shipped_configs
    from mcln_sparse.training.loop import JobOptions
    from mcln_sparse.training.run import Run, is_run
    from mcln_sparse.training.train import train

    start_from = Run(args.init, args.trust_code) if args.init else None
    if is_run(Path(args.config)) and args.config not in shipped_configs():
        if args.demo:
            raise UserError(f"{args.config} is a run, which keeps its size and its store. Leave out --demo.")
        stored = Run(args.config, args.trust_code)
        config, out = stored.config, stored.path
        store = args.data or stored_store(stored)
    else:
        out = args.out or Path("runs") / (Path(args.config).stem + "_demo" * args.demo)
        config, store = as_begun(named_config(args, start_from), args.config, out), chosen_store(args)
    config = override(apply_shortcuts(config, args), ["--help"] if args.fields else args.overrides)
    out = args.out or out
    options = JobOptions(
        steps=args.steps,
        save_every_steps=args.save_every_steps,
        save_every_minutes=args.save_every_minutes,
        workers=args.workers,
    )
    train(
        config,
        out,
        store,
        options=options,
        device=args.device,
        precision=args.precision,
        start_from=start_from,
    )
    if os.environ.get("RANK", "0") == "0":
        print(out)


def named_config(args: argparse.Namespace, start_from: "Run | None") -> "Config":
    """The user's own file is used as written. With --init, a shipped config adapts to that run's model."""
    from mcln_sparse.training.config import is_shipped, load_config
    from mcln_sparse.training.warm_start import adapt_shipped_model

    written = load_config(args.config)
    config = at_chosen_size(written, args)
    if start_from is None or not is_shipped(args.config):
        return config
    return replace(config, model=adapt_shipped_model(written.model, start_from.config.model, config.model))


def as_begun(config: "Config", name: str, out: Path) -> "Config":
    """The command that began a run resumes it, even if its shipped config has changed since."""
    from mcln_sparse.models.mcln.model import MclnConfig
    from mcln_sparse.training.config import is_shipped
    from mcln_sparse.training.run import Run, is_run
    from mcln_sparse.training.run_format import EARLIER_ADDITIONS

    earlier = EARLIER_ADDITIONS.get(Path(name).stem)
    if earlier and is_shipped(name) and is_run(out) and isinstance(config.model, MclnConfig):
        stored = Run(out).read_settings()["model"].get("additions", {})
        if stored and asdict(earlier) | stored == asdict(earlier):
            return replace(config, model=replace(config.model, additions=earlier))
    return config


def stored_store(stored: "Run") -> Path | None:
    """None if the run's built-in rooms were left out of a copy. They are then generated again."""
    from mcln_sparse.training.run import DEMO_STORE

    path = stored.store_path or defaults.STORE
    return None if stored.record.store == DEMO_STORE and not path.exists() else path


def apply_shortcuts(config: "Config", args: argparse.Namespace) -> "Config":
    from mcln_sparse.processes import launched

    if args.seed is not None:
        config = replace(config, seed=args.seed)
    if args.batch_size:
        everywhere = args.batch_size * launched()
        optimisation = replace(config.optimisation, global_batch=everywhere, micro_batch=args.batch_size)
        config = replace(config, optimisation=optimisation)
    return config
