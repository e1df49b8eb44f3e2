"""Camera RAW, through LibRaw: its embedded preview, or else the developed sensor data."""

import io
from dataclasses import replace

import numpy as np
import rawpy

from mngs_core.errors import ImageError
from mngs_core.images import color
from mngs_core.images.formats import format_of
from mngs_core.images.frame import Frame, Needed, check_size
from mngs_core.images.metadata import Metadata, values
from mngs_core.images.metadata.exif import read_directory, values_of
from mngs_core.images.readers import jpeg, tiff
from mngs_core.images.readers.boxes import read_boxes
from mngs_core.images.readers.pillow import from_image

_SAME_SHAPE = 1.02
_CANON_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")


def read(data: bytes, needed: Needed) -> Frame:
    with rawpy.imread(io.BytesIO(data)) as raw:
        sizes = raw.sizes
        check_size(sizes.raw_width, sizes.raw_height)
        from_libraw, bit_depth = _libraw_values(raw), raw.white_level.bit_length()
        try:
            preview = raw.extract_thumb().data
        except rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError:
            preview = raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0)
    if isinstance(preview, np.ndarray):
        frame = from_image(color.from_array(preview), "RAW")
    elif format_of(preview) == "JPEG":
        frame = jpeg.read(preview, needed)
    else:
        raise ImageError("the RAW file's preview is damaged")
    # The preview may repeat the file's orientation, lack it, or be turned already.
    by_flip = (1, 2, 4, 3, 5, 8, 6, 7)[sizes.flip & 7]
    orientation = by_flip if frame.orientation == 1 else frame.orientation
    (width, height), full = frame.stored_size, (sizes.width, sizes.height)
    if (width - height) * (full[0] - full[1]) < 0:
        orientation, full = 1, full[::-1]
    scales = full[0] / width, full[1] / height
    if max(scales) > min(scales) * _SAME_SHAPE:  # shot in another shape than the sensor's
        full = round(width * min(scales)), round(height * min(scales))
    return replace(
        frame,
        format="RAW",
        stored_size=full,
        orientation=orientation,
        metadata=_metadata(data, frame.metadata, from_libraw),
        bit_depth=bit_depth,
        count_frames=lambda: 1,
    )


def can_open(data: bytes) -> bool:
    try:
        with rawpy.imread(io.BytesIO(data)):
            return True
    except rawpy.LibRawError:
        return False


def _libraw_values(raw: rawpy.RawPy) -> values.Values:
    """LibRaw also reads makers' own structures. It gives a missing date as the epoch."""
    moment = raw.other.timestamp
    captured = moment.isoformat() if moment.timestamp() > 0 else None
    return values.present(captured=captured, lens=values.text(raw.lens.model))


def _metadata(data: bytes, of_preview: Metadata, from_libraw: values.Values) -> Metadata:
    """Most RAW files are laid out as TIFF. The others, but for CR3, have EXIF in the preview."""
    if data[4:8] == b"ftyp":
        return Metadata(
            xmp=_uuid_box(data, _XMP_UUID), others=(lambda: _cr3_exif(data), lambda: from_libraw)
        )
    is_tiff = data.startswith((b"II", b"MM")) and data[6:14] != b"HEAPCCDR"
    metadata = tiff.read_metadata(data, read_directory(data)) if is_tiff else of_preview
    return replace(metadata, others=(lambda: from_libraw,))


def _cr3_exif(data: bytes) -> values.Values:
    """CR3 keeps each of EXIF's directories in a box of its own."""
    boxes = dict(read_boxes(_uuid_box(dict(read_boxes(data))[b"moov"], _CANON_UUID)))
    main, photo, gps = (
        read_directory(bytes(boxes[name])) if name in boxes else {}
        for name in (b"CMT1", b"CMT2", b"CMT4")
    )
    return values_of(main, photo, gps)


def _uuid_box(data: bytes | memoryview, uuid: bytes) -> bytes:
    bodies = (body for name, body in read_boxes(data) if name == b"uuid" and body[:16] == uuid)
    return bytes(next(bodies, b"")[16:])
