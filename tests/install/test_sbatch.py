"""tools/train.sbatch with the real torchrun, and stand-ins for Slurm's commands and for the trainer."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools" / "train.sbatch"

PROGRAMS = {
    "bin/srun": '#!/bin/sh\nwhile [ "${1#--}" != "$1" ]; do shift; done\nexec "$@"\n',
    "bin/scontrol": '#!/bin/sh\necho "$@" > scontrol.txt\n',
    "bin/torchrun": f'#!/bin/sh\nexec "{sys.executable}" -m torch.distributed.run "$@"\n',
    "tools/train.py": """\
import pathlib, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
pathlib.Path("started.txt").write_text(repr(sys.argv[1:]))
if sys.argv[1] == "75":
    signal.sigwait([signal.SIGUSR1])
    pathlib.Path("saved.txt").touch()
sys.exit(int(sys.argv[1]))
""",
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Slurm runs on Linux")


@pytest.fixture
def submit(tmp_path):
    for name, text in PROGRAMS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables = {
        "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}",
        "SLURM_JOB_ID": "123",
        "SLURM_JOB_NUM_NODES": "1",
        "SLURM_CPUS_PER_TASK": "1",
        "SLURMD_NODENAME": "node",
        "WORKERS_PER_NODE": "1",
        "RENDEZVOUS": f"127.0.0.1:{port}",
    }
    return lambda *arguments: subprocess.Popen(
        ["bash", SCRIPT, *arguments], cwd=tmp_path, env={**os.environ, **variables}
    )


def test_near_the_time_limit_the_worker_saves_and_the_job_is_requeued(submit, tmp_path):
    job = submit("75", "--out", "my run")
    while job.poll() is None and not (tmp_path / "started.txt").exists():
        time.sleep(0.05)
    job.send_signal(signal.SIGUSR1)
    job.wait(timeout=120)
    assert (tmp_path / "started.txt").read_text() == "['75', '--out', 'my run']"
    assert (tmp_path / "saved.txt").exists()
    assert (tmp_path / "scontrol.txt").read_text() == "requeue 123\n"


@pytest.mark.parametrize("status", [0, 1])
def test_a_job_that_finishes_or_fails_is_not_requeued(submit, tmp_path, status):
    (tmp_path / "bin/torchrun").write_text(f"#!/bin/sh\nexit {status}\n")
    assert submit().wait(timeout=120) == status
    assert not (tmp_path / "scontrol.txt").exists()
