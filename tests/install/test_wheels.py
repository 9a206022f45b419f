import dataclasses
import hashlib
import io
import os
import tarfile
import zipfile

import pytest

from mcln_sparse.errors import UserError
from mcln_sparse.install import wheels
from mcln_sparse.install.recipes import Edit, Recipe
from mcln_sparse.install.target import choose_target

# Like MinkowskiEngine's, this setup.py calls pip and takes an option that setuptools does not know.
SETUP = """\
import os, subprocess, sys
from setuptools import setup
subprocess.check_call(["pip", "no-such-command"])
sys.argv.remove("--flavour=plain")
if "bdist_wheel" in sys.argv:
    open("toy_architectures.py", "w").write(os.environ["TORCH_CUDA_ARCH_LIST"] + os.environ["TOY"])
setup(name="toy", version="1.0", py_modules=["toy", "toy_architectures"])
"""
EDITS = (
    Edit("setup.py", 'subprocess.check_call(["pip", "no-such-command"])\n', ""),
    Edit("toy.py", "answer = 41", "answer = 42"),
)


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A source package in the only place where pip looks."""
    path = tmp_path / "index" / "toy-1.0.tar.gz"
    path.parent.mkdir()
    with tarfile.open(path, "w:gz") as package:
        for name, text in {"setup.py": SETUP, "toy.py": "answer = 41\n"}.items():
            member = tarfile.TarInfo(f"toy-1.0/{name}")
            member.size = len(text)
            package.addfile(member, io.BytesIO(text.encode()))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(path.parent))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(wheels, "require_toolchain", lambda target, openblas: None)
    return path


@pytest.fixture
def recipe(archive):
    sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
    return Recipe("toy", "1.0", sha256, EDITS, options=("--flavour=plain",), variables={"TOY": "!"})


def test_the_edited_source_is_built_once_for_each_recipe_and_target(archive, recipe, monkeypatch):
    target = choose_target(["9.0", "8.0"])
    wheel = wheels.build(recipe, target, jobs=1)
    with zipfile.ZipFile(wheel) as built:
        assert built.read("toy.py") == b"answer = 42\n"
        assert built.read("toy_architectures.py") == b"8.0;9.0!"

    def refuse(*_):
        raise RuntimeError("compiling again")

    monkeypatch.setattr(wheels, "_compile", refuse)
    assert wheels.build(recipe, choose_target(["8.0", "9.0"]), jobs=3) == wheel
    for other in [
        (recipe, choose_target(cpu=True)),
        (recipe, dataclasses.replace(target, torch_build="another")),
        (recipe, dataclasses.replace(target, python_build="another")),
        (dataclasses.replace(recipe, edits=EDITS[:1]), target),
    ]:
        with pytest.raises(RuntimeError, match="compiling again"):
            wheels.build(*other, jobs=1)


def test_a_source_with_another_hash_is_refused_and_not_kept(recipe):
    with pytest.raises(UserError, match=r"(?s)Downloading toy failed.*HASHES"):
        wheels.build(dataclasses.replace(recipe, sha256="0" * 64), choose_target(cpu=True), jobs=1)
    assert not list(wheels.cache_folder().rglob("*.tar.gz"))


def test_unpacking_again_touches_only_what_changed(archive, recipe, tmp_path):
    folder = tmp_path / "source"
    wheels.unpack(archive, dataclasses.replace(recipe, edits=EDITS[:1]), folder)
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    wheels.unpack(archive, recipe, folder)
    assert [path.name for path in folder.iterdir() if path.stat().st_mtime] == ["toy.py"]


@pytest.mark.parametrize("old", ["not there", "import"])
def test_an_edit_must_match_exactly_once(archive, recipe, tmp_path, old):
    with pytest.raises(ValueError, match="exactly once"):
        wheels.unpack(archive, dataclasses.replace(recipe, edits=(Edit("setup.py", old, ""),)), tmp_path)
