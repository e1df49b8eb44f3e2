"""PNG: its deep colour, its transparent colour, and chunks that Pillow refuses."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from mngs_core.images import color
from mngs_core.images.cicp import Cicp, choose_profile
from mngs_core.images.frame import Frame, Needed
from mngs_core.images.metadata import MAX_BLOCK_BYTES, Metadata
from mngs_core.images.readers.pillow import from_image, open_image, raw_mode, with_low_bytes

_GREY_STEPS = {"L;2": 85, "L;4": 17}
_DEPTH_AT, _COLOR_TYPE_AT = 24, 25
_HAS_PALETTE, _HAS_COLOR = 1, 2
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"acTL", b"fcTL", b"IDAT", b"fdAT", b"IEND")
_NAME, _BODY = slice(4, 8), slice(8, -4)
_XMP_KEYWORD = b"XML:com.adobe.xmp\0"


def read(data: bytes, needed: Needed) -> Frame:
    try:
        frame = _load(data)
    except SyntaxError, ValueError, OSError, IndexError, struct.error:
        frame = _load_without_metadata(data)
    profile = choose_profile(frame.image.info.get("icc_profile"), _code_points(data))
    white = color.mask_white(frame.image, only_flat=True) if frame.bit_depth == 8 else 255
    is_patched = isinstance(profile, Cicp) or white != 255
    return replace(frame, profile=profile, white=white, patch_level=int(is_patched))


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


def _load_without_metadata(data: bytes) -> Frame:
    """Pillow refuses a file for one damaged chunk, or for a megabyte of text or profile."""
    chunks = list(_chunks(data))
    frame = _load(data[:8] + b"".join(one for one in chunks if one[_NAME] in _PIXEL_CHUNKS))
    exif = xmp = None
    for chunk in chunks:
        name, body = chunk[_NAME], bytes(chunk[_BODY])
        if name == b"eXIf":
            exif = body
        elif name == b"iCCP":
            frame.image.info["icc_profile"] = _inflate(body.partition(b"\0")[2][1:])
        elif name == b"iTXt" and body.startswith(_XMP_KEYWORD):
            # Two bytes on the compression, then the language and a translated keyword.
            fields = body.removeprefix(_XMP_KEYWORD)
            text = fields[2:].split(b"\0", 2)[-1]
            xmp = _inflate(text) if fields.startswith(b"\1") else text
    metadata = Metadata(exif, xmp, incomplete=True)
    return replace(frame, metadata=metadata, orientation=metadata.orientation)


def _inflate(packed: bytes) -> bytes | None:
    try:
        return zlib.decompressobj().decompress(packed, MAX_BLOCK_BYTES)
    except zlib.error:
        return None


def _code_points(data: bytes) -> Cicp | None:
    header = takewhile(lambda chunk: chunk[_NAME] != b"IDAT", _chunks(data))
    bodies = (chunk[_BODY] for chunk in header if chunk[_NAME] == b"cICP")
    return next((Cicp(body[0], body[1]) for body in bodies if len(body) == 4), None)


def _chunks(data: bytes) -> Iterator[memoryview]:
    """Yield each chunk whole: length, name, body and checksum."""
    view, start = memoryview(data), 8
    while start + 8 <= len(data):
        end = start + 12 + int.from_bytes(view[start : start + 4])
        yield view[start:end]
        start = end
