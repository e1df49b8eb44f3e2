"""PNG: its deep colour, its transparent colour, and chunks that Pillow refuses."""

import struct
from dataclasses import replace

from mngs_core.images.frame import Frame, Needed
from mngs_core.images.readers.pillow import from_image, open_image, raw_mode, with_low_bytes

_GREY_STEPS = {"L;2": 85, "L;4": 17}
_DEPTH_AT, _COLOR_TYPE_AT = 24, 25
_HAS_PALETTE, _HAS_COLOR = 1, 2


def read(data: bytes, needed: Needed) -> Frame:
    try:
        return _load(data)
    except ValueError:
        # Pillow refuses a megabyte of compressed text, which editors' histories do reach.
        frame = _load(_without_text(data))
        return replace(frame, metadata=replace(frame.metadata, incomplete=True))


def _load(data: bytes) -> Frame:
    image = open_image(data, "PNG")
    layout = raw_mode(image)
    image.load()
    if layout in _GREY_STEPS and "transparency" in image.info:
        # Pillow scales these pixels to 8 bits, but not their transparent colour.
        step = _GREY_STEPS[layout]
        if image.info["transparency"] * step <= 255:
            image.info["transparency"] *= step
    color_type, frames = data[_COLOR_TYPE_AT], getattr(image, "n_frames", 1)
    return replace(
        from_image(image, "PNG"),
        image=with_low_bytes(image, layout, data),
        bands=3 if color_type & _HAS_COLOR else 1,
        bit_depth=8 if color_type & _HAS_PALETTE else data[_DEPTH_AT],
        count_frames=lambda: frames,
    )


def _without_text(png: bytes) -> bytes:
    kept, start = [png[:8]], 8
    while start + 8 <= len(png):
        length, name = struct.unpack_from(">I4s", png, start)
        if name not in (b"zTXt", b"iTXt", b"tEXt"):
            kept.append(png[start : start + length + 12])
        start += length + 12
    return b"".join(kept)
