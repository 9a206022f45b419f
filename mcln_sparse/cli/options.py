"""Options that several commands share."""

import argparse
from pathlib import Path

from mcln_sparse import defaults


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_data_options(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--data", type=Path, default=defaults.STORE, metavar="STORE", help="default: %(default)s"
    )
    source.add_argument("--demo", action="store_true", help="train at laptop size on the built-in rooms")


def add_text_encoder_option(parser: argparse.ArgumentParser) -> None:
    """For commands without a config. It is spelt as `train` spells the config's field."""
    parser.add_argument(
        "--model.text.name",
        dest="text_encoder",
        default=defaults.TEXT_ENCODER,
        metavar="DIR",
        help="a folder that holds RoBERTa, for a machine without the network (default: %(default)s)",
    )


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    parser.add_argument(
        "--precision", choices=("fp32", "bf16"), help="default: bf16 where the hardware has it"
    )
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="let a run import code that it names, such as your own backbone",
    )
