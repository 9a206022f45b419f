"""Adds the optional packages to the active environment."""

import importlib
import importlib.util
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from mcln_sparse.errors import UserError
from mcln_sparse.install import recipes, wheels
from mcln_sparse.install.commands import pip, run_logged
from mcln_sparse.install.target import choose_target

_COMPILED = {"MinkowskiEngine": recipes.minkowski_engine, "torch-scatter": recipes.torch_scatter}


def _add_triton() -> None:
    run_logged(pip("install", "--no-deps", "triton==3.6.*"), "Installing Triton")


def _add_english_model() -> None:
    """The model is not on PyPI. Clusters often mirror conda-forge, but not the site that spaCy uses."""
    task = "Installing spaCy's English model"
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        run_logged([sys.executable, "-m", "spacy", "download", "en_core_web_sm"], task)
        return
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, "model")
        channel = ["--override-channels", "--channel", "conda-forge"]
        # Python is named only so that the model has a site-packages folder to go to.
        packages = ["--no-deps", "python=3.13", "spacy-model-en_core_web_sm=3.8"]
        run_logged([conda, "create", "--yes", "--prefix", str(prefix), *channel, *packages], task)
        # The package goes last: until it is there, the model counts as missing.
        for folder in sorted(prefix.glob("lib/python3.13/site-packages/en_core_web_sm*"), reverse=True):
            shutil.copytree(folder, Path(sysconfig.get_path("purelib"), folder.name), dirs_exist_ok=True)


_READY_MADE = {"en_core_web_sm": _add_english_model, "triton": _add_triton}

NAMES = (*_READY_MADE, *_COMPILED)


def add_extras(names: Sequence[str], architectures: Sequence[str], cpu: bool, jobs: int) -> Iterator[str]:
    """Install each of `names`, and yield a line about it when it is in place."""
    if unknown := sorted(set(names) - set(NAMES)):
        raise UserError(f"There is no extra named {unknown[0]!r}. Choose from {', '.join(NAMES)}.")
    for name in names:
        if name in _COMPILED:
            target = choose_target(architectures, cpu)
            recipe = _COMPILED[name](bool(target.architectures))
            wheels.install(recipe, target, jobs)
            yield f"{name} {recipe.version}, built for {target}"
        else:
            # A copy that is there stays: a CUDA build of torch brings the Triton that suits it.
            if importlib.util.find_spec(name) is None:
                _READY_MADE[name]()
                importlib.invalidate_caches()
            yield f"{name} {metadata.version(name)}"
