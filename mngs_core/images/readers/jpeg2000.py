"""JPEG 2000, decoded at the lowest of its resolutions that is large enough."""

import math
from contextlib import suppress
from dataclasses import replace

from mngs_core.images.frame import Frame, Needed
from mngs_core.images.readers.boxes import read_boxes
from mngs_core.images.readers.pillow import from_image, open_image

_CODESTREAM, _DEPTH_AT = b"\xff\x4f\xff\x51", 42
# Encoders write five halvings by default.
_MAX_HALVINGS = 5
_ICC_METHODS = (b"\2", b"\3")


def read(data: bytes, needed: Needed) -> Frame:
    size = open_image(data, "JPEG2000").size
    room = min(side / least for side, least in zip(size, needed(size), strict=True))
    for halvings in range(min(int(math.log2(room)), _MAX_HALVINGS), 0, -1):
        # The file may have fewer resolutions, and Pillow rounds some reduced sizes wrongly.
        with suppress(OSError):
            return _load(data, halvings)
    return _load(data, 0)


def _load(data: bytes, halvings: int) -> Frame:
    image = open_image(data, "JPEG2000")
    width, height = image.size
    image.reduce = halvings  # type: ignore[assignment, method-assign]
    image.load()
    return replace(
        from_image(image, "JPEG2000"),
        stored_size=(width, height),
        bit_depth=(data[data.index(_CODESTREAM) + _DEPTH_AT] & 0x7F) + 1,
        profile=_profile(data),
    )


def _profile(data: bytes) -> bytes | None:
    header = b"" if data.startswith(_CODESTREAM) else dict(read_boxes(data)).get(b"jp2h", b"")
    color = bytes(dict(read_boxes(header)).get(b"colr", b""))
    return color[3:] if color.startswith(_ICC_METHODS) else None
