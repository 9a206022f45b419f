"""Kernel maps and convolution in plain torch: the kernels' references, and their fallback.

A *table* is [offsets, target voxels] int32: the source row that each offset of the kernel reads, or -1.
"""

import functools

import torch
from torch import Tensor

from mcln_sparse.sparse.voxels import Pyramid


def _box(side: int) -> Tensor:
    """[side³, 3]: x, y and z of a cube's cells, x fastest."""
    return torch.cartesian_prod(*[torch.arange(side)] * 3).flip(1)


@functools.cache
def routes(device: torch.device) -> tuple[Tensor, Tensor]:
    """Two [27 offsets, 8 corners] int64: which neighbour of a voxel's parent holds the voxel's neighbour,
    and in which corner."""
    cells = _box(3)[:, None] - 1 + _box(2)
    offsets = ((cells >> 1) + 1) @ torch.tensor([1, 3, 9])
    corners = (cells & 1) @ torch.tensor([1, 2, 4])
    return offsets.to(device), corners.to(device)


def search_neighbours(pyramid: Pyramid, level: int) -> Tensor:
    """The 3 x 3 x 3 table of a level, by binary search."""
    cells = pyramid.cells(level)
    return pyramid.find(level, pyramid.scenes(level), cells + _box(3).to(cells.device)[:, None] - 1).int()


def inherit_neighbours(keys: Tensor, parents: Tensor, parent_neighbours: Tensor, children: Tensor) -> Tensor:
    """The 3 x 3 x 3 table of a level from that of the next, with no search, as in O-CNN."""
    offsets, corners = (route[:, keys & 7] for route in routes(keys.device))
    holders = parent_neighbours[offsets, parents]
    return torch.where(holders >= 0, children[corners, holders], -1)


def children_table(keys: Tensor, parents: Tensor, parent_count: int) -> Tensor:
    """The table of a stride-2 convolution from the level with these keys."""
    table = keys.new_full((8, parent_count), -1, dtype=torch.int32)
    table[keys & 7, parents] = torch.arange(len(keys), dtype=torch.int32, device=keys.device)
    return table


def parent_table(keys: Tensor, parents: Tensor) -> Tensor:
    """The table of a transposed stride-2 convolution to the level with these keys."""
    table = keys.new_full((8, len(keys)), -1, dtype=torch.int32)
    return table.scatter_(0, (keys & 7)[None], parents.int()[None])


def convolve(features: Tensor, kernel: Tensor, table: Tensor) -> Tensor:
    offsets, targets = (table >= 0).nonzero(as_tuple=True)
    counts = offsets.bincount(minlength=len(table)).tolist()
    gathered = features.index_select(0, table[offsets, targets]).split(counts)
    weights = kernel.to(features.dtype)
    products = torch.cat([rows @ weight for rows, weight in zip(gathered, weights, strict=True)])
    wide = products.to(torch.promote_types(products.dtype, torch.float32))
    return wide.new_zeros(table.shape[1], kernel.shape[2]).index_add_(0, targets, wide).to(features.dtype)
