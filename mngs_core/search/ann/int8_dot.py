"""Compare a query with eight int8 codes at once. A plain loop takes three times as long."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mngs_core._jit import jit_routine
from mngs_core.search.ann.intrinsics import has_feature
from mngs_core.search.ann.quantizer import WIDTH

BATCH = 8
# The most that two neighbouring values of a query weigh together, before rounding adds 1. Then
# the products of four such pairs with a code still sum to an int16.
_PAIR_LIMIT = 63
_BYTES = 32
_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_FLOATS = ir.VectorType(ir.FloatType(), BATCH)
# Shuffles whose sums halve the lanes of two vectors: twice in each half, then across the halves.
_IN_HALVES = [0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15]
_ACROSS_HALVES = [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]


@jit_routine
def round_query(values: Any, query: Any) -> Any:
    """Round `WIDTH` float32 values to int8, from pointer to pointer, and return the step."""
    largest = np.int32(0)
    for j in range(WIDTH // 2):
        # Compared as integers, because LLVM does not vectorise a maximum of floats.
        pair = np.float32(abs(values[2 * j]) + abs(values[2 * j + 1]))
        largest = max(largest, np.float32(pair).view(np.int32))
    step = np.int32(largest).view(np.float32) / np.float32(_PAIR_LIMIT)
    factor = np.float32(1) / max(step, np.float32(1e-30))
    for j in range(WIDTH):
        query[j] = np.int32(np.rint(values[j] * factor))
    return step


@intrinsic
def compare_batch(
    typing: Any, query: Any, step: Any, codes: Any, terms: Any, rows: Any, bound: Any, out: Any
) -> Any:
    """Write the losses of `BATCH` rows, and return a bit for each that is at most `bound`.

    A loss is ``penalty - step * scale * dot(code, query)``, with the row's terms (scale, penalty).
    All but `step` and `bound` are addresses. `rows` are int32, and `out` float32.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        query, step, codes, terms, rows, bound, out = arguments
        rows = [builder.sext(_load(builder, rows, _I64(i), _I32), _I64) for i in range(BATCH)]
        multiply = _multiply_with_avx2 if has_feature(context, "avx2") else _multiply
        sums = multiply(builder, query, [builder.mul(row, _I64(WIDTH)) for row in rows], codes)
        for masks in (_IN_HALVES, _IN_HALVES, _ACROSS_HALVES):
            pairs = zip(sums[::2], sums[1::2], strict=True)
            sums = [builder.add(*(_shuffle(builder, *p, mask) for mask in masks)) for p in pairs]
        both = ir.VectorType(_I64, BATCH)(None)
        for i, row in enumerate(rows):
            both = builder.insert_element(both, _load(builder, terms, row, _I64), _I32(i))
        both = builder.bitcast(both, ir.VectorType(ir.FloatType(), 2 * BATCH))
        scales, penalties = (_shuffle(builder, both, both, range(i, 2 * BATCH, 2)) for i in (0, 1))
        factors = builder.fmul(scales, _splat(builder, step))
        losses = builder.fsub(penalties, builder.fmul(factors, builder.sitofp(sums[0], _FLOATS)))
        builder.store(losses, builder.inttoptr(out, _FLOATS.as_pointer()), align=4)
        passing = builder.fcmp_ordered("<=", losses, _splat(builder, bound))
        return builder.zext(builder.bitcast(passing, ir.IntType(BATCH)), _I64)

    address, number = types.int64, types.float32
    return types.int64(address, number, address, address, address, number, address), generate


def _multiply(builder: Any, query: Any, offsets: list[Any], codes: Any) -> list[Any]:
    """Return for each code eight int32 that sum to its product with the query."""
    narrow, wide = ir.VectorType(_I8, WIDTH), ir.VectorType(_I32, WIDTH)
    query, sums = builder.sext(_load(builder, query, _I64(0), narrow), wide), []
    add_up = _function(builder, f"llvm.vector.reduce.add.v{WIDTH}i32", _I32, wide)
    for offset in offsets:
        code = builder.sext(_load(builder, builder.add(codes, offset), _I64(0), narrow), wide)
        total = builder.call(add_up, [builder.mul(code, query)])
        sums.append(builder.insert_element(ir.VectorType(_I32, 8)(None), total, _I32(0)))
    return sums


def _multiply_with_avx2(builder: Any, query: Any, offsets: list[Any], codes: Any) -> list[Any]:
    """As `_multiply`, by the instruction that multiplies unsigned by signed bytes.

    Adding 128 makes a code unsigned. What that adds to the sums is taken off, modulo 2^16.
    """
    octets, shorts, words = (ir.VectorType(one, 256 // one.width) for one in (_I8, _I16, _I32))
    by_bytes = _function(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, octets, octets)
    by_shorts = _function(builder, "llvm.x86.avx2.pmadd.wd", words, shorts, shorts)
    pieces = [_load(builder, query, _I64(i), octets) for i in range(WIDTH // _BYTES)]
    lift, start, sums = octets([-128] * _BYTES), shorts(None), []
    for piece in pieces:
        start = builder.sub(start, builder.call(by_bytes, [lift, piece]))
    for offset in offsets:
        total = start
        for i, piece in enumerate(pieces):
            code = builder.xor(_load(builder, builder.add(codes, offset), _I64(i), octets), lift)
            total = builder.add(total, builder.call(by_bytes, [code, piece]))
        sums.append(builder.call(by_shorts, [total, shorts([1] * shorts.count)]))
    return sums


def _function(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    return builder.module.declare_intrinsic(name, fnty=ir.FunctionType(result, arguments))


def _load(builder: Any, address: Any, index: Any, kind: Any) -> Any:
    place = builder.gep(builder.inttoptr(address, kind.as_pointer()), [index])
    return builder.load(place, align=1)


def _shuffle(builder: Any, one: Any, other: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(one, other, ir.VectorType(_I32, len(lanes))(list(lanes)))


def _splat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), number, _I32(0))
    return _shuffle(builder, first, first, [0] * BATCH)
