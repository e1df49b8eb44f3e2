"""TIFF's directories: telling camera RAW from TIFF, and the layouts that Pillow cannot read."""

import io

import numpy as np
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from mngs_core.errors import ImageError
from mngs_core.images.formats import MAX_FILE_BYTES
from mngs_core.images.frame import check_size

PHOTOMETRIC, PROFILE = 262, 34675
WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2

_WIDTH, _BITS, _COMPRESSION, _SAMPLES, _PLANAR, _SUB_DIRECTORIES = 256, 258, 259, 277, 284, 330
_PREDICTOR, _SAMPLE_FORMAT, _DNG_VERSION = 317, 339, 50706
_SIGNED = 2
_PLAIN_COMPRESSIONS = (1, 8, 32946)  # none, and both codes of Deflate
_SENSOR_DATA = (32803, 34892)  # a colour filter array, and linear raw values
_OFFSETS_AND_LENGTHS = ((273, 279), (324, 325))  # of strips, and of tiles


def first_directory(data: bytes) -> Directory:
    tags = _directory(data, None)
    if _WIDTH not in tags:
        raise ImageError("truncated or damaged TIFF file: its directory is missing")
    return tags


def is_camera_raw(data: bytes) -> bool:
    """Whether this TIFF holds sensor data. Its first page is then at best a tiny preview."""
    tags = _directory(data, None)
    if data[8:10] == b"CR" or data[8:12] == b"IIII" or _DNG_VERSION in tags:
        return True
    children = [_directory(data, offset) for offset in _numbers(tags, _SUB_DIRECTORIES)[:8]]
    return any(each.get(PHOTOMETRIC) in _SENSOR_DATA for each in (tags, *children))


def check_complete(tags: Directory, length: int) -> None:
    """Refuse a truncated file here, since libtiff would print its complaint."""
    for offsets, lengths in _OFFSETS_AND_LENGTHS:
        pieces = zip(_numbers(tags, offsets), _numbers(tags, lengths), strict=False)
        if tags.get(_COMPRESSION, 1) != 1 and any(start + size > length for start, size in pieces):
            raise ImageError("truncated TIFF file")


def pillow_misreads(tags: Directory) -> bool:
    """Whether tifffile, which alone knows fewer compressions, is the better reader.

    With Pillow, planes of deep colour come out as noise or lose their low bytes, signed and
    32-bit samples wrap around or keep the wrong byte order, and many bands log an error.
    """
    samples, bits = tags.get(_SAMPLES, 1), max(_numbers(tags, _BITS), default=1)
    deep_planes = samples > 1 and tags.get(_PLANAR) == 2 and bits > 8
    signed = _SIGNED in _numbers(tags, _SAMPLE_FORMAT)
    plain = tags.get(_COMPRESSION, 1) in _PLAIN_COMPRESSIONS and tags.get(_PREDICTOR, 1) < 3
    return samples > 6 or (plain and (deep_planes or signed or bits > 16))


def read_array(data: bytes) -> np.ndarray:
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
        if page.photometric not in (WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB):
            raise ImageError("a TIFF file with such samples must be grey or RGB")
        if values.shape[2] in (2, 4) and any(page.extrasamples):
            return values
        return values[..., : 3 if values.shape[2] >= 3 else 1]


def _directory(data: bytes, offset: int | None) -> Directory:
    # Pillow recognises BigTIFF only by its little-endian signature.
    header = b"II+\0" + data[4:16] if b"+" in data[2:4] else data[:8]
    tags = Directory(header, prefix=data[:2])
    stream = io.BytesIO(data)
    stream.seek(tags.next if offset is None else offset)
    tags.load(stream)
    return tags


def _numbers(tags: Directory, tag: int) -> tuple[int, ...]:
    value = tags.get(tag, ())
    return value if isinstance(value, tuple) else (value,)
