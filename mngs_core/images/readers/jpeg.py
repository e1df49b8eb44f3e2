"""JPEG: the further images of an MPO file, and damage that leaves the pixels sound."""

import io
import random
import re
import struct
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace

from mngs_core.images.frame import Frame, Needed
from mngs_core.images.readers.pillow import load_frame, open_image

_START_OF_SCAN, _FILL = 0xDA, 0xFF
# APP1 to APP15 and comments. APP14 stays, like APP0, since both say how colour is coded.
_METADATA = {*range(0xE1, 0xF0), 0xFE} - {0xEE}
# What is dropped to get past a damaged segment, from the least loss to the greatest.
_DROPPED_IN_TURN = ((), (0xE2,), (0xED,), (0xE0,), (0xE1,), {*range(0xE0, 0xF0), 0xFE})
_CODEC_ERRORS = (OSError, SyntaxError, ValueError, IndexError, TypeError, struct.error)

_END, _PADDING = b"\xff\xd9", bytes(16)
_COEFFICIENTS = 64
_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")  # other than a restart, which lies within a scan
# Tables and scan headers are shorter than this. Random bytes that look like one rarely are.
_BETWEEN_SCANS, _MAX_TABLE_BYTES = (0xC4, 0xDA, 0xDB, 0xDD), 1024


def read(data: bytes, needed: Needed) -> Frame:
    try:
        # Zeros are what an interrupted download leaves, and they would decode as pixels.
        if data.endswith(_PADDING) and _walk_scans(data)[0] == len(data):
            raise OSError("truncated")
        frame = load_frame(data, "JPEG", needed)
    except _CODEC_ERRORS:
        if (repaired := _repair(data)) is None:
            raise
        frame = load_frame(repaired, "JPEG", needed)
        is_shorter = len(repaired) < len(data.rstrip(b"\0"))
        frame = replace(frame, metadata=replace(frame.metadata, incomplete=is_shorter))
    has_others = "mp" in frame.image.info
    return replace(frame, count_frames=lambda: _count_frames(data) if has_others else 1)


def without_metadata(data: bytes, markers: Container[int] = _METADATA) -> Iterator[memoryview]:
    """Yield the pieces of the file, less these segments. By default, its pixels remain."""
    view, start = memoryview(data), 2
    yield view[:start]
    while start + 4 < len(data) and data[start] == _FILL:
        marker = data[start + 1]
        if marker == _START_OF_SCAN:
            break
        length = 1 if marker == _FILL else 2 + int.from_bytes(view[start + 2 : start + 4])
        if marker not in markers:
            yield view[start : start + length]
        start += length
    yield view[start:]


def _repair(data: bytes) -> bytes | None:
    """Drop damaged metadata and add a missing end marker. Return None if pixels are missing."""
    candidates = (b"".join(without_metadata(data, markers)) for markers in _DROPPED_IN_TURN)
    opened = next(filter(_opens, candidates), None)
    if opened is None:
        return None
    end, finished = _walk_scans(opened)
    header = open_image(opened, "JPEG")
    if "progressive" in header.info and finished < _COEFFICIENTS * len(header.getbands()):
        return None
    image = opened[: min(end, len(opened.rstrip(b"\0")) + 2)]  # two zeros may be its own
    # The image is complete if nothing that follows it can change a pixel.
    noise = random.Random(0).randbytes(1024).replace(b"\xff", b"\0")
    more = b"".join(noise + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8))
    try:
        first, second = (open_image(image + tail, "JPEG").tobytes() for tail in (_END, more + _END))
    except _CODEC_ERRORS:
        return None
    return image + _END if first == second else None


def _opens(data: bytes) -> bool:
    try:
        return bool(open_image(data, "JPEG").tile)
    except _CODEC_ERRORS:
        return False


def _walk_scans(data: bytes) -> tuple[int, int]:
    """Return where the scans end, and how many coefficients they bring to full precision."""
    at, in_scans, finished = 2, False, 0
    while found := _MARKER.search(data, at):
        marker, length = found[0][1], int.from_bytes(data[found.end() : found.end() + 2])
        if in_scans and not (marker in _BETWEEN_SCANS and length < _MAX_TABLE_BYTES):
            return found.start(), finished
        at = found.end() + length
        if marker == _START_OF_SCAN and found.end() + 5 < at <= len(data):
            components, (first, last, precision) = data[found.end() + 2], data[at - 3 : at]
            finished += 0 if precision & 0x0F else components * (last - first + 1)
            in_scans = True
    return len(data), finished


def _count_frames(data: bytes) -> int:
    """Count the images that are like the first: previews, depth maps and gain maps are not."""
    from PIL.MpoImagePlugin import MpoImageFile

    count = 1
    # Editors keep the list of further images, and drop the images.
    with suppress(SyntaxError, ValueError, OSError):
        image = MpoImageFile(io.BytesIO(data))
        first = image.size, image.mode
        for number in range(1, image.n_frames):
            image.seek(number)
            count += (image.size, image.mode) == first
    return count
