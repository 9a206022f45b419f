"""What a compiled package is built for: this Python, this torch, and the CPU or some GPU architectures."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from mcln_sparse.errors import UserError

_CUDA_MAJOR = "12"
"""The CUDA release that MinkowskiEngine's edits are written for."""


@dataclass(frozen=True)
class Target:
    """Everything outside its source that a wheel depends on."""

    architectures: tuple[str, ...]
    """Compute capabilities such as "8.0". Empty for the CPU alone."""
    torch_build: str
    python_build: str
    system: str

    def __str__(self) -> str:
        return (
            f"the CPU and CUDA architectures {', '.join(self.architectures)}"
            if self.architectures
            else "the CPU"
        )


def choose_target(architectures: Sequence[str] = (), cpu: bool = False) -> Target:
    """For the architectures given, else those of TORCH_CUDA_ARCH_LIST, else the GPUs in sight."""
    chosen: list[str] = []
    if not cpu:
        chosen = _parse_architectures(" ".join(architectures)) or _default_architectures()
        if not chosen and cuda_obstacle() is None:
            raise UserError(
                "This environment can build for CUDA, but no GPU is in sight. Name the compute nodes' GPUs, "
                "as in --arch 8.0 9.0 (V100 7.0, A100 8.0, A40 8.6, L40 8.9, H100 9.0), or pass --cpu."
            )
    return Target(
        architectures=tuple(sorted(set(chosen))),
        torch_build=f"{torch.__version__} {torch.version.git_version} {torch.version.cuda}",
        # conda's compilers write the environment's folder into each library.
        python_build=f"{sysconfig.get_config_var('SOABI')} {sys.base_prefix}",
        system=" ".join(platform.libc_ver()),
    )


def require_toolchain(target: Target, openblas: bool) -> None:
    """Refuse at once a build that would fail minutes in."""
    remedy = "Activate the conda environment of environment.yml, or"
    if target.architectures and (obstacle := cuda_obstacle()):
        raise UserError(
            f"Cannot build for CUDA: {obstacle}. {remedy} pass --cpu. "
            "The built-in engine (configs/mcln_sparse.py) runs on a GPU with no build."
        )
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(compiler[0]) is None:
        raise UserError(
            f"The C++ compiler {compiler[0]} was not found. {remedy} install it (apt install g++)."
        )
    if openblas and not _links_openblas(compiler):
        raise UserError(
            f"{compiler[0]} cannot build against OpenBLAS (cblas.h, -lopenblas). "
            f"{remedy} install it (apt install libopenblas-openmp-dev)."
        )


def _links_openblas(compiler: list[str]) -> bool:
    flags = shlex.split(" ".join(os.environ.get(name, "") for name in ("CPPFLAGS", "CXXFLAGS", "LDFLAGS")))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "probe.cpp").write_text("#include <cblas.h>\nint main() {}\n")
        probe = subprocess.run(
            [*compiler, *flags, "probe.cpp", "-lopenblas"], cwd=scratch, capture_output=True
        )
    return probe.returncode == 0


def cuda_obstacle() -> str | None:
    """Why this environment cannot build for CUDA, or None if it can."""
    if torch.version.cuda is None:
        return f"torch {torch.__version__} has no CUDA support"
    if torch.version.cuda.split(".")[0] != _CUDA_MAJOR:
        return f"torch is built for CUDA {torch.version.cuda}, and MinkowskiEngine needs CUDA {_CUDA_MAJOR}"
    from torch.utils.cpp_extension import CUDA_HOME

    nvcc = CUDA_HOME and shutil.which(f"{CUDA_HOME}/bin/nvcc")
    if not nvcc:
        return "nvcc was not found under CUDA_HOME or on PATH"
    if (
        f"release {_CUDA_MAJOR}."
        not in subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    ):
        return f"{nvcc} is not of CUDA {_CUDA_MAJOR}, which torch is built for"
    return None


def _parse_architectures(text: str) -> list[str]:
    names = re.findall(r"[^\s;,]+", text)
    for name in names:
        if not re.fullmatch(r"\d+\.\d[af]?(\+PTX)?", name):
            raise UserError(f"{name!r} is not a compute capability. Write it as in --arch 8.0 9.0+PTX.")
    return names


def _default_architectures() -> list[str]:
    if torch.version.cuda is None:
        return []
    if named := os.environ.get("TORCH_CUDA_ARCH_LIST"):
        return _parse_architectures(named)
    return ["{}.{}".format(*torch.cuda.get_device_capability(i)) for i in range(torch.cuda.device_count())]
