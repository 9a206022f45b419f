"""`prepare` under SIGKILL, sent just before a chosen one of its file operations."""

import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from mcln_sparse.data.store import Store
from mcln_sparse.datasets.prepare import prepare

PREPARE_UNTIL = """
import itertools, os, signal, sys
from mcln_sparse.datasets import prepare
from mcln_sparse.structures import Roles

source, out, fatal = sys.argv[1:]
operations = itertools.count()

def watch(event, arguments):
    if event in ("open", "os.mkdir", "os.rename", "os.remove") and str(arguments[0]).startswith(out):
        if next(operations) == int(fatal):
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
prepare.parse_roles = lambda texts: [Roles(main=[(text.rfind(" ") + 1, len(text))]) for text in texts]
prepare.prepare(source, out, workers=2)
print(next(operations))
"""


@pytest.mark.slow
@pytest.mark.usefixtures("parsed")
@pytest.mark.parametrize("updating", [False, True])
def test_killed_runs_continue_to_the_same_store(source, out, tmp_path, snapshot, updating):
    old = tmp_path / "old"
    if updating:
        prepare(source.root, old)
        source.objects("scene0000_00", [("chair", [10]), ("table", [11]), ("wall", [12])])
        source.scanrefer("train", [("scene0000_00", 2, "the wall")])
    expected = snapshot(prepare(source.root, tmp_path / "undisturbed").path)

    def run(fatal):
        shutil.rmtree(out, ignore_errors=True)
        if updating:
            shutil.copytree(old, out)
        arguments = [sys.executable, "-c", PREPARE_UNTIL, source.root, out, str(fatal)]
        return subprocess.run(arguments, capture_output=True, check=False)

    operations = int(run(-1).stdout)
    for fatal in np.linspace(0, operations - 1, 20).round().astype(int):
        assert run(fatal).returncode == -signal.SIGKILL
        if updating:
            store = Store(out)
            state = len(store.scene("scene0000_00").labels), len(store.sentences("scanrefer", "train"))
            assert state in ((2, 2), (3, 1))
            assert not store.problems()
        prepare(source.root, out)
        assert snapshot(out) == expected
