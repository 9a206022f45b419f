import pytest
import torch
import torch.utils.cpp_extension

from mcln_sparse.errors import UserError
from mcln_sparse.install.extras import add_extras
from mcln_sparse.install.target import choose_target, require_toolchain


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Call with torch's CUDA version, nvcc's, and the capabilities of the GPUs."""

    def pretend(torch_cuda=None, nvcc=None, gpus=()):
        monkeypatch.delenv("TORCH_CUDA_ARCH_LIST", raising=False)
        monkeypatch.setattr(torch.version, "cuda", torch_cuda)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: gpus[index])
        monkeypatch.setattr(torch.utils.cpp_extension, "CUDA_HOME", str(tmp_path))
        if nvcc:
            (tmp_path / "bin").mkdir()
            (tmp_path / "bin/nvcc").write_text(
                f"#!/bin/sh\necho 'Cuda compilation tools, release {nvcc}, V0'"
            )
            (tmp_path / "bin/nvcc").chmod(0o755)

    return pretend


def test_the_gpus_in_sight_are_the_default(machine):
    machine("12.9", "12.9", gpus=[(9, 0), (8, 6), (9, 0)])
    assert choose_target().architectures == ("8.6", "9.0")
    assert choose_target(cpu=True).architectures == ()


def test_a_login_node_must_name_its_architectures(machine, monkeypatch):
    machine("12.9", "12.9")
    with pytest.raises(UserError, match="--arch"):
        choose_target()
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.0;9.0+PTX")
    assert choose_target().architectures == ("7.0", "9.0+PTX")
    assert choose_target(["8.0,8.6"]).architectures == ("8.0", "8.6")


@pytest.mark.parametrize("torch_cuda", [None, "12.9", "13.0"])
def test_with_no_gpu_and_no_nvcc_the_build_is_for_the_cpu(machine, torch_cuda):
    machine(torch_cuda)
    assert choose_target().architectures == ()


@pytest.mark.parametrize(
    ("torch_cuda", "nvcc", "cause"),
    [
        (None, "12.9", "no CUDA support"),
        ("13.0", "13.0", "needs CUDA 12"),
        ("12.9", None, "nvcc was not found"),
        ("12.9", "11.8", "nvcc is not of CUDA 12"),
    ],
)
def test_a_cuda_build_that_cannot_work_is_refused_at_once(machine, torch_cuda, nvcc, cause):
    machine(torch_cuda, nvcc)
    with pytest.raises(UserError, match=cause):
        require_toolchain(choose_target(["8.0"]), openblas=False)


@pytest.mark.parametrize(("compiler", "remedy"), [("no-such-compiler", r"g\+\+"), ("false", "libopenblas")])
def test_a_missing_tool_is_named_with_its_package(monkeypatch, compiler, remedy):
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(UserError, match=f"apt install {remedy}"):
        require_toolchain(choose_target(cpu=True), openblas=True)


@pytest.mark.parametrize("name", ["80", "sm_80", "A100"])
def test_a_misspelt_architecture_is_refused(name):
    with pytest.raises(UserError, match=f"'{name}' is not a compute capability"):
        choose_target([name])


def test_an_unknown_extra_is_refused_before_any_is_installed():
    with pytest.raises(UserError, match="no extra named 'spconv'"):
        next(add_extras(["triton", "spconv"], [], cpu=True, jobs=1))
