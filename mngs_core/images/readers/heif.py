"""HEIC and AVIF, and the properties in their shared container that Pillow does not report."""

import struct
from collections.abc import Iterator
from dataclasses import replace

from PIL import Image

from mngs_core.images.cicp import Cicp, choose_profile
from mngs_core.images.formats import format_of
from mngs_core.images.frame import Frame, Needed
from mngs_core.images.metadata import Metadata
from mngs_core.images.readers.boxes import read_boxes
from mngs_core.images.readers.pillow import load_frame, open_image

Properties = dict[bytes, bytes]
"""The boxes that describe the primary image, by name. One of colour goes by its kind."""

_EXIF_IN_AVIF_INFO = 4


def read(data: bytes, needed: Needed) -> Frame:
    load = _load_heic if format_of(data) == "HEIC" else _load_avif
    properties = _properties(data)
    try:
        frame, exif = load(data, needed, properties)
    except SyntaxError, ValueError, OSError, RuntimeError, TypeError, struct.error:
        if (bare := _without_exif(data)) == data:
            raise
        frame, exif = load(bare, needed, properties)
        frame = replace(frame, metadata=replace(frame.metadata, incomplete=True))
    is_rotated = any(properties.get(b"irot", b"")) or b"imir" in properties
    if not is_rotated and (orientation := _exif_orientation(Metadata(exif), frame)) != 1:
        frame = replace(frame, orientation=orientation, patch_level=1)
    code_points = properties.get(b"nclx", b"")[:4]
    cicp = Cicp(*struct.unpack(">HH", code_points)) if len(code_points) == 4 else None
    if isinstance(profile := choose_profile(frame.image.info.get("icc_profile"), cicp), Cicp):
        frame = replace(frame, profile=profile, patch_level=1)
    return frame


def _load_heic(data: bytes, needed: Needed, properties: Properties) -> tuple[Frame, bytes | None]:
    """Return the frame, and its EXIF before the plug-in resets the orientation in it."""
    from pillow_heif import open_heif

    frame = load_frame(data, "HEIC", needed)
    info = frame.image.info
    exif = open_heif(data).info["exif"] if info.get("original_orientation") else None
    return replace(frame, bit_depth=info["bit_depth"]), exif


def _load_avif(data: bytes, needed: Needed, properties: Properties) -> tuple[Frame, bytes | None]:
    """Return the frame, and its EXIF before Pillow puts the container's orientation in it."""
    image = open_image(data, "AVIF")
    if Image.MAX_IMAGE_PIXELS and 2 * image.width * image.height > Image.MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError  # its decoder would report this as damage
    frame = load_frame(data, "AVIF", needed)
    if depths := properties.get(b"pixi", b"")[5:]:
        frame = replace(frame, bit_depth=max(depths))
    if box := _crop_box(properties.get(b"clap", b""), frame.stored_size):
        cropped = Image.new(frame.image.mode, (box[2] - box[0], box[3] - box[1]))
        cropped.paste(frame.image, (-box[0], -box[1]))
        cropped.info = frame.image.info
        frame = replace(frame, image=cropped, stored_size=cropped.size)
    return frame, image._decoder.get_info()[_EXIF_IN_AVIF_INFO]  # type: ignore[attr-defined]


def _exif_orientation(metadata: Metadata, frame: Frame) -> int:
    """Return EXIF's orientation, unless a converter has rotated the pixels and left the tag."""
    if metadata.orientation == 1:
        return 1
    width, height = frame.stored_size
    is_stale = width != height and metadata.recorded_size == (height, width)
    return 1 if is_stale else metadata.orientation


def _without_exif(data: bytes) -> bytes:
    """Give the EXIF item a type that decoders pass over."""
    items = data.find(b"iinf")
    end = items - 4 + int.from_bytes(data[items - 4 : items]) if items >= 4 else 0
    return data[:end].replace(b"Exif", b"skip") + data[end:]


def _properties(data: bytes) -> Properties:
    try:
        boxes = [(name, bytes(body)) for name, body in _primary_properties(memoryview(data))]
    except LookupError, struct.error:  # an animation need not have a primary image
        return {}
    return dict((body[:4], body[4:]) if name == b"colr" else (name, body) for name, body in boxes)


def _crop_box(aperture: bytes, size: tuple[int, int]) -> tuple[int, int, int, int] | None:
    """Left, top, right and bottom of the crop ("clean aperture"), before any rotation."""
    try:
        numbers = struct.unpack(">IIIIiIiI", aperture)
        width, height, right, down = (numbers[i] / numbers[i + 1] for i in range(0, 8, 2))
    except struct.error, ZeroDivisionError:
        return None
    # The offsets lead from the centre of the image to the centre of the crop.
    left, top = int((size[0] - width) / 2 + right), int((size[1] - height) / 2 + down)
    box = left, top, left + round(width), top + round(height)
    inside = 0 <= box[0] < box[2] <= size[0] and 0 <= box[1] < box[3] <= size[1]
    return box if inside else None


def _primary_properties(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    meta = dict(read_boxes(dict(read_boxes(data))[b"meta"][4:]))
    primary = int.from_bytes(meta[b"pitm"][4:])
    tables = dict(read_boxes(meta[b"iprp"]))
    properties, links = list(read_boxes(tables[b"ipco"])), tables[b"ipma"]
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
