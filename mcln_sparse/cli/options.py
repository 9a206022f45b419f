"""Options that several commands share."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from mcln_sparse import defaults

if TYPE_CHECKING:
    from mcln_sparse.training.config import Config


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, metavar="STORE", help=f"default: {defaults.STORE}")
    parser.add_argument(
        "--demo", action="store_true", help="train at laptop size: on --data, or else on the built-in rooms"
    )


def chosen_store(args: argparse.Namespace) -> Path | None:
    """None for the built-in rooms."""
    return args.data or (None if args.demo else defaults.STORE)


def at_chosen_size(config: "Config", args: argparse.Namespace) -> "Config":
    """At laptop size with --demo."""
    if not args.demo:
        return config
    small = config.for_laptop() if args.data else config.for_demo()
    full_weights, small_weights = (getattr(each.model, "backbone_weights", None) for each in (config, small))
    if full_weights and not small_weights:
        logging.getLogger(__name__).warning(
            "--demo shrinks the backbone, so it does not load backbone_weights (%s). If they fit the small "
            "backbone, pass them with --model.backbone-weights.",
            full_weights,
        )
    return small


def add_text_encoder_option(parser: argparse.ArgumentParser) -> None:
    """For commands without a config. It is spelt as `train` spells the config's field."""
    parser.add_argument(
        "--model.text.name",
        dest="text_encoder",
        default=defaults.TEXT_ENCODER,
        metavar="DIR",
        help="the text encoder: a Hugging Face name, or a folder that holds it (default: %(default)s)",
    )


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    parser.add_argument(
        "--precision", choices=("fp32", "bf16"), help="default: bf16 where the hardware has it"
    )
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="let a run import the code that it holds or names, such as your own backbone",
    )
