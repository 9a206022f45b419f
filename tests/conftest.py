import importlib.util
import os
import sys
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


@pytest.fixture(autouse=True)
def every_cpu_kernel_compiles():
    """Without this, a broken kernel would fall back to plain torch and pass its tests."""
    yield
    if fallback := sys.modules.get("mcln_sparse.ops.cpu.fallback"):
        failures, fallback.failures = fallback.failures, {}
        assert not failures


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def seeded_weights(parity_data):
    """The two-stage weights that the parity data was computed with, under the release's keys."""
    from tests.seeded import release_weights

    return release_weights(parity_data)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """The folder of a barely trained MCLN run, with a few built-in rooms in its `data`."""
    from mcln_sparse.training.loop import JobOptions
    from mcln_sparse.training.train import train
    from tests.tiny import tiny_config

    out = tmp_path_factory.mktemp("tiny") / "run"
    return train(tiny_config(), out, None, options=JobOptions(steps=2), device="cpu", precision="fp32").path


@pytest.fixture(scope="session")
def rooms_store(reference_data, require_extra, tmp_path_factory):
    """The store that `prepare` makes of the reference rooms, which are in ScanNet's raw layout."""
    from mcln_sparse.cli import main

    require_extra("en_core_web_sm")
    out = tmp_path_factory.mktemp("rooms") / "store"
    assert main(["prepare", "--source", str(reference_data / "rooms"), "--out", str(out)]) == 0
    return out


@pytest.fixture(scope="session")
def demo_run():
    path = Path(os.environ.get("MCLN_DEMO_RUN", Path(__file__).parents[1] / "runs" / "demo"))
    if not (path / "run.json").exists():
        pytest.skip("there is no demo model: run `make demo`, or set MCLN_DEMO_RUN")
    return path
