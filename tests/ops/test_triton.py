"""The Triton kernels: on a GPU if there is one, in the interpreter, and through the compiler."""

import os
import subprocess
import sys

import pytest
import torch

from mcln_sparse import ops
from mcln_sparse.ops import plain
from mcln_sparse.ops.dispatch import checked_on_cuda, kernels

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETED else "cuda"
# The interpreter's bfloat16 products are wrong.
DTYPES = [torch.float32, torch.float16] + [torch.bfloat16] * (not INTERPRETED)
SHARED_KIB = {80: 99, 90: 227}
"""The shared memory a block may have on the smallest card of each generation."""
on_device = (lambda test: test) if INTERPRETED else pytest.mark.gpu


def cloud(points, snapped=False):
    xyz = torch.randn(2, points, 3, generator=torch.Generator().manual_seed(points))
    return (xyz * 2).round() / 2 if snapped else xyz


@on_device
@pytest.mark.parametrize(("points", "snapped"), [(1, False), (5, True), (300, True), (9000, False)])
def test_kernel_samples_as_the_reference(points, snapped):
    xyz = cloud(points, snapped)
    found = kernels("cuda.points").farthest_point_sample(xyz.to(DEVICE), 9)
    assert torch.equal(found.cpu(), plain.farthest_point_sample(xyz, 9))


@on_device
@pytest.mark.parametrize(
    ("points", "radius", "count"), [(1, 2.0, 1), (700, 0.2, 5), (700, 0.5, 16), (600, 9.0, 33)]
)
def test_kernel_fills_balls_as_the_reference(points, radius, count):
    xyz, centres = cloud(points, snapped=radius == 0.5), cloud(11, snapped=True)
    found = kernels("cuda.points").ball_query(xyz.to(DEVICE), centres.to(DEVICE), radius, count)
    assert torch.equal(found.cpu(), plain.ball_query(xyz, centres, radius, count))


@on_device
@pytest.mark.parametrize("precision", DTYPES)
@pytest.mark.parametrize(("batch", "length", "depth", "bias"), [(1, 70, 36, 0), (2, 5, 16, -14)])
def test_kernel_attends_as_the_reference(assert_same_function, precision, batch, length, depth, bias):
    torch.manual_seed(0)
    xyz = cloud(length)[:batch].to(DEVICE)
    gate = 2 * torch.randn(batch, length, 2, 6)
    gate[..., 0] += bias
    assert_same_function(
        lambda packed, gate: kernels("cuda.spatial_attention").spatial_attention(
            *packed.unbind(2), xyz, gate
        ),
        lambda packed, gate: plain.spatial_attention(*packed.unbind(2), xyz.double(), gate),
        torch.randn(batch, length, 3, 2, depth).to(DEVICE, precision),
        gate.to(DEVICE, precision),
    )


def test_the_interpreter_runs_them(require_extra):
    require_extra("triton")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "test_kernel_"]
    run = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert "skipped" not in run.stdout


def launch_at_full_size(precision):
    xyz = cloud(50_000)
    kernels("cuda.points").farthest_point_sample(xyz, 2048)
    kernels("cuda.points").ball_query(xyz, xyz[:, :2048], 0.2, 64)
    query = torch.randn(2, 1024, 8, 36).to(precision).requires_grad_()
    attend = kernels("cuda.spatial_attention").spatial_attention
    attend(query, query, query, xyz[:, :1024], query[..., :6]).sum().backward()


@pytest.mark.parametrize("architecture", SHARED_KIB)
@pytest.mark.parametrize("precision", [torch.bfloat16, pytest.param(torch.float32, marks=pytest.mark.slow)])
def test_they_compile(require_extra, monkeypatch, architecture, precision):
    require_extra("triton")
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource
    from triton.runtime.jit import mangle_type

    binaries = []

    def compile_instead(kernel, *arguments, grid, warmup, **keywords):
        constants = {name: keywords.pop(name) for name in kernel.arg_names[len(arguments) :]}
        signature = dict(zip(kernel.arg_names, map(mangle_type, arguments), strict=False))
        source = ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants)
        binaries.append(triton.compile(source, target=GPUTarget("cuda", architecture, 32), options=keywords))

    monkeypatch.setattr(triton.JITFunction, "run", compile_instead)
    launch_at_full_size(precision)
    assert len(binaries) == 5
    assert all(
        binary.asm["cubin"] and binary.metadata.shared <= SHARED_KIB[architecture] * 1024
        for binary in binaries
    )
    assert not any("fma.rn.f32" in binary.asm["ptx"] for binary in binaries[:2])


@pytest.mark.gpu
@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_the_operators_pass_their_self_check_at_full_size(precision):
    xyz = cloud(50_000)
    order = ops.farthest_point_sample(xyz.cuda(), 2048)
    assert torch.equal(order.cpu(), ops.farthest_point_sample(xyz, 2048))
    centres = ops.gather_rows(xyz.cuda(), order)
    ops.ball_query(xyz.cuda(), centres, 0.2, 64)
    packed = torch.randn(3, 2, 1024, 8, 36, device="cuda", dtype=precision, requires_grad=True)
    ops.spatial_attention(*packed, centres[:, :1024], packed[0, ..., :6])
    for module, name in [
        ("points", "farthest_point_sample"),
        ("points", "ball_query"),
        ("spatial_attention",) * 2,
    ]:
        assert set(checked_on_cuda(f"cuda.{module}", name).verdicts.values()) == {True}
