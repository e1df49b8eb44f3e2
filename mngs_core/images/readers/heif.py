"""HEIC and AVIF, and the properties in their shared container that Pillow does not report."""

import struct
from collections.abc import Iterator
from dataclasses import replace

from PIL import Image

from mngs_core.images.formats import format_of
from mngs_core.images.frame import Frame, Needed
from mngs_core.images.readers.pillow import load_frame, open_image

Properties = list[tuple[bytes, memoryview]]
"""The boxes that describe the primary image, each with its name."""


def read(data: bytes, needed: Needed) -> Frame:
    if format_of(data) == "HEIC":
        frame = load_frame(data, "HEIC", needed)
        return replace(frame, bit_depth=frame.image.info["bit_depth"])
    width, height = open_image(data, "AVIF").size
    if Image.MAX_IMAGE_PIXELS and 2 * width * height > Image.MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError  # its decoder would report this as damage
    frame, properties = load_frame(data, "AVIF", needed), dict(_properties(data))
    if depths := properties.get(b"pixi", b"")[5:]:
        frame = replace(frame, bit_depth=max(depths))
    if box := _crop_box(properties.get(b"clap", b""), frame.stored_size):
        cropped = Image.new(frame.image.mode, (box[2] - box[0], box[3] - box[1]))
        cropped.paste(frame.image, (-box[0], -box[1]))
        return replace(frame, image=cropped, stored_size=cropped.size)
    return frame


def _properties(data: bytes) -> Properties:
    try:
        return list(_primary_properties(memoryview(data)))
    except (LookupError, struct.error):  # an animation need not have a primary image
        return []


def _crop_box(
    aperture: bytes | memoryview, size: tuple[int, int]
) -> tuple[int, int, int, int] | None:
    """Left, top, right and bottom of the crop ("clean aperture"), before any rotation."""
    try:
        numbers = struct.unpack(">IIIIiIiI", aperture)
        width, height, right, down = (numbers[i] / numbers[i + 1] for i in range(0, 8, 2))
    except (struct.error, ZeroDivisionError):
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
