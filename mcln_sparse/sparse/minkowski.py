"""The engine that runs on MinkowskiEngine 0.5.4 (Choy et al., CVPR 2019)."""

import collections
import collections.abc
import functools
import warnings
from types import ModuleType

import torch
from torch import Tensor

from mcln_sparse.errors import UserError
from mcln_sparse.sparse.engine import Engine
from mcln_sparse.sparse.voxels import Pyramid

_ALTERNATIVE = "configs/mcln_sparse.py runs the same network and weights on the built-in engine."


def import_minkowski() -> ModuleType:
    # The release predates Python 3.10, which removed this alias.
    collections.Sequence = collections.abc.Sequence  # type: ignore[attr-defined]
    try:
        with warnings.catch_warnings(action="ignore"):  # it warns of CPU builds and of OMP_NUM_THREADS
            import MinkowskiEngine
    except ImportError as error:
        raise UserError(
            f"This config needs MinkowskiEngine, which cannot be imported ({error}). Install it with "
            f"`make extras`, or with `python tools/extras.py` in a conda environment. {_ALTERNATIVE}"
        ) from error
    return MinkowskiEngine


class MinkowskiEngine(Engine):
    """Computes in float32 even under autocast: the library has no half precision."""

    def __init__(self, pyramid: Pyramid) -> None:
        super().__init__(pyramid)
        library = self._library = import_minkowski()
        on_gpu = pyramid.point_rows.is_cuda
        if on_gpu and not library.is_cuda_available():
            raise UserError(
                f"MinkowskiEngine was built without CUDA, so it needs --device cpu. {_ALTERNATIVE}"
            )
        self._manager = library.CoordinateManager(
            D=3,
            num_threads=torch.get_num_threads(),  # its default would reset OpenMP's count for torch too
            coordinate_map_type=library.CoordinateMapType.CUDA if on_gpu else library.CoordinateMapType.CPU,
        )
        self._map_keys = [self._insert(level) for level in range(len(pyramid.keys))]

    def _insert(self, level: int) -> object:
        # Inserted rows keep their order, whereas a level made by striding would have an order of its own.
        coordinates = torch.column_stack([self.pyramid.scenes(level), self.pyramid.cells(level) << level])
        map_key, _ = self._manager.insert_and_map(coordinates.int(), [1 << level] * 3)
        return map_key

    def convolve(self, features: Tensor, kernel: Tensor, source: int, target: int) -> Tensor:
        from MinkowskiEngineBackend._C import ConvolutionMode

        library = self._library
        function = (
            library.MinkowskiConvolutionTransposeFunction
            if target < source
            else library.MinkowskiConvolutionFunction
        )
        with torch.autocast(features.device.type, enabled=False):
            return function.apply(
                features.float(),
                kernel,
                _kernel_generator(target - source),
                ConvolutionMode.DEFAULT,
                self._map_keys[source],
                self._map_keys[target],
                self._manager,
            )


@functools.cache
def _kernel_generator(level_step: int) -> object:
    return import_minkowski().KernelGenerator(
        kernel_size=2 if level_step else 3,
        stride=2 if level_step else 1,
        dilation=1,
        is_transpose=level_step < 0,
        dimension=3,
    )
