"""JPEG, with the further images of a multi-picture (MPO) file."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mngs_core.images.frame import Frame, Needed
from mngs_core.images.readers.pillow import load_frame

_START_OF_SCAN, _FILL = 0xDA, 0xFF
# APP1 to APP15 and comments. APP14 stays, like APP0, since both say how colour is coded.
_METADATA = {*range(0xE1, 0xF0), 0xFE} - {0xEE}


def read(data: bytes, needed: Needed) -> Frame:
    frame = load_frame(data, "JPEG", needed)
    has_others = "mp" in frame.image.info
    return replace(frame, count_frames=lambda: _count_frames(data) if has_others else 1)


def without_metadata(data: bytes) -> Iterator[memoryview]:
    """Yield the pieces of the file that decide its stored pixels."""
    view, start = memoryview(data), 2
    yield view[:start]
    while start + 4 < len(data) and data[start] == _FILL:
        marker = data[start + 1]
        if marker == _START_OF_SCAN:
            break
        length = 1 if marker == _FILL else 2 + int.from_bytes(view[start + 2 : start + 4])
        if marker not in _METADATA:
            yield view[start : start + length]
        start += length
    yield view[start:]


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
