"""The inner loops of a search, compiled."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mngs_core.search.sketches import WIDTH
from mngs_core.views.jit import kernel, routine

# A float16's bits, moved into a float32's places, are short by this power of two.
_HALF_TO_SINGLE = 2.0**112
_SIGN_AND_MAGNITUDE = 0x8FFFE000 - 2**32
# Under a filter, sketches lie apart. Asking for one this many turns early hides the wait for it.
_AHEAD = 16


@intrinsic
def _from_half(context: Any, bits: Any) -> Any:
    """The float16 with these bits. Unlike LLVM's own conversion, it vectorises on any CPU."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, single = ir.IntType(32), ir.FloatType()
        moved = builder.shl(builder.sext(arguments[0], word), word(13))
        value = builder.bitcast(builder.and_(moved, word(_SIGN_AND_MAGNITUDE)), single)
        return builder.fmul(value, single(_HALF_TO_SINGLE))

    return types.float32(types.int16), generate


@intrinsic
def _add(context: Any, total: Any, term: Any) -> Any:
    """A sum that the compiler may reorder, as it must to vectorise a loop over it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=("reassoc",))

    return types.float32(types.float32, types.float32), generate


@intrinsic
def _dot(context: Any, sketches: Any, row: Any, query: Any) -> Any:
    """A row of int8 times an int16 query, as one vector operation: a loop takes twice as long."""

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
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [products])

    return types.int32(sketches, row, query), generate


@intrinsic
def _prefetch(context: Any, sketches: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, array = ir.IntType(32), context.make_array(signature.args[0])
        start = builder.bitcast(array(context, builder, arguments[0]).data, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, word, word, word])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        first = builder.mul(arguments[1], arguments[1].type(WIDTH))
        for line in range(0, WIDTH, 64):
            address = builder.gep(start, [builder.add(first, first.type(line))])
            builder.call(prefetch, [address, word(0), word(3), word(1)])

    return types.void(sketches, row), generate


@routine
def _closeness(x: np.ndarray, mean: np.ndarray, exponent: float) -> float:
    """e(x) of `Fusion`."""
    total = np.float32(0)
    for j in range(len(x)):
        total = _add(total, (x[j] - mean[j]) * (x[j] - mean[j]))
    return math.exp(total * exponent)


@kernel
def aim(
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


@kernel
def add_scores(
    halves: np.ndarray,
    query: np.ndarray,
    share: float,
    weights: np.ndarray,
    bounds: np.ndarray,
    mean: np.ndarray,
    constants: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add one example's `share` to `out`: each row's fused score, then its score in each view.

    `halves` are float16 rows seen as int16: converting them in NumPy would cost more than all this.
    """
    for view in range(len(constants)):
        exponent, c = -0.5 / constants[view, 0] ** 2, constants[view, 1]
        start, stop = bounds[view], bounds[view + 1]
        y, centre = query[start:stop], mean[start:stop]
        own = _closeness(y, centre, exponent)
        for i in range(len(halves)):
            x = halves[i, start:stop]
            to_query = to_mean = np.float32(0)
            for j in range(len(x)):
                value = _from_half(x[j])
                to_query = _add(to_query, (value - y[j]) * (value - y[j]))
                to_mean = _add(to_mean, (value - centre[j]) * (value - centre[j]))
            other = math.exp(to_mean * exponent)
            centred = math.exp(to_query * exponent) - c * (own + other - c)
            squares = (1 + c * (c - 2 * own)) * (1 + c * (c - 2 * other))
            score = share * min(centred / math.sqrt(squares), 1.0)
            out[i, 0] += weights[view] * score
            out[i, 1 + view] += score


@kernel
def plan_scan(
    point: np.ndarray, cells: np.ndarray, by_cell: np.ndarray, wanted: int, query: np.ndarray
) -> Any:
    """How many of the `cells` hold `wanted` rows, how many they hold, and the step of `query`.

    `query` is filled with the point as int16.
    """
    largest = np.float32(1e-20)
    for value in point:
        largest = max(largest, abs(value))
    step = largest / np.float32(32000)
    for j in range(len(point)):
        query[j] = point[j] / step
    taken = total = 0
    while taken < len(cells) and total < wanted:
        total += by_cell[cells[taken]]
        taken += 1
    return taken, total, step


@kernel
def scan_cells(
    sketches: np.ndarray,
    terms: np.ndarray,
    first_row: int,
    rows: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
    query: np.ndarray,
    step: float,
    out: np.ndarray,
    filled: int,
) -> Any:
    """Compare the query with a part's `rows` in some cells; return how far `out` is filled then.

    An entry of `out` sorts best first: its high half is the negated score, its low half the row.
    """
    first = filled
    for cell in cells:
        listed = rows[starts[cell] : starts[cell + 1]]
        entries = out[filled : filled + len(listed)]
        for i in range(len(listed)):
            entries[i] = listed[i] - first_row
        filled += len(listed)
    entries, factor = out[first:filled], np.float32(step)
    for i in range(len(entries)):
        _prefetch(sketches, entries[np.uint64(min(i + _AHEAD, len(entries) - 1))])
        row = np.uint64(entries[i])
        loss = terms[row, 1] - np.float32(_dot(sketches, row, query)) * factor * terms[row, 0]
        bits = np.int64(np.float32(loss).view(np.int32))
        entries[i] += ((bits ^ (bits >> 31) & 0x7FFFFFFF) << 32) + first_row
    return filled
