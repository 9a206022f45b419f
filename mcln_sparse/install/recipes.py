"""The two compiled packages: which source, what is changed in it, and the options of its setup.py."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Edit:
    """Replaces `old`, which must occur exactly once in the file `path` of a source package."""

    path: str
    old: str
    new: str


@dataclass(frozen=True)
class Recipe:
    name: str
    version: str
    sha256: str
    """Of the source package on PyPI."""
    edits: tuple[Edit, ...] = ()
    options: tuple[str, ...] = ()
    """Arguments of setup.py."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Environment variables that setup.py reads."""


def _include_before(path: str, header: str, *added: str) -> Edit:
    anchor = f"#include <{header}>"
    return Edit(path, anchor, "".join(f"#include <{name}>\n" for name in added) + anchor)


def _compile_within(path: str, header: str, *sources: str) -> tuple[Edit, ...]:
    """Edits that make `sources` a part of the file `path`, ahead of its first `header`."""
    anchor = f'#include "{header}"'
    joined = Edit(path, anchor, "".join(f'#include "{name}.cu"\n' for name in sources) + anchor)
    return joined, *(Edit("setup.py", f'"{name}.cu",', "") for name in sources)


_MINKOWSKI_PYTHON_EDITS = (
    # Left in, these two lines would discard a half-finished build and remove the installed copy.
    Edit("setup.py", 'run_command("rm", "-rf", "build")\n', ""),
    Edit("setup.py", 'run_command("pip", "uninstall", "MinkowskiEngine", "-y")\n', ""),
    # Python's own flags ask for debug symbols, which are most of the library's size.
    Edit("setup.py", ' CC_FLAGS += ["-O3"]', ' CC_FLAGS += ["-O3", "-g0"]'),
    # Python 3.10 left Sequence only in collections.abc.
    *(
        Edit(f"MinkowskiEngine/{name}.py", "from collections import", "from collections.abc import")
        for name in (
            "MinkowskiCommon",
            "MinkowskiCoordinateManager",
            "MinkowskiTensorField",
            "utils/quantization",
        )
    ),
    Edit(
        "MinkowskiEngine/MinkowskiKernelGenerator.py",
        "from collections import Sequence, namedtuple",
        "from collections import namedtuple\nfrom collections.abc import Sequence",
    ),
)

_CUDA_MAP = "src/3rdparty/concurrent_unordered_map.cuh"
_ZIP = "thrust/iterator/zip_iterator.h"

_MINKOWSKI_CUDA_EDITS = (
    # Since CUDA 12, Thrust's headers no longer bring each other in.
    _include_before(_CUDA_MAP, "thrust/count.h", "thrust/execution_policy.h"),
    _include_before("src/kernel_map.cuh", "thrust/sort.h", _ZIP, "thrust/reduce.h"),
    _include_before(
        "src/coordinate_map_gpu.cu",
        "thrust/sort.h",
        "thrust/remove.h",
        "thrust/sequence.h",
        "thrust/unique.h",
    ),
    _include_before("src/pooling_max_kernel.cu", "thrust/sort.h", "thrust/sequence.h"),
    _include_before(
        "src/spmm.cu", "cusparse.h", "thrust/execution_policy.h", _ZIP, "thrust/reduce.h", "thrust/sort.h"
    ),
    # ATen/cuda/CUDAUtils.h uses at::Tensor without defining it.
    _include_before("src/spmm.cu", "ATen/cuda/CUDAContext.h", "ATen/ATen.h"),
    # The bundled NVTX collides with the toolkit's, and only labels one call for the profiler.
    Edit(_CUDA_MAP, "#include <cudf/detail/nvtx/ranges.hpp>\n", ""),
    Edit(_CUDA_MAP, "    CUDF_FUNC_RANGE();\n", ""),
    # Turning a unique_ptr into a shared_ptr calls __to_address, which libstdc++ and libcu++ both define.
    Edit(_CUDA_MAP, "std::unique_ptr<Self, std::function<void(Self*)>>{", "std::shared_ptr<Self>{"),
    # nvcc spends minutes on torch's headers, for each file and architecture. Three files do for eighteen,
    # grouped so that no two kernels of one name meet.
    *_compile_within(
        "src/spmm.cu",
        "gpu.cuh",
        *("gpu", "math_functions_gpu", "coordinate_map_gpu", "coordinate_map_manager"),
        *("convolution_kernel", "broadcast_kernel"),
    ),
    *_compile_within(
        "pybind/minkowski.cu",
        "extern.hpp",
        *("broadcast_gpu", "convolution_gpu", "convolution_transpose_gpu", "global_pooling_gpu"),
        *("interpolation_gpu", "local_pooling_gpu", "local_pooling_transpose_gpu", "pruning_gpu"),
        "pooling_max_kernel",
    ),
)


def minkowski_engine(cuda: bool) -> Recipe:
    return Recipe(
        "MinkowskiEngine",
        "0.5.4",
        "b1879c00d0b0b1d30ba622cce239886a7e3c78ee9da1064cdfe2f64c2ab15f94",
        edits=_MINKOWSKI_PYTHON_EDITS + (_MINKOWSKI_CUDA_EDITS if cuda else ()),
        # Naming the BLAS also keeps setup.py away from numpy.distutils, which Python 3.12 does not have.
        options=("--blas=openblas", "--force_cuda" if cuda else "--cpu_only"),
    )


def torch_scatter(cuda: bool) -> Recipe:
    return Recipe(
        "torch-scatter",
        "2.1.2",
        "69b3aa435f2424ac6a1bfb6ff702da6eb73b33ca0db38fb26989c74159258e47",
        # Its CUDA libraries hold the CPU kernels too.
        variables={"FORCE_ONLY_CUDA" if cuda else "FORCE_ONLY_CPU": "1"},
    )
