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
from mngs_core.images.metadata.exif import read_directory
from mngs_core.images.readers import jpeg, tiff
from mngs_core.images.readers.pillow import from_image

_SAME_SHAPE = 1.02


def read(data: bytes, needed: Needed) -> Frame:
    with rawpy.imread(io.BytesIO(data)) as raw:
        sizes = raw.sizes
        check_size(sizes.raw_width, sizes.raw_height)
        from_libraw, bit_depth = _libraw_values(raw), raw.white_level.bit_length()
        try:
            preview = raw.extract_thumb().data
        except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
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


def _libraw_values(raw: rawpy.RawPy) -> values.Values:
    """LibRaw also reads makers' own structures. It gives a missing date as the epoch."""
    moment = raw.other.timestamp
    captured = moment.isoformat() if moment.timestamp() > 0 else None
    return values.present(captured=captured, lens=values.text(raw.lens.model))


def _metadata(data: bytes, of_preview: Metadata, from_libraw: values.Values) -> Metadata:
    """Most RAW files are laid out as TIFF. The others keep their EXIF in the preview."""
    is_tiff = data.startswith((b"II", b"MM")) and data[6:14] != b"HEAPCCDR"
    metadata = tiff.read_metadata(data, read_directory(data)) if is_tiff else of_preview
    return replace(metadata, others=(lambda: from_libraw,))
