"""Plain torch runs when a CPU kernel cannot compile, and when the user asks for it."""

from copy import deepcopy

import numba
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from mcln_sparse import ops
from mcln_sparse.backbones.voxel_unet import VoxelUNetConfig
from mcln_sparse.cli import COMMANDS, doctor, main
from mcln_sparse.install.trials import try_operator
from mcln_sparse.ops import dispatch
from mcln_sparse.ops.cpu import batch_norm, fallback, residual
from mcln_sparse.sparse.builtin import BuiltinEngine
from mcln_sparse.sparse.cpu import kernel_gradient, pairs


@pytest.fixture
def break_kernel(monkeypatch):
    def refuse(*arguments, **options):
        raise RuntimeError("LLVM cannot select")

    def break_it(kernel):
        monkeypatch.setattr(kernel, "_variants", {})
        compile_kernel = kernel._compile

        def compile_broken(kinds):
            with monkeypatch.context() as patch:
                patch.setattr(numba, "cfunc", refuse)
                return compile_kernel(kinds)

        monkeypatch.setattr(kernel, "_compile", compile_broken)

    dispatch.on_cpu.cache_clear()
    monkeypatch.setattr(BuiltinEngine._convolve_on_cpu, "compiled", set())
    yield break_it
    fallback.failures.clear()


def train_once(backbone, norm, points):
    features = backbone(points).features
    result = ops.add_dropout_norm(features, features, norm, 0, True)
    result.backward(torch.arange(result.numel()).view_as(result).cos())
    return result, [weight.grad for weight in backbone.parameters()], list(backbone.buffers())


@pytest.mark.parametrize(
    "kernel",
    [residual._forward, residual._backward, batch_norm._activate, kernel_gradient.correlate, pairs._inherit],
    ids=lambda kernel: kernel._function.__name__,
)
def test_a_kernel_that_cannot_compile_gives_way_to_plain_torch(break_kernel, kernel, caplog):
    torch.manual_seed(0)
    config = VoxelUNetConfig(
        seeds=16, voxel_size=0.2, widths=(8, 8), encoder_depths=(0, 0), decoder_depths=(0,)
    )
    arguments = config.build(16), nn.LayerNorm(16), torch.rand(2, 200, 6)
    with ops.plain_torch():
        expected = train_once(*deepcopy(arguments))
    break_kernel(kernel)
    torch.testing.assert_close(train_once(*arguments), expected, rtol=1e-3, atol=1e-3)
    assert caplog.text.count("LLVM cannot select") == 1


def test_the_doctor_reports_a_kernel_that_fell_back(break_kernel):
    break_kernel(residual._backward)
    with pytest.raises(RuntimeError, match="LLVM cannot select"):
        try_operator("add_dropout_norm", "cpu")


def test_the_first_call_draws_the_same_dropout_as_later_ones():
    dispatch.on_cpu.cache_clear()
    results = []
    for _ in range(2):
        torch.manual_seed(0)
        results.append(ops.dropout(torch.ones(99, requires_grad=True), 0.5, True))
    assert torch.equal(*results)


class DoubledNorm(nn.LayerNorm):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize("norm", [nn.GroupNorm(2, 8), nn.RMSNorm(8), DoubledNorm(8), nn.Identity()], ids=str)
def test_any_other_norm_runs_its_own_code(norm):
    x, y = torch.randn(2, 5, 8)
    assert torch.equal(ops.add_dropout_norm(x, y, norm, 0, True), norm(x + y))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_the_switch(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert "--plain-torch" in capsys.readouterr().out


def test_the_switch_reaches_this_process_and_its_loader_workers(monkeypatch):
    def devices():
        loader = DataLoader([torch.ones(1)], num_workers=1, collate_fn=lambda x: dispatch.kernel_device(x[0]))
        return [dispatch.kernel_device(torch.ones(1)), *loader]

    monkeypatch.setenv("MCLN_PLAIN_TORCH", "0")
    assert devices() == ["cpu", "cpu"]
    monkeypatch.setattr(doctor, "run", lambda args: int(devices() != [None, None]))
    assert main(["doctor", "--plain-torch"]) == 0
