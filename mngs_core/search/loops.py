"""The two inner loops of a search, compiled."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mngs_core.search.sketches import WIDTH
from mngs_core.views.jit import kernel

# A float16's bits, moved into a float32's places, are short by this power of two.
_HALF_TO_SINGLE = 2.0**112
_SIGN_AND_MAGNITUDE = 0x8FFFE000 - 2**32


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


@kernel
def squared_distances(
    halves: np.ndarray, bounds: np.ndarray, query: np.ndarray, mean: np.ndarray, out: np.ndarray
) -> None:
    """Fill out[0] and out[1], (n, n_views), with each view's distance to `query` and to `mean`.

    `halves` are float16 rows seen as int16: converting them in NumPy would cost more than all this.
    """
    for i in range(len(halves)):
        for view in range(len(bounds) - 1):
            start, stop = bounds[view], bounds[view + 1]
            x, y, centre = halves[i, start:stop], query[start:stop], mean[start:stop]
            to_query = to_mean = np.float32(0)
            for j in range(len(x)):
                value = _from_half(x[j])
                to_query = _add(to_query, (value - y[j]) * (value - y[j]))
                to_mean = _add(to_mean, (value - centre[j]) * (value - centre[j]))
            out[0, i, view], out[1, i, view] = to_query, to_mean


@kernel
def scan_cells(
    part: tuple[np.ndarray, np.ndarray, np.ndarray],
    first_row: int,
    cells: np.ndarray,
    allowed: np.ndarray,
    query: tuple[np.ndarray, np.float32],
    scores: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Offer a part's allowed rows in these cells to `scores` and `rows`, a heap of the best.

    The query is int16 values and their step.
    """
    (sketches, terms, starts), (values, step) = part, query
    for cell in cells:
        for i in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            if not allowed[np.uint64(first_row) + i]:
                continue
            score = np.float32(_dot(sketches, i, values)) * step * terms[i, 0] - terms[i, 1]
            if score <= scores[0]:
                continue
            at = 0
            while 2 * at + 1 < len(scores):
                child = 2 * at + 1
                if child + 1 < len(scores) and scores[child + 1] < scores[child]:
                    child += 1
                if scores[child] >= score:
                    break
                scores[at], rows[at] = scores[child], rows[child]
                at = child
            scores[at], rows[at] = score, first_row + np.int64(i)
