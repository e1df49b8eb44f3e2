"""Operations for the search kernels that Numba lacks. They are plain LLVM, for any processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mngs_core.search.ann.quantizer import WIDTH

CACHE_LINE_BYTES = 64
# A float16's bits, moved into a float32's positions, are short by this power of two.
_HALF_TO_SINGLE = 2.0**112
_SIGN_AND_MAGNITUDE = 0x8FFFE000 - 2**32
_WORD, _SINGLE = ir.IntType(32), ir.FloatType()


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
def prefetch(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [place.type, _WORD, _WORD, _WORD])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [place, _WORD(0), _WORD(3), _WORD(1)])

    return types.void(types.int64), generate


@intrinsic
def from_half(typing: Any, bits: Any) -> Any:
    """Read bits as a finite float16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Elsewhere, LLVM's own conversion may call a library that Numba does not link.
        if "+f16c" in context.codegen().magic_tuple()[2]:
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
        function = builder.module.declare_intrinsic("llvm.fmuladd", [_SINGLE], _FUSED)
        return builder.call(function, [left, right, total], fastmath=("reassoc",))

    return types.float32(types.float32, types.float32, types.float32), generate


_FUSED = ir.FunctionType(_SINGLE, [_SINGLE] * 3)


@intrinsic
def dot_codes(typing: Any, code: Any, query: Any) -> Any:
    """Multiply the `WIDTH` int8 values at one address by the int16 values at another.

    A loop takes twice as long.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.VectorType(_WORD, WIDTH)

        def load(address: Any, bits: int) -> Any:
            place = builder.inttoptr(address, ir.VectorType(ir.IntType(bits), WIDTH).as_pointer())
            return builder.sext(builder.load(place, align=1), wide)

        products = builder.mul(load(arguments[0], 8), load(arguments[1], 16))
        name, kind = f"llvm.vector.reduce.add.v{WIDTH}i32", ir.FunctionType(_WORD, [wide])
        total = builder.call(builder.module.declare_intrinsic(name, fnty=kind), [products])
        return builder.sitofp(total, _SINGLE)

    return types.float32(types.int64, types.int64), generate
