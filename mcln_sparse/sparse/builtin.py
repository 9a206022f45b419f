"""The engine that needs no compiler: numba kernels on the CPU, Triton on CUDA, plain torch elsewhere."""

import torch
from torch import Tensor

from mcln_sparse.ops.cpu.fallback import WithFallback
from mcln_sparse.ops.dispatch import kernel_device
from mcln_sparse.sparse import plain
from mcln_sparse.sparse.autograd import Convolution, KernelMap
from mcln_sparse.sparse.cuda import checked
from mcln_sparse.sparse.engine import Engine, Epilogue
from mcln_sparse.sparse.voxels import Pyramid

_KERNEL_NAME = "sparse convolution"


def _inherit_numba(*tables: Tensor) -> Tensor:
    from mcln_sparse.sparse.cpu.pairs import inherit_neighbours

    return inherit_neighbours(*tables)


_inherit_on_cpu = WithFallback(_KERNEL_NAME, _inherit_numba, plain.inherit_neighbours)


class BuiltinEngine(Engine):
    """Builds each kernel map when a layer first needs it."""

    def __init__(self, pyramid: Pyramid) -> None:
        super().__init__(pyramid)
        self._tables: dict[tuple[int, int], Tensor] = {}
        self._cpu_maps: dict[tuple[int, int], KernelMap] = {}

    def convolve(self, features: Tensor, kernel: Tensor, source: int, target: int) -> Tensor:
        features = self._operand(features, kernel, source, target)
        match kernel_device(features):
            case "cpu":
                return self._convolve_on_cpu(self, features, kernel, source, target)
            case "cuda":
                tables = self._table(source, target), self._table(target, source)
                return checked.convolve[len(kernel)](features, kernel, *tables)
        return self._convolve_plain(features, kernel, source, target)

    def infer(self, features: Tensor, kernel: Tensor, source: int, target: int, epilogue: Epilogue) -> Tensor:
        features = self._operand(features, kernel, source, target)
        match kernel_device(features):
            case "cpu":
                return self._infer_on_cpu(self, features, kernel, source, target, epilogue)
            case "cuda":
                return checked.infer[len(kernel)](features, kernel, self._table(source, target), *epilogue)
        return super().infer(features, kernel, source, target, epilogue)

    def _convolve_plain(self, features: Tensor, kernel: Tensor, source: int, target: int) -> Tensor:
        return plain.convolve(features, kernel, self._table(source, target))

    def _convolve_numba(self, features: Tensor, kernel: Tensor, source: int, target: int) -> Tensor:
        return Convolution.apply(
            features, kernel, self._cpu_map(source, target), self._cpu_map(target, source)
        )

    def _infer_numba(
        self, features: Tensor, kernel: Tensor, source: int, target: int, epilogue: Epilogue
    ) -> Tensor:
        return self._cpu_map(source, target).convolve(features, kernel, epilogue)

    _convolve_on_cpu = WithFallback(_KERNEL_NAME, _convolve_numba, _convolve_plain)
    _infer_on_cpu = WithFallback(_KERNEL_NAME, _infer_numba, Engine.infer)

    def _operand(self, features: Tensor, kernel: Tensor, source: int, target: int) -> Tensor:
        """The features in the dtype to compute in. Checks shapes, since the kernels check no bounds."""
        rows, offsets = len(self.pyramid.keys[source]), 27 if source == target else 8
        if abs(target - source) > 1 or features.shape != (rows, kernel.shape[1]) or len(kernel) != offsets:
            raise ValueError(
                f"Features {tuple(features.shape)} and a kernel {tuple(kernel.shape)} do not lead from "
                f"the {rows} voxels of level {source} to level {target}."
            )
        device = features.device.type
        return (
            features.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else features
        )

    def _cpu_map(self, source: int, target: int) -> KernelMap:
        from mcln_sparse.sparse.cpu.kernel_map import CpuKernelMap

        if (source, target) not in self._cpu_maps:
            self._cpu_maps[source, target] = CpuKernelMap(self._table(source, target))
        return self._cpu_maps[source, target]

    def _table(self, source: int, target: int) -> Tensor:
        if (source, target) not in self._tables:
            self._tables[source, target] = self._build_table(source, target)
        return self._tables[source, target]

    def _build_table(self, source: int, target: int) -> Tensor:
        keys, parents = self.pyramid.keys, self.pyramid.parents
        if target > source:
            return plain.children_table(keys[source], parents[source], len(keys[target]))
        if target < source:
            return plain.parent_table(keys[target], parents[target])
        if source == len(parents):
            return plain.search_neighbours(self.pyramid, source)
        on_cpu = kernel_device(keys[source].new_empty(1, dtype=torch.float32)) == "cpu"
        inherit, above = _inherit_on_cpu if on_cpu else plain.inherit_neighbours, source + 1
        return inherit(keys[source], parents[source], self._table(above, above), self._table(source, above))
