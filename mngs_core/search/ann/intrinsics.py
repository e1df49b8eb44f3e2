"""Operations for the search kernels that Numba lacks. They are LLVM, for any processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

CACHE_LINE_BYTES = 64
SHORTS = 16
"""The int16 values that `find_short` compares at once."""
# A float16's bits, moved into a float32's positions, are short by this power of two.
_HALF_TO_SINGLE = 2.0**112
_SIGN_AND_MAGNITUDE = 0x8FFFE000 - 2**32
_WORD, _SINGLE = ir.IntType(32), ir.FloatType()


def has_feature(context: Any, name: str) -> bool:
    """Return whether the processor that Numba compiles for has an LLVM feature."""
    return f"+{name}" in context.codegen().magic_tuple()[2].split(",")


@intrinsic
def pointer(typing: Any, address: Any, kind: Any) -> Any:
    """Return the values of a NumPy type at an address. An index is neither checked nor wrapped."""
    result = types.CPointer(kind.instance_type)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, kind), generate


@intrinsic
def address_of(typing: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return types.int64(array), generate


@intrinsic
def from_half(typing: Any, bits: Any) -> Any:
    """Read bits as a finite float16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Elsewhere, LLVM's own conversion may call a library that Numba does not link.
        if has_feature(context, "f16c"):
            return builder.fpext(builder.bitcast(arguments[0], ir.HalfType()), _SINGLE)
        moved = builder.shl(builder.sext(arguments[0], _WORD), _WORD(13))
        value = builder.bitcast(builder.and_(moved, _WORD(_SIGN_AND_MAGNITUDE)), _SINGLE)
        return builder.fmul(value, _SINGLE(_HALF_TO_SINGLE))

    return types.float32(types.int16), generate


@intrinsic
def add_product(typing: Any, total: Any, left: Any, right: Any) -> Any:
    """Return total + left * right, in a way that lets the compiler vectorise a sum."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, left, right = arguments
        kind = ir.FunctionType(_SINGLE, [_SINGLE] * 3)
        function = builder.module.declare_intrinsic("llvm.fmuladd", [_SINGLE], kind)
        return builder.call(function, [left, right, total], fastmath=("reassoc",))

    return types.float32(types.float32, types.float32, types.float32), generate


@intrinsic
def find_short(typing: Any, address: Any, value: Any) -> Any:
    """Return the first place of a value among the `SHORTS` int16 at an address, or `SHORTS`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags, vector = ir.IntType(SHORTS), ir.VectorType(ir.IntType(16), SHORTS)
        values = builder.load(builder.inttoptr(arguments[0], vector.as_pointer()), align=2)
        wanted = builder.insert_element(vector(None), arguments[1], _WORD(0))
        wanted = builder.shuffle_vector(wanted, wanted, ir.VectorType(_WORD, SHORTS)(None))
        equal = builder.bitcast(builder.icmp_signed("==", values, wanted), flags)
        return builder.zext(builder.cttz(equal, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(types.int64, types.int16), generate


@intrinsic
def keep_alive(typing: Any, arrays: Any) -> Any:
    """Use arrays. Numba frees one after its last use, though its address may still be read."""
    return types.void(arrays), lambda *_: None


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate
