"""Builds a recipe into a wheel in the user's cache, and installs it."""

import hashlib
import json
import os
import shutil
import sysconfig
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path, PurePosixPath

from filelock import FileLock

from mcln_sparse.install.commands import pip, run_logged
from mcln_sparse.install.recipes import Recipe
from mcln_sparse.install.target import Target, require_toolchain

_BYTES_PER_JOB = 5 * 2**30


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "mcln-sparse"


def install(recipe: Recipe, target: Target, jobs: int) -> None:
    """Make the wheel of `recipe` for `target` the installed copy, building it if the cache lacks it."""
    wheel = build(recipe, target, jobs)
    if _installed_from(recipe.name) != wheel.as_uri():
        run_logged(pip("install", "--no-deps", "--force-reinstall", wheel), f"Installing {recipe.name}")


def build(recipe: Recipe, target: Target, jobs: int) -> Path:
    # Edits are left out of the work folder's name, so that changing one recompiles only what it touches.
    work = cache_folder() / "work" / f"{recipe.name}-{_digest(recipe.sha256, target)}"
    wheels = cache_folder() / "wheels" / f"{recipe.name}-{_digest(recipe, target)}"
    work.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{work}.lock"):
        if not wheels.exists():
            _compile(recipe, target, jobs, work)
            wheels.parent.mkdir(exist_ok=True)
            (work / "wheel").rename(wheels)
            shutil.rmtree(work)
    return next(wheels.glob("*.whl"))


def unpack(archive: Path, recipe: Recipe, folder: Path) -> None:
    """Write the edited source into `folder`. Files that are right already keep their modification time."""
    with tarfile.open(archive) as package:
        files = {
            PurePosixPath(*PurePosixPath(member.name).parts[1:]).as_posix(): content.read()
            for member in package
            if (content := package.extractfile(member))
        }
    for edit in recipe.edits:
        if files[edit.path].count(edit.old.encode()) != 1:
            raise ValueError(f"{edit.old!r} does not occur exactly once in {edit.path}")
        files[edit.path] = files[edit.path].replace(edit.old.encode(), edit.new.encode())
    for name, data in files.items():
        path = folder / name
        if not path.exists() or path.read_bytes() != data:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


def _compile(recipe: Recipe, target: Target, jobs: int, work: Path) -> None:
    require_toolchain(target, openblas="--blas=openblas" in recipe.options)
    variables = {
        **recipe.variables,
        "MAX_JOBS": str(jobs),
        "TORCH_CUDA_ARCH_LIST": ";".join(target.architectures),
        # ninja lies beside Python, also in a virtual environment that was not activated.
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
    }
    tools = ["setuptools>=70.1"] + ([] if shutil.which("ninja", path=variables["PATH"]) else ["ninja"])
    run_logged(pip("install", *tools), "Looking for the build tools")
    settings = [f"--config-settings=--global-option={option}" for option in recipe.options]
    unpack(_download(recipe, settings, variables), recipe, work / "source")
    options = ("--verbose", "--no-deps", "--no-build-isolation", f"--wheel-dir={work / 'wheel'}", *settings)
    run_logged(pip("wheel", *options, work / "source"), f"Compiling {recipe.name} for {target}", variables)


def _download(recipe: Recipe, settings: list[str], variables: dict[str, str]) -> Path:
    """The source package, fetched by pip so that the user's mirror and proxy settings hold."""
    folder = cache_folder() / "sources" / recipe.sha256
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as name:
            scratch = Path(name)
            requirement = [f"{recipe.name}=={recipe.version}", f"--hash=sha256:{recipe.sha256}", *settings]
            (scratch / "requirements.txt").write_text(" ".join(requirement))
            # pip runs the unedited setup.py for its metadata, and MinkowskiEngine's calls `pip uninstall`.
            (scratch / "pip").write_text("#!/bin/sh\n")
            (scratch / "pip").chmod(0o755)
            options = ("--no-deps", "--no-build-isolation", "--no-binary=:all:", f"--dest={name}/source")
            run_logged(
                pip("download", *options, "--requirement", scratch / "requirements.txt"),
                f"Downloading {recipe.name}",
                {**variables, "PATH": name + os.pathsep + variables["PATH"]},
            )
            (scratch / "source").rename(folder)
    return next(folder.glob("*.tar.gz"))


def affordable_jobs() -> int:
    """As many compilers as the cores and the memory allow, and few enough for a shared login node."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(os.cpu_count() or 1, memory // _BYTES_PER_JOB, 4))


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def _installed_from(name: str) -> str | None:
    """The address of the file that pip installed the package from."""
    try:
        return json.loads(metadata.distribution(name).read_text("direct_url.json") or "{}").get("url")
    except metadata.PackageNotFoundError:
        return None
