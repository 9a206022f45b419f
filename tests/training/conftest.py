from pathlib import Path

import pytest


@pytest.fixture
def train_command(tiny_run):
    """The arguments that train the tiny model on its rooms into a folder."""

    def command(out, *more):
        config = Path(__file__).parents[1] / "tiny.py"
        options = ["--data", tiny_run / "data", "--out", out, "--device", "cpu", "--precision", "fp32", *more]
        return ["train", str(config), *map(str, options)]

    return command
