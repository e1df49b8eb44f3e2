"""Which files count as images: by name when listing, by content when decoding."""

import functools
import importlib.util
import re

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
    "JXL": "jxl",
    "JPEG2000": "jp2 j2k j2c jpc jpf jpx",
    "PSD": "psd",
    "PNM": "pnm pbm pgm ppm pfm",
    "TGA": "tga",
    "ICO": "ico",
    "HEIC": "heic heif heics heifs hif",
    "RAW": "3fr arw cr2 cr3 crw dcr dng erf fff iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 "
    "rwl sr2 srf srw",
}
_FORMAT_OF = {ending: kind for kind, endings in _EXTENSIONS.items() for ending in endings.split()}

NOT_AN_IMAGE, UNSUPPORTED = "not an image", "unsupported format: "
HEAD_BYTES = 512  # enough to recognise every format

# Formats that hold images and are not read: their extensions, and how their files start.
_UNSUPPORTED = {
    "DICOM": ("dcm dicom", rb".{128}DICM"),
    "SVG": ("svg svgz", rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<svg"),
    "PDF": ("pdf ai", rb"%PDF-"),
    "PostScript": ("eps ps", rb"%!PS|\xc5\xd0\xd3\xc6"),
    "video": (
        "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts ogv webm wmv",
        rb"....ftyp(3g|iso|mp4|M4V|qt|avc1)|RIFF....AVI |\x1a\x45\xdf\xa3|FLV\x01",
    ),
    "OpenEXR": ("exr", rb"\x76\x2f\x31\x01"),
    "Radiance HDR": ("hdr", rb"#\?(RADIANCE|RGBE)"),
    "FITS": ("fits fts", rb"SIMPLE  ="),
    "NIfTI": ("nii", rb".{344}n\+1\0"),
    "JPEG XR": ("jxr wdp hdp", rb"II\xbc\x01"),
    "large Photoshop document": ("psb", rb"8BPS\0\x02"),
    "GIMP": ("xcf", rb"gimp xcf"),
    "DDS": ("dds", rb"DDS \x7c"),
    "QOI": ("qoi", rb"qoif"),
    "ICNS": ("icns", rb"icns"),
    "PCX": ("pcx", rb"\x0a[\0\2-\5]\x01[\1\2\4\x08]"),
    "Windows metafile": ("wmf emf", rb"\xd7\xcd\xc6\x9a|\x01\0\0\0.{36} EMF"),
    "Sigma RAW": ("x3f", rb"FOVb"),
}
_UNSUPPORTED_OF = {
    ending: kind for kind, (endings, _) in _UNSUPPORTED.items() for ending in endings.split()
}
# Up to eight letters and digits. What follows the last dot in "1.2.840.5" or "a.jpg?w=9" is none.
_EXTENSION = re.compile(r"\.(?=\d*[a-z])[a-z\d]{1,8}\Z", re.IGNORECASE)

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
    "JXL": (b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n"),
    "JPEG2000": (b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  \r\n\x87\n"),
    "PSD": (b"8BPS\0\1",),
    "RAW": (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILM", b"\0MRM", b"II\x1a\0\0\0HEAPCCDR"),
}
# In order of precedence: an AVIF file also carries the general HEIF brands.
_BRANDS = {
    "RAW": {b"crx "},
    "AVIF": {b"avif", b"avis"},
    "HEIC": {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"},
}
_BMP_HEADER_SIZES = {12, 40, 52, 56, 64, 108, 124}
_PNM = re.compile(rb"P[1-6f]\s+(#[^\n]*(\n\s*|\Z))*(\d+\s|\Z)")
_ICO = re.compile(rb"\0\0\x01\0[^\0]\0.{4}[\0\x01]\0", re.DOTALL)
# TGA has no signature: this is a header with or without a palette whose fields are all in range.
_TGA = re.compile(
    rb".(\0[\x02\x03\x0a\x0b]\0{4}.|\x01[\x01\x09].{4}[\x0f\x10\x18\x20]).{8}[\x01\x08\x10\x18\x20]",
    re.DOTALL,
)


def is_image_name(name: str) -> bool:
    """Whether the extension, in any letter case, is that of a format which the decoder knows."""
    return _format_by_name(name) is not None


def has_extension(name: str) -> bool:
    """Whether the name says what the file holds. Otherwise only its first bytes can."""
    return _EXTENSION.search(name) is not None


def skip_reason(name: str) -> str:
    """Say why a file with an extension that is not that of a readable format is skipped."""
    kind = _UNSUPPORTED_OF.get(name.rpartition(".")[2].lower())
    return UNSUPPORTED + kind if kind else NOT_AN_IMAGE


def refusal(head: bytes) -> str | None:
    """Say why a file that starts with these bytes is not read, or return None if it is."""
    if format_of(head) or is_tga(head):
        return None
    kinds = (
        kind
        for kind, (_, start) in _UNSUPPORTED.items()
        if re.match(start, head[:HEAD_BYTES], re.DOTALL)
    )
    return next((UNSUPPORTED + kind for kind in kinds), NOT_AN_IMAGE)


def is_tga(data: bytes) -> bool:
    """Whether bytes that announce no other format are a plausible TGA file."""
    return _TGA.match(data) is not None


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
    if _PNM.match(data, 0, HEAD_BYTES):
        return "PNM"
    return "ICO" if _ICO.match(data) else None


def is_readable(kind: str) -> bool:
    """Whether the format needs no extra, or its extra is installed."""
    return kind not in _EXTRAS or _installed(_EXTRAS[kind][0])


def _format_by_name(name: str) -> str | None:
    _, dot, ending = name.rpartition(".")
    return _FORMAT_OF.get(ending.lower()) if dot else None


@functools.cache
def _installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None
