"""The boxes of which HEIC, AVIF, JPEG 2000 and JPEG XL files are made."""

import struct
from collections.abc import Iterator


def read_boxes(data: bytes | memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the name and the body of each box at one level."""
    rest = memoryview(data)
    while len(rest) >= 8:
        size, name = struct.unpack_from(">I4s", rest)
        header = 8
        if size == 1:
            size, header = int.from_bytes(rest[8:16]), 16
        if size < header:  # zero means "to the end of the file"
            size = len(rest)
        yield name, rest[header:size]
        rest = rest[size:]
