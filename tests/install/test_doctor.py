import os
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch

from mcln_sparse import ops
from mcln_sparse.cli import main
from mcln_sparse.errors import UserError
from mcln_sparse.install import checks, trials
from mcln_sparse.install.doctor import Check, MissingError, examine
from mcln_sparse.sparse.builtin import BuiltinEngine

KEPT_STORE = Path(__file__).parents[1] / "data" / "formats" / "store-v1"


def probe(subject, store=None):
    return next(check.probe for check in checks.list_checks(store) if check.subject == subject)()


def test_checks_run_offline_and_outlive_a_crash(monkeypatch, capsys):
    listed = [
        Check("crash", partial(os._exit, 139), "Rebuild it."),
        Check("error", partial(int, "many"), "Count again."),
        Check("offline", partial(os.getenv, "HF_HUB_OFFLINE"), ""),
    ]
    monkeypatch.setattr(checks, "list_checks", lambda store: listed)
    assert main(["doctor"]) == 1
    assert " ".join(capsys.readouterr().out.split()) == (
        "BROKEN crash It crashed Python. Rebuild it. "
        "BROKEN error ValueError: invalid literal for int() with base 10: 'many' Count again. "
        "ok offline 1"
    )


def test_a_missing_extra_names_its_command_and_is_no_failure(monkeypatch, capsys):
    absent = Check("extra", partial(checks._extra, "not-installed", "Few need it."), "")
    monkeypatch.setattr(checks, "list_checks", lambda store: [absent])
    assert main(["doctor"]) == 0
    assert "Few need it. To add it: `mcln extras not-installed`." in capsys.readouterr().out


def test_a_kernel_with_a_wrong_gradient_is_caught(monkeypatch):
    def faulty(query, key, value):
        factor = 2 if ops.dispatch.kernel_device(query) else 1
        return ops.plain.attention(query, key, factor * value - (factor - 1) * value.detach(), None, 0.0)

    monkeypatch.setattr(ops, "attention", faulty)
    with pytest.raises(ArithmeticError, match="by 100%"):
        trials.try_operator("attention", "cpu")


def test_an_engine_that_flips_its_kernel_is_caught(monkeypatch):
    assert trials.try_engine("builtin", "cpu") == "agrees with plain torch"
    convolve = BuiltinEngine.convolve
    monkeypatch.setattr(
        BuiltinEngine,
        "convolve",
        lambda self, x, kernel, **levels: convolve(self, x, kernel.flip(0), **levels),
    )
    with pytest.raises(ArithmeticError):
        trials.try_engine("builtin", "cpu")


def test_a_gpu_machine_gets_every_trial_on_both_devices(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    subjects = [check.subject for check in checks.list_checks(None)]
    on_cpu, on_gpu = ([s.split(",")[0] for s in subjects if s.endswith(name)] for name in ("cpu", "cuda"))
    assert on_cpu == on_gpu
    assert {"spatial_attention", "built-in engine", "MinkowskiEngine"} <= set(on_gpu)


def test_the_store_is_checked_file_by_file(tmp_path):
    store = shutil.copytree(KEPT_STORE, tmp_path / "store")
    assert "is sound" in probe("store", store)
    scene = next(store.rglob("office*"))
    scene.write_bytes(scene.read_bytes()[:20])
    with pytest.raises(UserError, match=scene.name):
        probe("store", store)


def test_an_absent_store_is_broken_only_if_it_was_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(MissingError):
        probe("store")
    with pytest.raises(UserError, match="no store") as raised:
        probe("store", tmp_path / "mistyped")
    assert not isinstance(raised.value, MissingError)


def test_an_empty_cache_asks_for_the_download(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    (finding,) = examine(check for check in checks.list_checks(None) if check.subject == "RoBERTa")
    assert finding.status == "missing"
    assert "mcln doctor --download" in finding.detail


@pytest.mark.slow
def test_a_full_installation_has_nothing_broken(require_extra):
    require_extra("MinkowskiEngine")
    findings = {finding.subject: finding.status for finding in examine(checks.list_checks(KEPT_STORE))}
    assert "BROKEN" not in findings.values()
    assert findings["MinkowskiEngine, cpu"] == findings["store"] == "ok"
