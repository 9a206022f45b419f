"""The engine that needs no compiler."""

import torch
from torch import Tensor

from mcln_sparse.sparse import tables
from mcln_sparse.sparse.engine import Engine
from mcln_sparse.sparse.voxels import Pyramid


class BuiltinEngine(Engine):
    def __init__(self, pyramid: Pyramid) -> None:
        super().__init__(pyramid)
        self._tables: dict[tuple[int, int], Tensor] = {}

    def table(self, source: int, target: int) -> Tensor:
        if (source, target) not in self._tables:
            self._tables[source, target] = self._build_table(source, target)
        return self._tables[source, target]

    def _build_table(self, source: int, target: int) -> Tensor:
        keys, parents = self.pyramid.keys, self.pyramid.parents
        if target > source:
            return tables.children_table(keys[source], parents[source], len(keys[target]))
        if target < source:
            return tables.parent_table(keys[target], parents[target])
        if source == len(parents):
            return tables.search_neighbours(self.pyramid, source)
        above = source + 1
        return tables.inherit_neighbours(
            keys[source], parents[source], self.table(above, above), self.table(source, above)
        )

    def convolve(self, features: Tensor, kernel: Tensor, source: int, target: int) -> Tensor:
        table = self.table(source, target)
        offsets, targets = (table >= 0).nonzero(as_tuple=True)
        counts = offsets.bincount(minlength=len(table)).tolist()
        gathered = features.index_select(0, table[offsets, targets]).split(counts)
        products = torch.cat([rows @ weight for rows, weight in zip(gathered, kernel, strict=True)])
        output = products.new_zeros((table.shape[1], kernel.shape[2]), dtype=torch.float32)
        return output.index_add_(0, targets, products.float()).to(products.dtype)
