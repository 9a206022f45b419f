"""Kernel maps on the CPU: tables, and the lists of row pairs that the convolution walks."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mcln_sparse.ops.cpu.launch import kernel
from mcln_sparse.ops.cpu.simd import Pointer
from mcln_sparse.sparse.plain import routes

GROUP = 8
"""Pairs that are multiplied at once."""
TILE_ROWS = (32, 512)
"""Fewest and most target rows of a tile. Its sums stay in the cache while all offsets add to them."""


@dataclass(frozen=True)
class Pairs:
    """A table without its gaps: a list of (source, target) for each tile of target rows and each offset."""

    rows: int
    tile_rows: int
    counts: Tensor
    """[tiles, offsets] int64: the length of each list."""
    starts: Tensor
    """[tiles * offsets] int64: where each list begins."""
    sources: Tensor
    """int32 rows."""
    targets: Tensor
    """int32 rows, counted from the tile's first. After each list come GROUP pairs that aim past the tile."""


def list_pairs(table: Tensor) -> Pairs:
    offsets, rows = table.shape
    threads, (fewest, most) = torch.get_num_threads(), TILE_ROWS
    tile_rows = max(fewest, _ceil_divide(rows, threads * _ceil_divide(rows, threads * most)))
    counts = torch.empty(_ceil_divide(rows, tile_rows), offsets, dtype=torch.int64)
    _count(len(counts), table, counts, offsets, rows, tile_rows)
    room = counts.flatten() + GROUP
    ends = room.cumsum(0)
    starts = ends - room
    sources, targets = torch.empty(2, int(ends[-1]), dtype=torch.int32)
    _compact(len(counts), table, starts, sources, targets, offsets, rows, tile_rows)
    return Pairs(rows, tile_rows, counts, starts, sources, targets)


def inherit_neighbours(keys: Tensor, parents: Tensor, parent_neighbours: Tensor, children: Tensor) -> Tensor:
    """See `plain.inherit_neighbours`."""
    table = torch.empty(27, len(keys), dtype=torch.int32)
    inputs = (keys, parents, parent_neighbours, children, *routes(keys.device))
    _inherit(len(keys), *inputs, table, len(keys), children.shape[1], grain=256)
    return table


def _ceil_divide(a: int, b: int) -> int:
    return -(-a // b)


@kernel
def _count(
    begin: int, end: int, table: Pointer, counts: Pointer, offsets: int, rows: int, tile_rows: int
) -> None:
    for offset in range(offsets):
        for tile in range(begin, end):
            entries, count = table + (offset * rows + tile * tile_rows), 0
            for row in range(min(tile_rows, rows - tile * tile_rows)):
                count += entries[row] >= 0
            counts[tile * offsets + offset] = count


@kernel
def _compact(
    begin: int, end: int, table: Pointer, starts: Pointer, sources: Pointer, targets: Pointer,
    offsets: int, rows: int, tile_rows: int,
) -> None:  # fmt: skip
    for tile in range(begin, end):
        for offset in range(offsets):
            entries, at = table + (offset * rows + tile * tile_rows), starts[tile * offsets + offset]
            for row in range(min(tile_rows, rows - tile * tile_rows)):
                # A gap is written too, and then overwritten: a branch here would be unpredictable.
                source = entries[row]
                sources[at], targets[at] = source, row
                at += source >= 0
            for spare in range(at, at + GROUP):
                sources[spare], targets[spare] = 0, tile_rows


@kernel
def _inherit(
    begin: int, end: int, keys: Pointer, parents: Pointer, parent_neighbours: Pointer, children: Pointer,
    route_offsets: Pointer, route_corners: Pointer, table: Pointer, rows: int, parent_rows: int,
) -> None:  # fmt: skip
    for first in range(begin, end, 1024):
        for offset in range(27):
            for row in range(first, min(first + 1024, end)):
                route = 8 * offset + (keys[row] & 7)
                holder = parent_neighbours[route_offsets[route] * parent_rows + parents[row]]
                child = children[route_corners[route] * parent_rows + max(holder, 0)]
                table[offset * rows + row] = child | (holder >> 31)
