"""A reader for each format, from a file's bytes to its first frame."""

import importlib

from mngs_core.images.formats import is_readable, require_extra
from mngs_core.images.frame import Frame, Needed
from mngs_core.images.readers.pillow import from_image, load_frame

__all__ = ["from_image", "is_headerless_raw", "read"]

# The formats that need more than `load_frame`. A module is imported by the first file for it.
_MODULES = {
    "JPEG": "jpeg",
    "PNG": "png",
    "TIFF": "tiff",
    "AVIF": "heif",
    "HEIC": "heif",
    "JXL": "jxl",
    "JPEG2000": "jpeg2000",
    "PSD": "psd",
    "PNM": "pnm",
    "RAW": "raw",
}
_SMALLEST_RAW_BYTES = 60_000


def read(data: bytes, kind: str, needed: Needed) -> Frame:
    """Decode the first frame of a file whose signature announced `kind`."""
    if kind == "TIFF":
        from mngs_core.images.readers.tiff import is_camera_raw

        kind = "RAW" if is_camera_raw(data) else kind
    require_extra(kind)
    if kind not in _MODULES:
        return load_frame(data, kind, needed)
    frame: Frame = importlib.import_module(f"{__name__}.{_MODULES[kind]}").read(data, needed)
    return frame


def is_headerless_raw(data: bytes) -> bool:
    """Whether LibRaw knows these bytes. Some old cameras' files can be told only by their size."""
    if len(data) < _SMALLEST_RAW_BYTES or not is_readable("RAW"):
        return False
    from mngs_core.images.readers.raw import can_open

    return can_open(data)
