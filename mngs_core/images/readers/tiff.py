"""TIFF: telling it from camera RAW, counting its pages, and the layouts that Pillow cannot read."""

import io
import logging
import struct
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import ImageChops, ImageFile
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from mngs_core.errors import ImageError
from mngs_core.images import color
from mngs_core.images.formats import MAX_FILE_BYTES
from mngs_core.images.frame import Frame, Needed, check_size
from mngs_core.images.metadata import Metadata
from mngs_core.images.metadata.exif import as_tuple, read_directory
from mngs_core.images.readers.pillow import from_image, open_image, raw_mode, with_low_bytes

_PHOTOMETRIC, _XMP, _IPTC, _PROFILE = 262, 700, 33723, 34675
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE = 0, 1, 2, 3
_SUBFILE_TYPE, _OVERVIEW_OR_MASK = 254, 0b101
_EXTRA_SAMPLES, _NO_DATA = 338, 42113
_WIDTH, _BITS, _COMPRESSION, _SAMPLES, _PLANAR, _SUB_DIRECTORIES = 256, 258, 259, 277, 284, 330
_PREDICTOR, _SAMPLE_FORMAT, _DNG_VERSION = 317, 339, 50706
_SIGNED = 2
_PLAIN_COMPRESSIONS = (1, 8, 32946)  # none, and both codes of Deflate
_SENSOR_DATA = (32803, 34892)  # a colour filter array, and linear raw values
_OFFSETS_AND_LENGTHS = ((273, 279), (324, 325))  # of strips, and of tiles

# Without a handler, tifffile's remarks on tags that are not used here would be printed.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read(data: bytes, needed: Needed) -> Frame:
    tags = read_directory(data)
    if _WIDTH not in tags:
        raise ImageError("truncated or damaged TIFF file: its directory is missing")
    _check_complete(tags, len(data))
    bit_depth, no_data = max(_values(tags, _BITS), default=1), _no_data(tags)
    has_gaps = no_data is not None and (bit_depth > 8 or _SIGNED in _values(tags, _SAMPLE_FORMAT))
    image, layout = (None, "") if has_gaps or _pillow_misreads(tags) else _load(data)
    metadata = replace(read_metadata(data, tags), iptc=image if _IPTC in tags else None)
    if image is None:
        shown, deep = color.from_array(_read_array(data), no_data=no_data), True
    else:
        shown, deep = with_low_bytes(image, layout, data), image.mode.startswith(("I", "F"))
    if deep and tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:
        shown = ImageChops.invert(color.resizable(shown))
    white = color.mask_white(shown, only_flat=False, no_data=no_data) if bit_depth == 8 else 255
    alpha_bands = np.count_nonzero(_values(tags, _EXTRA_SAMPLES))
    has_palette = tags.get(_PHOTOMETRIC) == _PALETTE
    return replace(
        from_image(shown, "TIFF"),
        metadata=metadata,
        # For this format alone, Pillow has applied it.
        orientation=metadata.orientation if image is None else 1,
        profile=tags.get(_PROFILE),
        bands=3 if has_palette else tags.get(_SAMPLES, 1) - int(alpha_bands),
        bit_depth=8 if has_palette else bit_depth,
        white=white,
        patch_level=int(has_gaps or white != 255 or (image is None and _needs_imagecodecs(tags))),
        count_frames=lambda: _count_pages(data),
    )


def _load(data: bytes) -> tuple[ImageFile.ImageFile | None, str]:
    """Return the image and its layout, or None if Pillow fails on the tags and not the pixels."""
    try:
        image = open_image(data, "TIFF")
        layout = raw_mode(image)
        image.load()
    except SyntaxError, ValueError, TypeError, LookupError, AttributeError, struct.error:
        return None, ""
    return image, layout


def _no_data(tags: Directory) -> float | None:
    """Return the value that marks gaps in a map, as GDAL declares it."""
    with suppress(LookupError, ValueError):
        return float(str(_values(tags, _NO_DATA)[0]).strip("\0 "))
    return None


def read_metadata(data: bytes, tags: Directory) -> Metadata:
    """Return the metadata of a file that is laid out as TIFF, given its first directory."""
    xmp = next(iter(_values(tags, _XMP)), None)
    return Metadata(data, xmp.encode("latin-1") if isinstance(xmp, str) else xmp)


def _count_pages(data: bytes) -> int:
    """Count the pages, without the overviews and masks that maps and scans add to them."""
    pages, seen, tags = 1, set(), read_directory(data)
    while tags.next and tags.next not in seen:
        seen.add(tags.next)
        tags = read_directory(data, tags.next)
        pages += not tags.get(_SUBFILE_TYPE, 0) & _OVERVIEW_OR_MASK
    return pages


def is_camera_raw(data: bytes) -> bool:
    """Whether this TIFF holds sensor data. Its first page is then at best a tiny preview."""
    tags = read_directory(data)
    if data[8:10] == b"CR" or data[8:12] == b"IIII" or _DNG_VERSION in tags:
        return True
    children = [read_directory(data, offset) for offset in _values(tags, _SUB_DIRECTORIES)[:8]]
    return any(each.get(_PHOTOMETRIC) in _SENSOR_DATA for each in (tags, *children))


def _check_complete(tags: Directory, length: int) -> None:
    """Refuse a truncated file here, since libtiff would print its complaint."""
    for offsets, lengths in _OFFSETS_AND_LENGTHS:
        pieces = zip(_values(tags, offsets), _values(tags, lengths), strict=False)
        if tags.get(_COMPRESSION, 1) != 1 and any(start + size > length for start, size in pieces):
            raise ImageError("truncated TIFF file")


def _pillow_misreads(tags: Directory) -> bool:
    """Whether tifffile is the better reader.

    With Pillow, planes of deep colour come out as noise or lose their low bytes, signed and
    32-bit samples wrap around or keep the wrong byte order, and many bands log an error.
    """
    samples, bits = tags.get(_SAMPLES, 1), max(_values(tags, _BITS), default=1)
    deep_planes = samples > 1 and tags.get(_PLANAR) == 2 and bits > 8
    signed = _SIGNED in _values(tags, _SAMPLE_FORMAT)
    return samples > 6 or deep_planes or signed or bits > 16


def _needs_imagecodecs(tags: Directory) -> bool:
    """Before patch level 1, Pillow read such a file even where it misreads it."""
    return tags.get(_COMPRESSION, 1) not in _PLAIN_COMPRESSIONS or tags.get(_PREDICTOR, 1) >= 3


def _read_array(data: bytes) -> np.ndarray:
    """The first page as (height, width, bands); of many bands, the first three."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        check_size(page.imagewidth, page.imagelength)
        if page.nbytes > MAX_FILE_BYTES:
            raise ImageError(f"its samples fill more than the limit of {MAX_FILE_BYTES >> 30} GiB")
        # Planes, depth, height, width, samples: either planes or samples is 1.
        values = np.moveaxis(page.asarray(squeeze=False, maxworkers=1)[:, 0], 0, -1)
        values = values.reshape(page.imagelength, page.imagewidth, -1)
        if page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB):
            raise ImageError("a TIFF file with such samples must be grey or RGB")
        if values.shape[2] in (2, 4) and any(page.extrasamples):
            return values
        return values[..., : 3 if values.shape[2] >= 3 else 1]


def _values(tags: Directory, tag: int) -> tuple[Any, ...]:
    return as_tuple(tags.get(tag, ()))
