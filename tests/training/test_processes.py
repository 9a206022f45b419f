"""Several processes on the CPU, through torchrun and gloo."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from mcln_sparse.cli import main
from mcln_sparse.training.log import read_entries
from tests.training.one_process import measure

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}


def torchrun(nodes, per_node, *command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        meeting = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        f"--nnodes={nodes}",
        f"--nproc-per-node={per_node}",
    ]
    return [
        subprocess.Popen([*launcher, f"--node-rank={node}", *meeting, *map(str, command)], env=ENVIRONMENT)
        for node in range(nodes)
    ]


@pytest.fixture
def one_thread():
    """Rounding depends on the thread count, and the other processes have one each."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("count", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_several_processes_compute_what_one_does(tiny_run, tmp_path, one_thread, count):
    names = ["mcln_pn2", "mcln_sparse", "mcln_sparse_plus"]
    names += ["mcln_minkowski"] * bool(find_spec("MinkowskiEngine"))
    (job,) = torchrun(
        1, count, Path(__file__).with_name("one_process.py"), tiny_run, tmp_path / "out.pt", *names
    )
    alone = measure(tiny_run, names)
    assert job.wait(300) == 0
    shared = torch.load(tmp_path / "out.pt")

    assert shared["metrics"] == alone["metrics"] and shared["boxes"] == alone["boxes"]
    for name in names:
        assert shared[name]["loss"] == pytest.approx(alone[name]["loss"], rel=1e-5)
        torch.testing.assert_close(shared[name]["buffers"], alone[name]["buffers"], atol=1e-5, rtol=1e-4)
        ours, theirs = (
            torch.cat([g.flatten() for g in side[name]["gradients"].values()]) for side in (shared, alone)
        )
        assert (ours - theirs).norm() < 1e-3 * theirs.norm()


def test_two_nodes_train_and_one_process_resumes(train_command, tmp_path):
    _, *arguments = train_command(tmp_path / "run", "--optimisation.micro-batch", 2, "--steps", 2)
    assert [job.wait(300) for job in torchrun(2, 1, ROOT / "tools/train.py", *arguments)] == [0, 0]
    assert main(train_command(tmp_path / "run", "--steps", 3)) == 0
    assert [entry["step"] for entry in read_entries(tmp_path / "run/log.jsonl")] == [1, 2, 3]


@pytest.mark.slow
def test_twenty_kills_at_random_moments_lose_nothing(train_command, tmp_path, one_thread):
    """Every step is saved, and every other kill comes while a checkpoint is being written."""
    run, rng = tmp_path / "killed", random.Random(0)
    options = ("--save-every-steps", 1, "--optimisation.epochs", 100)
    for kill in range(20):
        _, *arguments = train_command(run, *options)
        started = time.time()
        job = subprocess.Popen([sys.executable, ROOT / "tools/train.py", *arguments], env=ENVIRONMENT)
        try:
            while not ((run / "log.jsonl").exists() and (run / "log.jsonl").stat().st_mtime > started):
                assert job.poll() is None
                time.sleep(0.01)
            for stale in run.glob(".partial-*.safetensors") if kill % 2 else ():
                stale.unlink()
            time.sleep(0 if kill % 2 else rng.uniform(0, 3))
            while (
                kill % 2
                and not (run / f".partial-{'state' if kill % 4 == 1 else 'last'}.safetensors").exists()
            ):
                assert job.poll() is None
        finally:
            job.kill()
        assert job.wait() == -signal.SIGKILL

    steps = len(read_entries(run / "log.jsonl")) + 2
    for folder in (run, tmp_path / "alone"):
        assert main(train_command(folder, *options, "--steps", steps)) == 0
    logs = [
        [entry | {"seconds": 0} for entry in read_entries(folder / "log.jsonl")]
        for folder in (run, tmp_path / "alone")
    ]
    assert logs[0] == logs[1]
    weights = (load_file(folder / "last.safetensors") for folder in (run, tmp_path / "alone"))
    torch.testing.assert_close(*weights, atol=0, rtol=0)
