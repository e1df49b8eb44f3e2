"""The crop of an AVIF file (its "clean aperture"), which Pillow does not report."""

import struct
from collections.abc import Iterator


def crop_box(data: bytes, size: tuple[int, int]) -> tuple[int, int, int, int] | None:
    """Left, top, right and bottom of the primary image's crop, before any rotation."""
    try:
        aperture = dict(_primary_properties(memoryview(data)))[b"clap"]
        numbers = struct.unpack(">IIIIiIiI", aperture)
        width, height, right, down = (numbers[i] / numbers[i + 1] for i in range(0, 8, 2))
    except (LookupError, struct.error, ZeroDivisionError):
        return None
    # The offsets lead from the centre of the image to the centre of the crop.
    left, top = int((size[0] - width) / 2 + right), int((size[1] - height) / 2 + down)
    box = left, top, left + round(width), top + round(height)
    inside = 0 <= box[0] < box[2] <= size[0] and 0 <= box[1] < box[3] <= size[1]
    return box if inside else None


def _primary_properties(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    meta = dict(_boxes(dict(_boxes(data))[b"meta"][4:]))
    primary = int.from_bytes(meta[b"pitm"][4:])
    tables = dict(_boxes(meta[b"iprp"]))
    properties, links = list(_boxes(tables[b"ipco"])), tables[b"ipma"]
    id_size, link_size = 4 if links[0] else 2, 2 if links[3] & 1 else 1
    start = 8
    while start < len(links):
        item = int.from_bytes(links[start : start + id_size])
        first = start + id_size + 1
        start = first + links[first - 1] * link_size
        if item == primary:
            for at in range(first, start, link_size):
                # The top bit marks a property as essential; the rest counts from 1.
                number = int.from_bytes(links[at : at + link_size]) % 2 ** (8 * link_size - 1)
                if number:
                    yield properties[number - 1]


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(data) >= 8:
        size, name = struct.unpack_from(">I4s", data)
        header = 8
        if size == 1:
            size, header = int.from_bytes(data[8:16]), 16
        if size < header:  # zero means "to the end of the file"
            size = len(data)
        yield name, data[header:size]
        data = data[size:]
