"""Which files count as images: by name when listing, by content when decoding."""

import functools
import importlib.util

from mngs_core.errors import MissingExtraError

MAX_PIXELS = 256_000_000
MAX_FILE_BYTES = 2**31  # holds an uncompressed 16-bit RGBA image at the pixel limit

_EXTENSIONS = {
    "JPEG": "jpg jpeg jpe jfif jif jfi pjpeg pjpg pjp mpo",
    "PNG": "png apng",
    "WEBP": "webp",
    "AVIF": "avif avifs",
    "TIFF": "tif tiff",
    "GIF": "gif",
    "BMP": "bmp dib",
    "HEIC": "heic heif heics heifs hif",
    "RAW": "3fr arw cr2 cr3 crw dcr dng erf fff iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 "
    "rwl sr2 srf srw",
}
_FORMAT_OF = {ending: kind for kind, endings in _EXTENSIONS.items() for ending in endings.split()}

# Format: the module that reads it, what that is for, and the extra that installs the module.
_EXTRAS = {
    "HEIC": ("pillow_heif", "reading HEIC", "heic"),
    "RAW": ("rawpy", "reading camera RAW", "raw"),
}

_SIGNATURES = {
    "JPEG": (b"\xff\xd8\xff",),
    "PNG": (b"\x89PNG\r\n\x1a\n",),
    "GIF": (b"GIF87a", b"GIF89a"),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "RAW": (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILM", b"\0MRM", b"II\x1a\0\0\0HEAPCCDR"),
}
# In order of precedence: an AVIF file also carries the general HEIF brands.
_BRANDS = {
    "RAW": {b"crx "},
    "AVIF": {b"avif", b"avis"},
    "HEIC": {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"},
}
_BMP_HEADER_SIZES = {12, 40, 52, 56, 64, 108, 124}


def is_image_name(name: str) -> bool:
    """Whether the extension, in any letter case, is that of a format which the decoder knows."""
    return _format_by_name(name) is not None


def missing_extra(name: str) -> MissingExtraError | None:
    """Why a file of this name cannot be read by this installation, or None if it can."""
    module, purpose, extra = _EXTRAS.get(_format_by_name(name) or "", (None, "", ""))
    return MissingExtraError(purpose, extra) if module and not _installed(module) else None


def require_extra(kind: str) -> None:
    """Import the optional module that reads this format, if it needs one."""
    if kind in _EXTRAS:
        module, purpose, extra = _EXTRAS[kind]
        try:
            importlib.import_module(module)
        except ImportError:
            raise MissingExtraError(purpose, extra) from None


def format_of(data: bytes) -> str | None:
    """The format that the first bytes announce. Most camera RAW files announce TIFF."""
    for kind, signatures in _SIGNATURES.items():
        if data.startswith(signatures):
            return kind
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "WEBP"
    if data.startswith(b"BM") and int.from_bytes(data[14:18], "little") in _BMP_HEADER_SIZES:
        return "BMP"
    if data[4:8] == b"ftyp":
        end = min(int.from_bytes(data[:4]), 256)
        brands = {data[start : start + 4] for start in range(8, end, 4)}
        return next((kind for kind, known in _BRANDS.items() if brands & known), None)
    return None


def _format_by_name(name: str) -> str | None:
    _, dot, ending = name.rpartition(".")
    return _FORMAT_OF.get(ending.lower()) if dot else None


@functools.cache
def _installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None
