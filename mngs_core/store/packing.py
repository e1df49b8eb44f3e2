"""Scalar quantization of feature rows: each view as float16, or as codes of 8 or 4 bits.

A quantized view is a float32 step and then its codes, and a value is ``step * (code - zero)``.
Each row has its own steps, so its bytes depend on no other row. A step has so few significant
bits that every value is exactly a float16: unpacking rounds nothing, and packing again changes
nothing.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, Self

import numpy as np

from mngs_core.store.bundle import Record

FEATURE_TYPE = np.dtype(np.float16)
STEP_BYTES = 4
_HALF_SIGNIFICANT_BITS = 11
_SMALLEST_NORMAL_HALF = np.float32(2.0**-14)
# Times this, a float32 has the exponent of the float16 of its value, 13 bits further up.
_SINGLE_TO_HALF = np.float32(2.0**-112)


class Code(NamedTuple):
    """How the values of one view are stored."""

    bits: Literal[4, 8, 16]
    zero: int = 0
    """The code of the value 0."""


HALF, SIGNED_BYTE, BYTE, NIBBLE = Code(16), Code(8, 128), Code(8), Code(4)


class Packing(Record):
    """The layout of a stored row.

    With 4 bits, the first half of a view's columns lies in the low halves of its bytes.
    """

    widths: tuple[int, ...]
    codes: tuple[Code, ...]

    @classmethod
    def of(cls, widths: Iterable[int], codes: Iterable[Code] | None = None) -> Self:
        """Without `codes`, every view is float16."""
        widths = tuple(widths)
        return cls(widths=widths, codes=tuple(codes or [HALF] * len(widths)))

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def is_plain(self) -> bool:
        """Whether a row is nothing but its float16 values."""
        return set(self.codes) == {HALF}

    @property
    def size(self) -> int:
        """The bytes of a row."""
        return max((data.stop for _, data, _ in self._views()), default=0)

    @property
    def table(self) -> np.ndarray:
        """Each view's first byte of values, bits and zero, (n_views, 3), for compiled code."""
        return np.array([(data.start, *code) for _, data, code in self._views()], np.int64)

    def pack(self, features: np.ndarray) -> np.ndarray:
        """Return rows of features, (n, width), as uint8 (n, size)."""
        features = np.ascontiguousarray(features, FEATURE_TYPE)
        rows = np.empty((len(features), self.size), np.uint8)
        for columns, data, code in self._views():
            if code == HALF:
                rows[:, data] = features[:, columns].view(np.uint8)
                continue
            steps, codes = _quantize(features[:, columns].astype(np.float32), code)
            if code == NIBBLE:
                low, high = np.hsplit(codes, 2)
                codes = low | high << 4
            rows[:, data.start - STEP_BYTES : data.start] = steps.view(np.uint8)
            rows[:, data] = codes
        return rows

    def unpack(self, rows: np.ndarray, wanted: slice = slice(None)) -> np.ndarray:
        """Return the float16 features of packed rows, or just the `wanted` columns."""
        if self.is_plain:
            return rows.view(FEATURE_TYPE)[:, wanted]
        halves = np.empty((len(rows), self.width), np.uint16)
        first, stop, _ = wanted.indices(self.width)
        for columns, data, code in self._views():
            if columns.stop <= first or stop <= columns.start:
                continue
            if code == HALF:
                halves[:, columns] = rows[:, data].view(np.uint16)
                continue
            codes = rows[:, data]
            values = (np.hstack([codes & 15, codes >> 4]) if code == NIBBLE else codes).astype("f4")
            steps = rows[:, data.start - STEP_BYTES : data.start].view(np.float32)
            if code.zero:
                halves[:, columns].view(FEATURE_TYPE)[:] = (values - code.zero) * steps
            else:  # three times as fast as NumPy's conversion, which would have to round
                values *= steps * _SINGLE_TO_HALF
                np.right_shift(values.view(np.uint32), 13, out=halves[:, columns], casting="unsafe")
        return halves.view(FEATURE_TYPE)[:, wanted]

    def round(self, features: np.ndarray) -> np.ndarray:
        """Return the features as they would be read back."""
        return self.unpack(self.pack(features))

    def _views(self) -> Iterator[tuple[slice, slice, Code]]:
        """Yield each view's columns, the bytes of its values, and its code."""
        column = end = 0
        for width, code in zip(self.widths, self.codes, strict=True):
            start = end + (0 if code == HALF else STEP_BYTES)
            end = start + width * code.bits // 8
            yield slice(column, column + width), slice(start, end), code
            column += width


def _quantize(values: np.ndarray, code: Code) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's step, float32 (n, 1), and its codes. `values` is overwritten."""
    top = 2**code.bits - 1 - code.zero
    peaks = (np.abs(values) if code.zero else values).max(axis=1, keepdims=True)
    steps = _steps_from(peaks / top, code.bits)
    # Where the rounded peak fits a smaller step, a second packing would take that one.
    steps = _steps_from(np.rint(peaks / steps) * steps / top, code.bits)
    values /= steps
    np.rint(values, out=values).clip(-top if code.zero else 0, top, out=values)
    values += code.zero
    return steps, values.astype(np.uint8)


def _steps_from(least: np.ndarray, bits: int) -> np.ndarray:
    """Round up to the next number whose product with any code is a float16."""
    fractions, exponents = np.frexp(np.maximum(least, _SMALLEST_NORMAL_HALF))
    significant = _HALF_SIGNIFICANT_BITS - bits
    return np.ldexp(np.ceil(fractions * 2**significant), exponents - significant)
