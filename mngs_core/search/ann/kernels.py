"""The compiled inner loops of a search: scanning int8 codes, and scoring float16 features."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mngs_core._jit import jit_entry, jit_routine
from mngs_core.search.ann.quantizer import WIDTH

# A float16's bits, moved into a float32's positions, are short by this power of two.
_HALF_TO_SINGLE = 2.0**112
_SIGN_AND_MAGNITUDE = 0x8FFFE000 - 2**32
# Prefetching an int8 code this many rows ahead hides the wait for memory.
_PREFETCH_ROWS = 48
_CACHE_LINE_BYTES = 64


@intrinsic
def _from_half(context: Any, bits: Any) -> Any:
    """Read bits as a float16. Unlike LLVM's own conversion, this vectorises on any CPU."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, single = ir.IntType(32), ir.FloatType()
        moved = builder.shl(builder.sext(arguments[0], word), word(13))
        value = builder.bitcast(builder.and_(moved, word(_SIGN_AND_MAGNITUDE)), single)
        return builder.fmul(value, single(_HALF_TO_SINGLE))

    return types.float32(types.int16), generate


@intrinsic
def _add(context: Any, total: Any, term: Any) -> Any:
    """Add in a way that the compiler may reorder, as it must to vectorise a sum."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=("reassoc",))

    return types.float32(types.float32, types.float32), generate


@intrinsic
def _dot(context: Any, codes: Any, row: Any, query: Any) -> Any:
    """Multiply an int8 row by an int16 query in one operation: a loop takes twice as long."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, wide = ir.IntType(32), ir.VectorType(ir.IntType(32), WIDTH)

        def load(position: int, bits: int, offset: Any) -> Any:
            array = context.make_array(signature.args[position])(
                context, builder, arguments[position]
            )
            vector = ir.VectorType(ir.IntType(bits), WIDTH)
            address = builder.gep(builder.bitcast(array.data, vector.as_pointer()), [offset])
            return builder.sext(builder.load(address, align=1), wide)

        products = builder.mul(load(0, 8, arguments[1]), load(2, 16, word(0)))
        name, kind = f"llvm.vector.reduce.add.v{WIDTH}i32", ir.FunctionType(word, [wide])
        return builder.call(builder.module.declare_intrinsic(name, fnty=kind), [products])

    return types.int32(codes, row, query), generate


@intrinsic
def _prefetch(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, pointer = ir.IntType(32), builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(prefetch, [pointer, word(0), word(3), word(1)])

    return types.void(types.int64), generate


@intrinsic
def _halves_at(context: Any, address: Any) -> Any:
    """Return a pointer to float16 values, typed as int16."""
    pointer = types.CPointer(types.int16)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(types.int64), generate


@jit_routine
def _closeness(x: np.ndarray, mean: np.ndarray, exponent: float) -> float:
    """Return e(x) of `Fusion`."""
    total = np.float32(0)
    for j in range(len(x)):
        total = _add(total, (x[j] - mean[j]) * (x[j] - mean[j]))
    return math.exp(total * exponent)


@jit_entry
def project_examples(
    examples: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    mean: np.ndarray,
    constants: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the row whose products with `Fusion.linearise`'s rows are the examples' scores.

    `weights` is (n_examples, n_views), and `constants` is `Fusion.constants`.
    """
    for view in range(len(constants)):
        bandwidth, c, usual = constants[view, 0], constants[view, 1], constants[view, 2]
        start, stop = bounds[view], bounds[view + 1]
        centre, own = mean[start:stop], out[start:stop]
        for i in range(len(examples) if usual else 0):
            x = examples[i, start:stop]
            e = _closeness(x, centre, -0.5 / bandwidth**2)
            scale = weights[i, view] / math.sqrt(usual * (1 + c * (c - 2 * e)))
            factor = np.float32(scale * e / bandwidth)
            for j in range(len(x)):
                own[j] += factor * (x[j] - centre[j])
            out[len(mean) + view] += scale * (e - c)


@jit_entry
def score_rows(
    addresses: np.ndarray,
    examples: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    mean: np.ndarray,
    constants: np.ndarray,
    closeness: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the fused score of the features at each address, then their score in each view.

    `closeness` is a buffer for the examples' e(x), (n_examples, n_views).
    """
    for view in range(len(constants)):
        start, stop, exponent = bounds[view], bounds[view + 1], -0.5 / constants[view, 0] ** 2
        for n in range(len(examples)):
            closeness[n, view] = _closeness(examples[n, start:stop], mean[start:stop], exponent)
    for i in range(len(addresses)):
        following = addresses[min(i + 1, len(addresses) - 1)]
        for view in range(len(constants)):
            start, stop, c = bounds[view], bounds[view + 1], constants[view, 1]
            for line in range(2 * start, 2 * stop, _CACHE_LINE_BYTES):
                _prefetch(following + line)
            x, centre = _halves_at(addresses[i] + 2 * start), mean[start:stop]
            exponent = -0.5 / constants[view, 0] ** 2
            for n in range(len(examples)):
                y, own = examples[n, start:stop], closeness[n, view]
                to_query = to_mean = np.float32(0)
                for j in range(len(y)):
                    value = _from_half(x[j])
                    to_query = _add(to_query, (value - y[j]) * (value - y[j]))
                    to_mean = _add(to_mean, (value - centre[j]) * (value - centre[j]))
                other = math.exp(to_mean * exponent)
                centred = math.exp(to_query * exponent) - c * (own + other - c)
                squares = (1 + c * (c - 2 * own)) * (1 + c * (c - 2 * other))
                score = shares[n] * min(centred / math.sqrt(squares), 1.0)
                out[i, 0] += weights[n, view] * score
                out[i, 1 + view] += score


@jit_entry
def add_distances(
    left: np.ndarray, right: np.ndarray, bounds: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """Add to `out` each view's distance between the features at two addresses, times a factor."""
    for i in range(len(out)):
        for view in range(len(factors)):
            start, stop = bounds[view], bounds[view + 1]
            x, y = _halves_at(left[i] + 2 * start), _halves_at(right[i] + 2 * start)
            total = np.float32(0)
            for j in range(stop - start):
                gap = _from_half(x[j]) - _from_half(y[j])
                total = _add(total, gap * gap)
            out[i] += factors[view] * math.sqrt(total)


@jit_entry
def plan_scan(
    point: np.ndarray, lists: np.ndarray, list_sizes: np.ndarray, wanted: int, query: np.ndarray
) -> Any:
    """Return how many of the `lists` hold `wanted` rows, their rows, and the step of `query`.

    `query` is filled with the point as int16.
    """
    largest = np.float32(1e-20)
    for value in point:
        largest = max(largest, abs(value))
    step = largest / np.float32(32000)
    for j in range(len(point)):
        query[j] = point[j] / step
    taken = total = 0
    while taken < len(lists) and total < wanted:
        total += list_sizes[lists[taken]]
        taken += 1
    return taken, total, step


@jit_entry
def scan_lists(
    codes: np.ndarray,
    terms: np.ndarray,
    first_row: int,
    rows: np.ndarray,
    starts: np.ndarray,
    lists: np.ndarray,
    query: np.ndarray,
    step: float,
    out: np.ndarray,
    filled: int,
) -> Any:
    """Compare the query with a part's `rows` in some lists; return how far `out` is filled then.

    An entry of `out` sorts best first: its high half is the negated score, its low half the row.
    """
    first = filled
    for number in lists:
        listed = rows[starts[number] : starts[number + 1]]
        entries = out[filled : filled + len(listed)]
        for i in range(len(listed)):
            entries[i] = listed[i] - first_row
        filled += len(listed)
    entries, factor = out[first:filled], np.float32(step)
    for i in range(len(entries)):
        ahead = entries[np.uint64(min(i + _PREFETCH_ROWS, len(entries) - 1))]
        for line in range(0, WIDTH, _CACHE_LINE_BYTES):
            _prefetch(np.int64(codes.ctypes.data) + WIDTH * ahead + line)
        _prefetch(np.int64(terms.ctypes.data) + terms.strides[0] * ahead)
        row = np.uint64(entries[i])
        loss = terms[row, 1] - np.float32(_dot(codes, row, query)) * factor * terms[row, 0]
        bits = np.int64(np.float32(loss).view(np.int32))
        entries[i] += ((bits ^ (bits >> 31) & 0x7FFFFFFF) << 32) + first_row
    return filled
