"""Vectors of 16 lanes for numba kernels. Kernels call these functions without the `builder`.

A vector holds float32 values, unsigned 32-bit words, or flags. Floats have + - * / and comparisons, words
have + - * & | ^ << >> and comparisons, flags have & |. A scalar operand fills every lane. Nothing is
reordered or fused unless you call `fma`. A pointer has `pointer + elements` and `pointer[index]`;
vectors are loaded from and stored to float32 and bfloat16 pointers as floats, int32 pointers as words.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder
from numba import types
from numba.core import cgutils

from mcln_sparse.ops.cpu.lowering import (
    F32,
    FLAGS,
    FLOATS,
    HAS_AVX512,
    HAS_BFLOAT16,
    I16,
    I32,
    I64,
    LANES,
    WORDS,
    Address,
    VectorType,
    call,
    lanes_of,
    primitive,
    register_lowering,
    shuffle,
    spread,
)

Vector = Any
Pointer = Any
_ALIGNMENT = 64


def _vector_among(*kinds: types.Type) -> VectorType | None:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def _vectors(builder: IRBuilder, *values: ir.Value) -> list[ir.Value]:
    element = next(value.type.element for value in values if isinstance(value.type, ir.VectorType))
    return [spread(builder, value, element) for value in values]


def _register_operator(
    function: Callable, result: Callable, on_floats: str, on_words: str, *how: str
) -> None:
    def emit(builder: IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
        left, right = _vectors(builder, left, right)
        return getattr(builder, on_floats if left.type.element == F32 else on_words)(*how, left, right)

    scalar, vector = types.Number, VectorType
    register_lowering(function, result, emit, (vector, vector), (vector, scalar), (scalar, vector))


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "and": ("", "and_"),
    "or": ("", "or_"),
    "xor": ("", "xor"),
    "lshift": ("", "shl"),
    "rshift": ("", "lshr"),
}.items():
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _register_operator(getattr(operator, _form), _vector_among, *_instructions)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _register_operator(
        getattr(operator, _name),
        lambda *kinds: FLAGS if _vector_among(*kinds) else None,
        "fcmp_ordered",
        "icmp_unsigned",
        _symbol,
    )
register_lowering(
    operator.add,
    lambda pointer, _: pointer if isinstance(pointer, types.CPointer) else None,
    lambda builder, pointer, elements: pointer.moved(builder, elements).value,
    (types.CPointer, types.Integer),
)


@primitive(FLOATS)
def full(builder: IRBuilder, value: ir.Value) -> ir.Value:
    return spread(builder, value, F32)


@primitive(WORDS)
def count_from(builder: IRBuilder, first: ir.Value) -> ir.Value:
    """The words first, first + 1, ..."""
    return builder.add(spread(builder, first, I32), lanes_of(I32)(list(range(LANES))))


@primitive(FLOATS)
def fma(builder: IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    """a * b + c."""
    return call(builder, "llvm.fmuladd.v16f32", lanes_of(F32), *_vectors(builder, a, b, c))


@primitive(lambda _, *choices: _vector_among(*choices))
def where(builder: IRBuilder, flags: ir.Value, chosen: ir.Value, otherwise: ir.Value) -> ir.Value:
    return builder.select(flags, *_vectors(builder, chosen, otherwise))


@primitive(FLOATS)
def maximum(builder: IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Gives `a` if either is NaN."""
    a, b = _vectors(builder, a, b)
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


@primitive(FLOATS)
def minimum(builder: IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Gives `a` if either is NaN."""
    a, b = _vectors(builder, a, b)
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


def _fold(builder: IRBuilder, vector: ir.Value, combine: Callable) -> ir.Value:
    for distance in (8, 4, 2, 1):
        partners = shuffle(builder, vector, vector, [lane ^ distance for lane in range(LANES)])
        vector = combine(builder, vector, partners)
    return builder.extract_element(vector, I32(0))


@primitive(types.float32)
def total(builder: IRBuilder, vector: ir.Value) -> ir.Value:
    return _fold(builder, vector, IRBuilder.fadd)


@primitive(types.float32)
def largest(builder: IRBuilder, vector: ir.Value) -> ir.Value:
    return _fold(builder, vector, maximum)


@primitive(types.int64)
def bits(builder: IRBuilder, flags: ir.Value) -> ir.Value:
    """The flags as an integer, lane 0 lowest."""
    return builder.zext(builder.bitcast(flags, I16), I64)


@primitive(types.int64)
def lowest_bit(builder: IRBuilder, integer: ir.Value) -> ir.Value:
    return builder.cttz(integer, ir.IntType(1)(0))


@primitive(WORDS)
def as_words(builder: IRBuilder, floats: ir.Value) -> ir.Value:
    return builder.bitcast(floats, lanes_of(I32))


@primitive(FLOATS)
def as_floats(builder: IRBuilder, words: ir.Value) -> ir.Value:
    return builder.bitcast(words, lanes_of(F32))


def _estimate(builder: IRBuilder, name: str, x: ir.Value) -> ir.Value:
    return call(builder, f"llvm.x86.avx512.{name}14.ps.512", x.type, x, x, I16(-1))


@primitive(FLOATS)
def rough_reciprocal(builder: IRBuilder, x: ir.Value) -> ir.Value:
    """1 / x to at least 14 bits."""
    return _estimate(builder, "rcp", x) if HAS_AVX512 else builder.fdiv(full(builder, F32(1)), x)


@primitive(FLOATS)
def rough_inverse_root(builder: IRBuilder, x: ir.Value) -> ir.Value:
    """1 / √x to at least 14 bits."""
    if HAS_AVX512:
        return _estimate(builder, "rsqrt", x)
    return rough_reciprocal(builder, call(builder, "llvm.sqrt.v16f32", x.type, x))


def _to_bfloat16(builder: IRBuilder, floats: ir.Value) -> ir.Value:
    if HAS_BFLOAT16:
        return call(builder, "llvm.x86.avx512bf16.cvtneps2bf16.512", lanes_of(I16), floats)
    words, constant = as_words(builder, floats), lanes_of(I32)
    odd = builder.and_(builder.lshr(words, constant(16)), constant(1))
    rounded = builder.lshr(builder.add(words, builder.add(odd, constant(0x7FFF))), constant(16))
    is_nan = builder.fcmp_unordered("uno", floats, floats)
    return builder.trunc(builder.select(is_nan, constant(0x7FC0), rounded), lanes_of(I16))


def _access(builder: IRBuilder, count: ir.Value | None, whole: Callable, masked: Callable) -> None:
    """Emit `whole()` or `masked(flags)`, to touch the first `count` lanes."""
    if count is None:
        return whole()
    flags = builder.icmp_signed("<", lanes_of(I32)(list(range(LANES))), spread(builder, count, I32))
    if HAS_AVX512:
        return masked(flags)
    # Elsewhere a masked access is slow, so only a row's tail gets one.
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (fits, tail):
        with fits:
            whole()
        with tail:
            masked(flags)


@primitive(lambda pointer, *_: WORDS if pointer.dtype == types.int32 else FLOATS)
def load(builder: IRBuilder, pointer: Address, count: ir.Value | None = None) -> ir.Value:
    """16 elements, or only the first `count` of them and zeros after."""
    kind, name = lanes_of(pointer.element), f"llvm.masked.load.v16{pointer.element.intrinsic_name}.p0"
    slot = cgutils.alloca_once(builder, kind)
    _access(
        builder,
        count,
        lambda: builder.store(pointer.read(builder, kind), slot),
        lambda flags: builder.store(
            call(builder, name, kind, pointer.value, I32(1), flags, kind(None)), slot
        ),
    )
    raw = builder.load(slot)
    if pointer.element != I16:
        return raw
    return as_floats(builder, builder.shl(builder.zext(raw, lanes_of(I32)), lanes_of(I32)(16)))


@primitive(types.none)
def store(builder: IRBuilder, pointer: Address, vector: ir.Value, count: ir.Value | None = None) -> None:
    """16 elements, or only the first `count` of them."""
    raw = _to_bfloat16(builder, vector) if pointer.element == I16 else vector
    name = f"llvm.masked.store.v16{pointer.element.intrinsic_name}.p0"
    _access(
        builder,
        count,
        lambda: pointer.write(builder, raw),
        lambda flags: call(builder, name, ir.VoidType(), raw, pointer.value, I32(1), flags),
    )


@primitive(types.none)
def prefetch(builder: IRBuilder, pointer: Address) -> None:
    """Start bringing an address into the cache. It need not be valid."""
    address = pointer.viewed(builder, ir.IntType(8)).value
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))


@primitive(types.boolean)
def is_float32(builder: IRBuilder, pointer: Address) -> ir.Value:
    """Known when compiling, so a branch on it is free."""
    return ir.IntType(1)(pointer.element == F32)


def _bytes(builder: IRBuilder, like: Address, count: ir.Value) -> ir.Value:
    return builder.mul(count, I64(4 if like.element == F32 else like.element.width // 8))


@primitive(lambda like, _: like)
def on_stack(builder: IRBuilder, like: Address, count: ir.Value) -> ir.Value:
    """Uninitialised room for a few thousand elements of `like`'s type, until the function returns."""
    room = builder.alloca(like.element, count)
    room.align = _ALIGNMENT
    return room


@primitive(lambda like, _: like)
def allocate(builder: IRBuilder, like: Address, count: ir.Value) -> ir.Value:
    """Uninitialised, aligned room for elements of `like`'s type, until `free`."""
    size = builder.add(_bytes(builder, like, count), I64(_ALIGNMENT))
    block = builder.ptrtoint(call(builder, "malloc", ir.IntType(8).as_pointer(), size), I64)
    aligned = builder.and_(builder.add(block, I64(_ALIGNMENT)), I64(-_ALIGNMENT))
    room = Address(builder.inttoptr(aligned, like.value.type), like.element)
    room.viewed(builder, I64).moved(builder, -1).write(builder, block)
    return room.value


@primitive(types.none)
def free(builder: IRBuilder, room: Address) -> None:
    block = room.viewed(builder, I64).moved(builder, -1).read(builder, I64)
    call(builder, "free", ir.VoidType(), builder.inttoptr(block, ir.IntType(8).as_pointer()))


def _null_pointer(dtype: types.Type, element: ir.Type) -> Any:
    return primitive(types.CPointer(dtype))(lambda _builder: element.as_pointer()(None))


# What `on_stack` and `allocate` take as `like` when no pointer of the type is at hand.
float32 = _null_pointer(types.float32, F32)
int32 = _null_pointer(types.int32, I32)
