"""The header of a JPEG XL codestream (ISO/IEC 18181-1), which the decoder does not report."""

from dataclasses import dataclass

from mngs_core.images.cicp import LINEAR, SRGB_PRIMARIES, SRGB_TRANSFER, Cicp

# A variable field is two bits that choose one of four (offset, bits) pairs, and then those bits.
_Choices = tuple[tuple[int, int], ...]
_SIDE = ((1, 9), (1, 13), (1, 18), (1, 30))
_PREVIEW_EIGHTHS = ((16, 0), (32, 0), (1, 5), (33, 9))
_PREVIEW_SIDE = ((1, 6), (65, 8), (321, 10), (1345, 12))
_ANIMATION = (
    ((100, 0), (1000, 0), (1, 10), (1, 30)),
    ((1, 0), (1001, 0), (1, 8), (1, 10)),
    ((0, 0), (0, 3), (0, 16), (0, 32)),
)
_INTEGER_DEPTH = ((8, 0), (10, 0), (12, 0), (1, 6))
_FLOAT_DEPTH = ((32, 0), (16, 0), (24, 0), (1, 6))
_EXTRA_CHANNELS = ((0, 0), (1, 0), (2, 4), (1, 12))
_ENUM = ((0, 0), (1, 0), (2, 4), (18, 6))
_SHIFT = ((0, 0), (3, 0), (4, 0), (1, 3))
_NAME_LENGTH = ((0, 0), (0, 4), (16, 5), (48, 10))
_FILTER_CHANNEL = ((1, 0), (0, 2), (3, 4), (19, 8))
_CHROMATICITY = ((0, 19), (0, 19), (0, 20), (0, 21))

_ASPECT_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}
_ALPHA, _SPOT_COLOR, _FILTER_ARRAY = 0, 2, 5
_RGB, _XYB, _CUSTOM = 0, 2, 2
_P3, _DISPLAY_P3 = 11, 12  # JPEG XL codes the white point apart, so it has one number for both
_MAX_HEADER_BYTES = 4096


@dataclass(frozen=True)
class Header:
    size: tuple[int, int]
    is_animated: bool = False
    bit_depth: int = 8
    cicp: Cicp | None = None
    """Of the samples that the decoder returns."""


class _Bits:
    def __init__(self, data: bytes | memoryview) -> None:
        self._rest = int.from_bytes(data, "little")

    def take(self, count: int = 1) -> int:
        value = self._rest & ((1 << count) - 1)
        self._rest >>= count
        return value

    def field(self, choices: _Choices) -> int:
        offset, count = choices[self.take(2)]
        return offset + self.take(count)


def read_header(codestream: bytes | memoryview) -> Header:
    bits = _Bits(codestream[2:_MAX_HEADER_BYTES])
    size, is_animated = _size(bits), False
    if bits.take():  # all defaults
        return Header(size)
    if bits.take():
        bits.take(3)  # the orientation, which the decoder applies
        if bits.take():  # a size for display
            _size(bits)
        if bits.take():
            _skip_preview(bits)
        if is_animated := bool(bits.take()):
            for choices in _ANIMATION:
                bits.field(choices)
            bits.take()
    bit_depth = _bit_depth(bits)
    bits.take()
    for _ in range(bits.field(_EXTRA_CHANNELS)):
        _skip_extra_channel(bits)
    return Header(size, is_animated, bit_depth, _color(bits))


def _size(bits: _Bits) -> tuple[int, int]:
    in_eighths = bits.take()

    def side() -> int:
        return 8 * (bits.take(5) + 1) if in_eighths else bits.field(_SIDE)

    height = side()
    if ratio := _ASPECT_RATIOS.get(bits.take(3)):
        return height * ratio[0] // ratio[1], height
    return side(), height


def _skip_preview(bits: _Bits) -> None:
    choices = _PREVIEW_EIGHTHS if bits.take() else _PREVIEW_SIDE
    bits.field(choices)
    if not bits.take(3):
        bits.field(choices)


def _bit_depth(bits: _Bits) -> int:
    is_float = bits.take()
    depth = bits.field(_FLOAT_DEPTH if is_float else _INTEGER_DEPTH)
    bits.take(4 if is_float else 0)
    return depth


def _skip_extra_channel(bits: _Bits) -> None:
    if bits.take():  # plain 8-bit alpha
        return
    kind = bits.field(_ENUM)
    _bit_depth(bits)
    bits.field(_SHIFT)
    bits.take(8 * bits.field(_NAME_LENGTH))
    bits.take({_ALPHA: 1, _SPOT_COLOR: 64}.get(kind, 0))
    if kind == _FILTER_ARRAY:
        bits.field(_FILTER_CHANNEL)


def _color(bits: _Bits) -> Cicp | None:
    is_lossy = bits.take()
    if bits.take():  # sRGB
        return None
    has_icc, space = bits.take(), bits.field(_ENUM)
    if has_icc:
        # Without colour management, libjxl gives lossy data in linear sRGB.
        return Cicp(SRGB_PRIMARIES, LINEAR) if is_lossy else None
    if space == _XYB:
        return None
    _enum_or_custom(bits, 2)  # the white point
    primaries = _enum_or_custom(bits, 6) if space == _RGB else SRGB_PRIMARIES
    transfer = SRGB_TRANSFER if bits.take() else bits.field(_ENUM)  # a plain gamma is near enough
    return Cicp(_DISPLAY_P3 if primaries == _P3 else primaries, transfer)


def _enum_or_custom(bits: _Bits, n_coordinates: int) -> int:
    value = bits.field(_ENUM)
    for _ in range(n_coordinates if value == _CUSTOM else 0):
        bits.field(_CHROMATICITY)
    return value
