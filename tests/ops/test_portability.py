import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from mcln_sparse import ops


def every_result(threads):
    torch.manual_seed(0)
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        xyz, x = torch.randn(3, 300, 3), torch.randn(3, 300, 3, 36, requires_grad=True)
        order = ops.farthest_point_sample(xyz, 70)
        members = ops.ball_query(xyz, ops.gather_rows(xyz, order), 0.5, 4)
        y = ops.attention(x, x, x, None, 0.1) + ops.spatial_attention(x, x, x, xyz, x[..., :6])
        layer_norm, batch_norm = nn.LayerNorm(108), nn.BatchNorm1d(108)
        y = ops.add_dropout_norm(x.flatten(2), ops.dropout(y, 0.1, True).flatten(2), layer_norm, 0.1, True)
        y = ops.batch_norm_relu_max(ops.gather_rows(y, members), batch_norm)
        gradients = torch.autograd.grad(y, [x, layer_norm.weight, batch_norm.weight], torch.randn_like(y))
        return order, members, ops.nearest_neighbours(xyz, xyz, 3), y, gradients
    finally:
        torch.set_num_threads(before)


def test_the_number_of_threads_changes_no_bit():
    torch.testing.assert_close(every_result(5), every_result(1), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 instruction sets")
def test_the_kernels_without_avx512(tmp_path):
    features = "+avx,+avx2,+fma"
    target = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    files = [Path(__file__).with_name(f"test_{name}.py") for name in ("points", "layers", "attention")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files]
    run = subprocess.run(command, env=os.environ | target, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
