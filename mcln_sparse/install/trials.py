"""Tries a kernel or an engine on a tiny input, forward and backward, against plain torch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mcln_sparse import ops
from mcln_sparse.ops.cpu import fallback
from mcln_sparse.sparse.engine import EngineName
from mcln_sparse.sparse.layers import load_engine
from mcln_sparse.sparse.voxels import voxelise

# Loose enough for TF32. A kernel that does not suit its machine is off by far more.
_TOLERANCE = 1e-2


def try_operator(name: str, device: str) -> str:
    torch.manual_seed(0)
    with torch.device(device):
        xyz = torch.rand(2, 48, 3) + 1
        query, key, value, gate = (
            torch.randn(2, 48, 8, depth, requires_grad=True) for depth in (36, 36, 36, 6)
        )
        x, y = (torch.randn(96, 288, requires_grad=True) for _ in range(2))
        arguments: dict[str, tuple[Any, ...]] = {
            "farthest_point_sample": (xyz, 8),
            "ball_query": (xyz, xyz[:, :8], 0.4, 4),
            "nearest_neighbours": (xyz, xyz[:, :8], 3),
            "scatter_mean": (x, torch.arange(96) % 5, 6),
            "attention": (query, key, value),
            "spatial_attention": (query, key, value, xyz, gate),
            "add_dropout_norm": (x, y, nn.LayerNorm(288), 0.0, True),
            "batch_norm_relu": (x, nn.BatchNorm1d(288)),
        }
    operator = getattr(ops, name)
    return _compare(operator, ops.plain_torch()(operator), arguments[name])


def try_engine(name: str, device: str) -> str:
    """A 3 x 3 x 3 convolution over a half-filled grid, which a dense one must reproduce."""
    torch.manual_seed(0)
    with torch.device(device):
        pyramid = voxelise(torch.rand(1, 150, 3) * 6, voxel_size=1.0, levels=1)
        x, y, z = pyramid.cells(0).unbind(1)
        features = torch.randn(len(x), 32, requires_grad=True)
        kernel = torch.randn(27, 32, 32, requires_grad=True)
    engine = load_engine(cast(EngineName, name))(pyramid)

    def dense(features: Tensor, kernel: Tensor) -> Tensor:
        grid = features.new_zeros(6, 6, 6, 32).index_put((z, y, x), features).permute(3, 0, 1, 2)
        weight = kernel.view(3, 3, 3, 32, 32).permute(4, 3, 0, 1, 2)
        return F.conv3d(grid, weight, padding=1)[:, z, y, x].T

    return _compare(partial(engine.convolve, source=0, target=0), dense, (features, kernel))


def try_torch_scatter(device: str) -> str:
    """Its maximum, because its mean would pass without reaching the compiled library."""
    import torch_scatter

    values = torch.tensor([1.0, 5.0, 3.0, 2.0], device=device, requires_grad=True)
    groups = torch.tensor([0, 0, 1, 1], device=device)
    return _compare(
        lambda x: torch_scatter.scatter_max(x, groups)[0], lambda x: x.view(2, 2).amax(1), [values]
    )


def _compare(tried: Callable[..., Any], reference: Callable[..., Any], arguments: Sequence[Any]) -> str:
    fallback.failures.clear()
    results = _results(tried, arguments)
    if fallback.failures:  # plain torch ran instead, and would agree with itself
        raise RuntimeError("; ".join(fallback.failures.values()))
    for got, expected in zip(results, _results(reference, arguments), strict=True):
        error = (got.double() - expected.double()).norm() / expected.double().norm()
        if not error <= _TOLERANCE:
            raise ArithmeticError(f"the result is off plain torch's by {error:.0%}")
    return "agrees with plain torch"


def _results(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Tensor]:
    """The outputs, then the gradient of each argument that has one."""
    output = function(*arguments)
    if isinstance(output, tuple):
        return list(output)
    inputs = [each for each in arguments if isinstance(each, Tensor) and each.requires_grad]
    if not inputs:
        return [output]
    upstream = torch.arange(output.numel(), device=output.device).view(output.shape).cos()
    return [output.detach(), *torch.autograd.grad(output, inputs, upstream)]
