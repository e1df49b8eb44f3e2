"""A Numba type for eight float32 values that stay in one vector register.

LLVM does not vectorise the butterflies of an FFT by itself, as it cannot prove that their rows
are distinct. These are plain LLVM vectors, which it lowers to AVX, SSE or NEON alike.
`load` and `store` take a flat offset into a C-contiguous float32 array, and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class _F32x8Type(types.Type):
    pass


_f32x8 = _F32x8Type("F32x8")


@register_model(_F32x8Type)
class _F32x8Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _F32x8Type) -> None:
        super().__init__(manager, vector_type, _VECTOR)


def aligned(*shape: int) -> np.ndarray:
    """Return an empty float32 array that starts on a cache line, so no vector straddles two."""
    size = math.prod(shape)
    padded = np.empty(size + 16, np.float32)
    start = -padded.ctypes.data % 64 // 4
    return padded[start : start + size].reshape(shape)


def aligned_copy(values: np.ndarray) -> np.ndarray:
    """Copy `values` into an `aligned` array."""
    copy = aligned(*values.shape)
    copy[...] = values
    return copy


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def _type(context: Any) -> Any:
        return lambda left, right: _f32x8 if left == right == _f32x8 else None

    @lower_builtin(operation, _f32x8, _f32x8)
    def _lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
    function = builder.module.declare_intrinsic(f"llvm.{name}.v{LANES}f32", fnty=kind)
    return builder.call(function, values)


def _unpack(builder: Any, items: Any) -> list[Any]:
    return [builder.extract_value(items, index) for index in range(items.type.count)]


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (_f32x8(array, types.intp), emit) if _is_floats(array) else None


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return (types.none(array, types.intp, _f32x8), emit) if _is_floats(array) else None


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """Put one number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INDICES(None))

    return _f32x8(types.float32), emit


@intrinsic
def mul_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return left * right + addend, fused where the processor can.

    Left to choose what to fuse, LLVM rounds differently in cached and in freshly compiled code.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "fmuladd", *args)

    return _f32x8(_f32x8, _f32x8, _f32x8), emit


@intrinsic
def product(typing: Any, left: Any, right: Any) -> Any:
    """Multiply two complex vectors, each a pair of real and imaginary parts."""
    pair = types.UniTuple(_f32x8, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (a, b), (c, d) = (_unpack(builder, each) for each in args)
        real = _call(builder, "fmuladd", a, c, builder.fneg(builder.fmul(b, d)))
        imag = _call(builder, "fmuladd", a, d, builder.fmul(b, c))
        return context.make_tuple(builder, pair, [real, imag])

    return pair(pair, pair), emit


@intrinsic
def root(typing: Any, value: Any) -> Any:
    """Return the square root of the absolute value."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "sqrt", _call(builder, "fabs", args[0]))

    return _f32x8(_f32x8), emit


@intrinsic
def transposed(typing: Any, rows: Any) -> Any:
    """Return the columns of a tuple of eight vectors."""
    square = types.UniTuple(_f32x8, LANES)
    # Each round pairs the vectors a given distance apart. These are AVX's own three shuffles.
    rounds = (
        (2, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
        (1, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
        (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
    )

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = _unpack(builder, args[0])
        for distance, *masks in rounds:
            for low in (index for index in range(LANES) if not index & distance):
                pair = vectors[low], vectors[low + distance]
                vectors[low], vectors[low + distance] = (
                    builder.shuffle_vector(*pair, _INDICES(mask)) for mask in masks
                )
        return context.make_tuple(builder, square, vectors)

    return square(square), emit
