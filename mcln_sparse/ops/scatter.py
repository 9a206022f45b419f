"""Pooling rows into groups, such as points into superpoints."""

from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

from mcln_sparse.ops.dispatch import kernels_are_off


@cache
def _has_torch_scatter() -> bool:
    return find_spec("torch_scatter") is not None


def scatter_mean(values: Tensor, index: Tensor, size: int) -> Tensor:
    """[N, C], [N] int64 -> [size, C]: the mean of each group's rows, and 0 for an empty group."""
    # Half precision can neither count nor sum the thousands of points of a wall.
    wide = values.to(torch.promote_types(values.dtype, torch.float32))
    if _has_torch_scatter() and not kernels_are_off():
        import torch_scatter

        return torch_scatter.scatter_mean(wide, index, dim=0, dim_size=size).to(values.dtype)
    sums = wide.new_zeros(size, wide.shape[1]).index_add_(0, index, wide)
    counts = wide.new_zeros(size).index_add_(0, index, wide.new_ones(len(index)))
    return (sums / counts.clamp(min=1)[:, None]).to(values.dtype)
