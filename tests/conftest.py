import importlib.util
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder with `rooms/` and `public/`, which may not be redistributed."""
    if "MCLN_REFERENCE_DATA" not in os.environ:
        pytest.skip("MCLN_REFERENCE_DATA does not name a folder with rooms/ and public/")
    return Path(os.environ["MCLN_REFERENCE_DATA"]).resolve()


@pytest.fixture(scope="session")
def parity_data():
    """Outputs of the authors' code on seeded weights."""
    return Path(__file__).parent / "data" / "parity"


@pytest.fixture(scope="session")
def require_extra():
    """Call with a module that `make extras` installs: its absence skips the test, but fails it in CI."""

    def require(module):
        if importlib.util.find_spec(module) is None:
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"{module} is not installed: run `make extras`")

    return require


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
