"""Add MinkowskiEngine, torch-scatter, spaCy's English model and Triton to the active environment.

The first two are compiled, for the GPUs in sight unless told otherwise. Their wheels are kept in
~/.cache/mcln-sparse, and a build that was interrupted continues where it stopped.
"""

import argparse
import os

from mcln_sparse.cli.options import positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="en_core_web_sm, triton, MinkowskiEngine or torch-scatter (default: all four)",
    )
    device = parser.add_mutually_exclusive_group()
    device.add_argument(
        "--arch",
        nargs="+",
        default=[],
        metavar="X.Y",
        help="compute capabilities to build for, such as 8.0 9.0 (default: TORCH_CUDA_ARCH_LIST, "
        "else the GPUs in sight)",
    )
    device.add_argument("--cpu", action="store_true", help="build without CUDA")
    parser.add_argument(
        "--jobs",
        type=positive_int,
        default=os.environ.get("MAX_JOBS"),
        help="compilers to run at once (default: MAX_JOBS, else up to 4, as cores and memory allow)",
    )


def run(args: argparse.Namespace) -> None:
    from mcln_sparse.install.extras import NAMES, add_extras
    from mcln_sparse.install.wheels import affordable_jobs

    for line in add_extras(args.names or NAMES, args.arch, args.cpu, args.jobs or affordable_jobs()):
        print(line, flush=True)
