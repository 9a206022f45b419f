"""How numba learns the vector types, and functions that are written as LLVM instructions."""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import config, types
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

LANES = 16
"""On every processor: LLVM splits a vector over narrower registers."""

_CHOSEN_FEATURES = vars(config)["CPU_FEATURES"]
_FEATURES = (get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES).split(",")
HAS_AVX512 = "+avx512f" in _FEATURES
HAS_BFLOAT16 = "+avx512bf16" in _FEATURES

F32, I1, I16, I32, I64 = ir.FloatType(), ir.IntType(1), ir.IntType(16), ir.IntType(32), ir.IntType(64)


def lanes_of(element: ir.Type) -> ir.VectorType:
    return ir.VectorType(element, LANES)


class VectorType(types.Type):
    def __init__(self, element: ir.Type) -> None:
        self.element = element
        super().__init__(name=f"vector({element})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, lanes_of(vector.element))


FLOATS, WORDS, FLAGS = VectorType(F32), VectorType(I32), VectorType(I1)


class Address(NamedTuple):
    """A pointer as a primitive sees it. 16-bit elements are bfloat16."""

    value: ir.Value
    element: ir.Type

    def moved(self, builder: ir.IRBuilder, elements: ir.Value | int) -> "Address":
        step = I64(elements) if isinstance(elements, int) else elements
        return Address(builder.gep(self.value, [step], source_etype=self.element), self.element)

    def viewed(self, builder: ir.IRBuilder, element: ir.Type) -> "Address":
        return Address(builder.bitcast(self.value, element.as_pointer()), element)

    def read(self, builder: ir.IRBuilder, kind: ir.Type) -> ir.Value:
        return builder.load(self.viewed(builder, kind).value, align=1, typ=kind)

    def write(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        builder.store(value, self.viewed(builder, value.type).value, align=1)


def _operand(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type) -> Any:
    if isinstance(kind, types.CPointer):
        return Address(value, context.get_data_type(kind.dtype))
    if isinstance(kind, types.Integer | types.Float):
        return context.cast(builder, value, kind, types.float32 if kind in types.real_domain else types.int64)
    return value


def register_lowering(function: Callable, result: Any, emit: Callable, *patterns: tuple) -> None:
    """Have numba compile calls of `function` as `emit(builder, *arguments)`.

    `result` is a numba type, or maps the arguments' types to one (to None if they are not ours).
    `emit` gets integers as i64, floats as float32 and pointers as `Address`.
    """

    class Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, kinds: tuple, _keywords: dict) -> Any:
            kinds = tuple(map(types.unliteral, kinds))
            returned = result if isinstance(result, types.Type) else result(*kinds)
            return None if returned is None else returned(*kinds)

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> ir.Value:
        operands = (_operand(context, builder, *pair) for pair in zip(values, signature.args, strict=True))
        returned = emit(builder, *operands)
        return context.get_dummy_value() if returned is None else returned

    infer_global(function, types.Function(Typing))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lower)


def primitive(result: Any) -> Callable[[Callable], Any]:
    """Decorate `emit(builder, ...)`: kernels then call it without the builder. See `register_lowering`."""

    def register(emit: Callable) -> Callable:
        register_lowering(emit, result, emit)
        return emit

    return register


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic or a C function."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)


def shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, picks: list[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def spread(builder: ir.IRBuilder, value: ir.Value, element: ir.Type) -> ir.Value:
    """A vector as it is, or a scalar in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    if value.type != element:
        value = builder.sitofp(value, F32) if element == F32 else builder.trunc(value, element)
    first = builder.insert_element(ir.Constant(lanes_of(element), ir.Undefined), value, I32(0))
    return shuffle(builder, first, first, [0] * LANES)
