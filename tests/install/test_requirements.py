"""setup.cfg, requirements.txt and environment.yml must describe the same installation."""

import configparser
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg")


def parse(text):
    return [Requirement(line) for line in text.splitlines() if line and not line.startswith("#")]


NEEDED = parse(SETUP["options"]["install_requires"])


@pytest.mark.parametrize("needed", NEEDED + parse(SETUP["options.extras_require"]["dev"]), ids=str)
def test_each_dependency_is_pinned_to_a_version_that_it_admits(needed):
    pins = {canonicalize_name(pin.name): pin for pin in parse((ROOT / "requirements.txt").read_text())}
    (pin,) = pins[canonicalize_name(needed.name)].specifier
    assert pin.operator == "=="
    assert pin.version in needed.specifier


def test_the_conda_environment_has_every_dependency():
    *from_conda, from_pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    listed = {canonicalize_name(entry.split("=")[0].rstrip(">")) for entry in from_conda + from_pip["pip"]}
    assert {
        {"torch": "pytorch", "matplotlib": "matplotlib-base"}.get(needed.name, needed.name)
        for needed in NEEDED
    } <= listed
