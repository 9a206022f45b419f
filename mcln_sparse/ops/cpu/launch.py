"""Running numba functions on torch's own threads.

A second thread pool would compete with torch's, whose idle threads spin. `torch_parallel_for` belongs to
torch's stable C interface, follows `torch.set_num_threads`, and costs about a microsecond.
"""

import ctypes
import struct
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
import torch
from llvmlite import binding, ir
from numba import types
from torch import Tensor

from mcln_sparse.ops.cpu.fallback import CompileError

ELEMENTS_A_THREAD = 1 << 14
"""Elementwise work below this size does not repay waking another thread."""
_MOST_CHUNKS = 64
_OPTIONS: dict[str, Any] = {"error_model": "numpy"}
_POINTEES = {
    torch.float32: types.float32,
    torch.bfloat16: types.uint16,
    torch.float64: types.float64,
    torch.int64: types.int64,
    torch.int32: types.int32,
    torch.uint8: types.uint8,
    torch.bool: types.uint8,
}
_PARAMETERS: dict[object, tuple[types.Type, str]] = {
    **{dtype: (types.CPointer(pointee), "q") for dtype, pointee in _POINTEES.items()},
    int: (types.int64, "q"),
    bool: (types.int64, "q"),
    float: (types.float32, "f4x"),
}
_PACKAGE = __name__.partition(".")[0] + "."


def row_chunks(rows: int, width: int) -> tuple[int, int]:
    """How many chunks to sum a matrix in, and their rows. The threads have no say, so sums are repeatable."""
    chunk_rows = max(ELEMENTS_A_THREAD // width + 1, -(-rows // _MOST_CHUNKS))
    return -(-rows // chunk_rows), chunk_rows


def helper(inline: bool = True) -> Callable[[Callable], Any]:
    """Decorate a function that kernels call."""
    without_wrappers: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(forceinline=inline, **without_wrappers, **_OPTIONS)


@cache
def _parallel_for() -> Any:
    folder = Path(torch.__file__).parent / "lib"
    # Where torch's libraries are installed elsewhere, as by conda, its extension module leads to them.
    function = ctypes.CDLL(str(next(folder.glob("torch_cpu.dll"), torch._C.__file__))).torch_parallel_for
    function.argtypes = [ctypes.c_int64] * 3 + [ctypes.c_void_p, ctypes.c_char_p]
    return function


@cache
def _unpacker(codes: tuple[str, ...]) -> tuple[int, Any]:
    """The address of f(begin, end, slots), which calls slots[0](begin, end, *slots[1:]); and its owner."""
    integer, module = ir.IntType(64), ir.Module()
    kinds = [integer if code == "q" else ir.FloatType() for code in codes]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [integer] * 3), "unpack")
    builder = ir.IRBuilder(function.append_basic_block())
    begin, end, slots = function.args
    target = ir.FunctionType(ir.VoidType(), [integer, integer, *kinds]).as_pointer()
    callee, *arguments = (
        builder.load(builder.inttoptr(builder.add(slots, integer(8 * index)), kind.as_pointer()), typ=kind)
        for index, kind in enumerate([integer, *kinds])
    )
    builder.call(builder.inttoptr(callee, target), [begin, end, *arguments])
    builder.ret_void()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    return engine.get_function_address("unpack"), engine


def _sources(module: str, seen: set[str]) -> set[str]:
    """The files of a module and of all the package's modules that it takes code from."""
    namespace = vars(sys.modules[module])
    if namespace["__file__"] not in seen:
        seen.add(namespace["__file__"])
        for value in namespace.values():
            origin = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
            if str(origin).startswith(_PACKAGE):
                _sources(origin, seen)
    return seen


class kernel:
    """Decorate `f(begin, end, *arguments)`, which does tasks begin..end; then call `f(tasks, *arguments)`.

    A tensor arrives as a pointer to its first element, an int or bool as int64, a float as float32. The
    function is compiled for each mix of types. No thread gets fewer than `grain` tasks.
    """

    def __init__(self, function: Callable) -> None:
        self._function = function
        self._variants: dict[tuple, tuple] = {}

    def __call__(self, tasks: int, *arguments: Tensor | float, grain: int = 1) -> None:
        kinds = tuple([value.dtype if isinstance(value, Tensor) else type(value) for value in arguments])
        pack, address, unpack, _owner = self._variants.get(kinds) or self._compile(kinds)
        slots = pack(
            address, *[value.data_ptr() if isinstance(value, Tensor) else value for value in arguments]
        )
        if _parallel_for()(0, tasks, grain, unpack, slots):
            raise RuntimeError(f"torch could not run {self._function.__name__}")

    def _compile(self, kinds: tuple) -> tuple:
        parameters, codes = zip(*(_PARAMETERS[kind] for kind in kinds), strict=True)
        # numba's cache watches only the kernel's own file, and processes that add variants to one entry
        # race. A name for each variant and each version of the code it calls solves both.
        shared = b"".join(
            Path(file).read_bytes() for file in sorted(_sources(self._function.__module__, set()))
        )
        variant = FunctionType(self._function.__code__, self._function.__globals__)
        variant.__qualname__ += f"_{zlib.crc32(shared + repr(kinds).encode()):08x}"
        signature = types.void(types.int64, types.int64, *parameters)
        try:
            compiled = numba.cfunc(signature, cache=True, **_OPTIONS)(variant)
            unpack, _ = _unpacker(codes)
        except Exception as error:  # numba and LLVM raise many kinds
            raise CompileError(f"{self._function.__name__}: {error}") from error
        pack = struct.Struct("=q" + "".join(codes)).pack
        self._variants[kinds] = (pack, compiled.address, unpack, compiled)
        return self._variants[kinds]
