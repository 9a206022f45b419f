"""The built-in engine's Triton kernels: on a GPU, in Triton's interpreter, and compiled for two GPUs."""

import os
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from mcln_sparse.backbones.voxel_unet import VoxelUNetConfig
from mcln_sparse.ops import plain_torch
from mcln_sparse.sparse import builtin, plain
from mcln_sparse.sparse.cuda import checked

INTERPRETING = os.environ.get("TRITON_INTERPRET") == "1"


@pytest.fixture
def verdicts(monkeypatch):
    """The outcomes of this test's first-use checks. Without them a kernel's fallback would pass for it."""
    checks = [*checked.convolve.values(), *checked.infer.values()]
    for check in checks:
        monkeypatch.setattr(check, "verdicts", {})
    return lambda: {verdict for check in checks for verdict in check.verdicts.values()}


@pytest.fixture
def cuda_path_on_cpu(monkeypatch):
    choose = builtin.kernel_device
    monkeypatch.setattr(builtin, "kernel_device", lambda tensor: choose(tensor) and "cuda")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("levels", "widths"), [((0, 0), (8, 32)), ((1, 1), (96, 96)), ((1, 0), (7, 50))])
def test_on_a_gpu(check_against_float64, make_pyramid, verdicts, dtype, levels, widths):
    check_against_float64(make_pyramid(1500, scenes=5, device="cuda"), levels, widths, dtype)
    assert verdicts() == {True}


@pytest.mark.gpu
def test_the_backbone_on_a_gpu_equals_the_cpu(verdicts):
    torch.manual_seed(0)
    network, points = VoxelUNetConfig().for_demo().build(32), torch.rand(2, 3000, 6) * 3 - 1.5
    with plain_torch():
        expected = network(points).dense
    assert_close(network.cuda()(points.cuda()).dense.cpu(), expected, atol=1e-3, rtol=0)
    assert verdicts() == {True}


if INTERPRETING:
    # float16 stands for both half precisions: the interpreter cannot multiply bfloat16.
    @pytest.mark.parametrize(
        ("levels", "widths", "dtype"),
        [
            ((2, 2), (5, 7), torch.float32),
            ((0, 1), (70, 33), torch.float16),
            ((1, 0), (8, 70), torch.float32),
        ],
    )
    def test_interpreted(check_against_float64, make_pyramid, verdicts, monkeypatch, levels, widths, dtype):
        monkeypatch.setattr(builtin, "kernel_device", lambda x: None if x.dtype == torch.float64 else "cuda")
        monkeypatch.setattr("mcln_sparse.sparse.cuda.kernel_map.SLICE_ROWS", 64)
        check_against_float64(make_pyramid(40), levels, widths, dtype)
        assert verdicts() == {True}

else:

    def test_in_the_interpreter(require_extra):
        """Triton reads its switch when it is imported, so this takes a process of its own."""
        require_extra("triton")
        command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::test_interpreted"]
        subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


def test_a_wrong_kernel_gives_way_to_plain_torch(
    make_pyramid, make_operands, cuda_path_on_cpu, verdicts, monkeypatch, caplog
):
    def mirrored(features, kernel, table, _reverse_table):
        return plain.convolve(features, kernel.flip(0), table)

    monkeypatch.setattr(checked.convolve[27], "kernel", mirrored)
    pyramid = make_pyramid()
    features, kernel, _ = make_operands(pyramid, 0, 0, 4, 4)
    expected = plain.convolve(features, kernel, plain.search_neighbours(pyramid, 0))
    assert_close(builtin.BuiltinEngine(pyramid).convolve(features, kernel, 0, 0), expected)
    assert verdicts() == {False} and "sparse convolution kernel failed" in caplog.text


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize(("dtype", "sizes"), [("bf16", (27, 96, 160)), ("fp32", (8, 8, 32))])
def test_compiles(require_extra, architecture, dtype, sizes):
    require_extra("triton")
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from mcln_sparse.sparse.cuda import kernel_map

    kinds = {"table": "*i32", "row_count": "i32"} | dict.fromkeys(["scale", "shift", "partial_sums"], "*fp32")
    forward = kernel_map.constants(*sizes, kernel_map.FORWARD_BLOCK_IN)
    backward = kernel_map.constants(*sizes, kernel_map.BLOCK_WIDTH) | {"SLICE": kernel_map.SLICE_ROWS}
    for kernel, constants in [
        (kernel_map.convolve_kernel, forward),
        (kernel_map.convolve_kernel, forward | dict.fromkeys(["scale", "shift", "residual"])),
        (kernel_map.kernel_gradient_kernel, backward),
    ]:
        signature = {
            name: "constexpr" if name in constants else kinds.get(name, f"*{dtype}")
            for name in kernel.arg_names
        }
        compiled = triton.compile(
            ASTSource(kernel, signature, constants), GPUTarget("cuda", architecture, 32)
        )
        assert compiled.asm["cubin"]
        assert compiled.metadata.shared <= 99 * 1024  # what the smallest of these GPUs has
        assert ("mma" in compiled.asm["ptx"]) == (dtype == "bf16")
