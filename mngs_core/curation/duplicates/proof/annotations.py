"""What a file holds besides its pixels, as sets of values that can be compared."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

import xxhash
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.IptcImagePlugin import getiptcinfo
from PIL.TiffImagePlugin import IFDRational, TiffImageFile

from mngs_core.images import color
from mngs_core.images.cicp import Cicp
from mngs_core.images.frame import Frame
from mngs_core.images.metadata.exif import as_tuple, read_directory
from mngs_core.images.readers.jpeg import without_metadata

Annotations = dict[str, frozenset[object]]
"""Values by the words that name them to the user."""

KEYWORDS, RATING, TITLE = "keywords", "a rating", "a title"
EXPOSURE, PROFILE = "exposure settings", "a colour profile"
_CURATED = (KEYWORDS, RATING, TITLE)

_NAMED = {
    KEYWORDS: ("keywords",),
    RATING: ("rating",),
    TITLE: ("title",),
    "a capture date": ("captured",),
    "a location": ("latitude", "longitude"),
    "a camera's name": ("camera", "lens"),
}
_EXPOSURE_TAGS = (Base.ExposureTime, Base.FNumber, Base.ISOSpeedRatings, Base.ExposureBiasValue)
_TEXT_TAGS = (
    *(Base.ImageDescription, Base.Artist, Base.Copyright, Base.UserComment, Base.DocumentName),
    *(Base.XPComment, Base.XPAuthor, Base.XPSubject, Base.PageName, Base.CameraOwnerName),
)
# Any other tag holds something of its own, unless it is read above or says how the file is stored.
_READ_ABOVE = (
    *(*_EXPOSURE_TAGS, *_TEXT_TAGS, Base.Make, Base.Model, Base.LensModel, Base.DateTimeOriginal),
    *(Base.SubsecTimeOriginal, Base.OffsetTimeOriginal, Base.Rating, Base.RatingPercent),
    *(Base.XPTitle, Base.XPKeywords, Base.XMLPacket, Base.IPTCNAA, Base.InterColorProfile),
)
_OF_STORAGE = (
    *range(Base.NewSubfileType, Base.FillOrder + 1),
    *range(Base.StripOffsets, Base.PlanarConfiguration + 1),
    *range(Base.T4Options, Base.Software + 1),
    *range(Base.HostComputer, Base.TileByteCounts + 1),
    *range(Base.ExtraSamples, Base.TransferRange + 1),
    *range(Base.JPEGProc, Base.ReferenceBlackWhite + 1),
    *range(Base.FlashPixVersion, Base.ExifImageHeight + 1),
    *(Base.ProcessingSoftware, Base.JPEGTables, Base.ImageResources, Base.ExifVersion),
    *(Base.ComponentsConfiguration, Base.CompressedBitsPerPixel, Base.DateTime, Base.SubsecTime),
    *(
        Base.OffsetTime,
        IFD.Exif,
        IFD.GPSInfo,
        IFD.Interop,
        Base.ImageUniqueID,
        Base.SceneCaptureType,
    ),
    *(0xEA1C, 0xEA1D, 0x5110, 0x5111, 0x5112),  # Windows' padding, and its pixels a unit
)
_IGNORED_TAGS = frozenset((*_READ_ABOVE, *_OF_STORAGE))
# Dots an inch. Up to this a resolution is mostly a program's default; above, a scan's true scale.
_MOST_DEFAULT_DPI = 400
_DIGITS_OF_A_DATE = 14
_PHOTOSHOP_PATHS = range(2000, 2998)
# What encoders write by themselves says nothing of the image.
_ENCODERS_TEXT = re.compile(
    r"""(ASCII|UNICODE)?$ | CREATOR:\ gd-jpeg | Lavc\d | Created\ with\ (The\ )?GIMP$
    | \{"shape":\ \[[\d,\ ]*\]\}$""",
    re.VERBOSE,
)
_ENCODERS_KEYS = re.compile(r"Software$|date:|exif:|XML:com\.adobe\.xmp$")
_ENCODERS_XMP = re.compile(
    r"""\{adobe:ns:meta/ | .*/xap/1\.0/(mm|sType)/ | \{http://www\.w3\.org/
    | .*\}(CreatorTool|ModifyDate|MetadataDate|format|ColorMode|ColorSpace|ICCProfile|Orientation
    |[XY]Resolution|ResolutionUnit|Pixel[XY]Dimension|Image(Width|Length))$""",
    re.VERBOSE,
)
_KNOWN_SEGMENTS = (
    *(b"JFIF", b"JFXX", b"Exif", b"http://ns.adobe.com/xap/", b"ICC_PROFILE", b"MPF"),
    *(b"Photoshop", b"Adobe", b"Ducky"),
)
_IPTC_APPLICATION_RECORD = 2
END_OF_JPEG, _END_OF_PNG = b"\xff\xd9", b"IEND\xaeB`\x82"


def read_annotations(data: bytes, frame: Frame) -> Annotations | None:
    """Return what the file holds besides its pixels, or None if some of that is unreadable."""
    try:
        found: dict[str, list[object]] = {
            words: [value for name in names for value in _listed(frame.metadata.require(name))]
            for words, names in _NAMED.items()
        }
        tags, position = _exif_tags(frame.metadata.exif)
        found[EXPOSURE] = [(tag, repr(tags[tag])) for tag in _EXPOSURE_TAGS if tag in tags]
        found[PROFILE] = _listed(_profile_effect(frame.profile))
        texts = map(_plain, [*map(tags.get, _TEXT_TAGS), *_texts(frame)])
        found["a caption or other text"] = [
            *(text for text in texts if not _ENCODERS_TEXT.match(text)),
            *found[KEYWORDS],
            *found[TITLE],
        ]
        # A scanner writes only this date. Beside a capture date, it is that of an edit.
        date = _plain(frame.metadata.get("captured") or tags.get(Base.DateTime))
        found["a date"] = _listed(re.sub(r"\D", "", date)[:_DIGITS_OF_A_DATE].lstrip("0"))
        found["a scale"] = _listed(max(frame.image.info.get("dpi", (0,))) > _MOST_DEFAULT_DPI)
        found["GPS data"] = [
            (tag, _comparable(position[tag])) for tag in position if tag > GPS.GPSLongitude
        ]
        found["EXIF or TIFF tags"] = [
            (tag, _comparable(tags[tag])) for tag in tags.keys() - _IGNORED_TAGS
        ]
        found["embedded data"] = [
            *map(xxhash.xxh3_128_digest, filter(None, _attachments(data, frame)))
        ]
    except Exception:  # damaged metadata fails in any number of ways
        return None
    return {words: frozenset(values) for words, values in found.items()}


def lacking(kept: Annotations | None, copy: Annotations | None) -> str | None:
    """Say what the copy is annotated with and the kept file is not, if anything."""
    if copy is None:
        return "its metadata cannot be read"
    for words, values in copy.items():
        if values - (kept or {}).get(words, frozenset()):
            return f"it has {words} that the kept file lacks"
    return None


def is_more_curated(own: Annotations | None, other: Annotations | None) -> bool:
    """Whether a person gave a file keywords, a rating or a title that the other lacks."""
    lacked = (own[words] - (other or {}).get(words, frozenset()) for words in _CURATED if own)
    return any(lacked)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value] if value else []


def _plain(value: object) -> str:
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value or "")
    return " ".join(text.replace("\0", "").split())


def _comparable(value: object) -> tuple[object, ...]:
    """Return a tag's value without the rounding and padding that depend on its writer."""
    return tuple(
        f"{float(one):.5g}"
        if isinstance(one, IFDRational)
        else one.strip("\0 ")
        if isinstance(one, str)
        else one
        for one in as_tuple(value)
    )


def _exif_tags(block: bytes | None) -> tuple[dict[int, object], dict[int, object]]:
    """Return the tags of the image and its exposure, and those of its position."""
    tiff = (block or b"").removeprefix(b"Exif\0\0").removeprefix(b"Exif\0\0")
    if not tiff:
        return {}, {}
    main = read_directory(tiff)
    photo, position = (
        dict(read_directory(tiff, main[group], group)) if main.get(group) else {}
        for group in (IFD.Exif, IFD.GPSInfo)
    )
    return dict(main) | photo, position


def _profile_effect(profile: bytes | Cicp | None) -> bytes | None:
    """Return what a profile makes of some colours. One that changes none, like sRGB, is none."""
    if not profile:
        return None
    probe = Image.frombytes(
        "RGB", (4, 1), bytes([200, 60, 60, 60, 200, 60, 60, 60, 200, *[99] * 3])
    )
    shown = color.to_srgb(probe, profile).tobytes()
    return None if shown == probe.tobytes() else shown


def _texts(frame: Frame) -> Iterator[object]:
    """Yield comments, PNG's text chunks, IPTC's records and every value of XMP."""
    yield frame.image.info.get("comment")
    yield from (text for marker, text in getattr(frame.image, "applist", ()) if marker == "COM")
    chunks = getattr(frame.image, "text", {})
    yield from (text for key, text in chunks.items() if not _ENCODERS_KEYS.match(key))
    records = getiptcinfo(frame.metadata.iptc) if frame.metadata.iptc is not None else None
    for (record, number), value in (records or {}).items():
        if record == _IPTC_APPLICATION_RECORD and number:
            yield from _listed(value)
    if packet := (frame.metadata.xmp or b"").strip(b"\0 \t\r\n"):
        yield from _xmp_values(ElementTree.fromstring(packet))


def _xmp_values(element: ElementTree.Element) -> Iterator[str | None]:
    yield element.text
    for name, value in element.items():
        if name.endswith("}resource") or not _ENCODERS_XMP.match(name):
            yield value
    for child in element:
        if child.tag.startswith("{http://www.w3.org/") or not _ENCODERS_XMP.match(child.tag):
            yield from _xmp_values(child)


def _attachments(data: bytes, frame: Frame) -> Iterator[bytes]:
    """Yield what no viewer shows: a motion photo's video, a depth map, a clipping path."""
    image = frame.image
    resources = image.get_photoshop_blocks() if isinstance(image, TiffImageFile) else None
    for number, resource in (resources or image.info.get("photoshop", {})).items():
        if number in _PHOTOSHOP_PATHS:
            yield resource["data"] if isinstance(resource, dict) else resource
    if frame.format == "JPEG":
        *_, scans = without_metadata(data)
        yield bytes(scans).partition(END_OF_JPEG)[2].strip(b"\0\xff \r\n")
        for marker, segment in getattr(image, "applist", ()):
            if marker != "COM" and not segment.startswith(_KNOWN_SEGMENTS):
                yield segment
    elif frame.format == "PNG":
        yield data.partition(_END_OF_PNG)[2].strip(b"\0 \r\n")
        yield from (chunk[1] for chunk in getattr(image, "private_chunks", ()))
    elif frame.format == "TIFF":
        if read_directory(data).next and frame.count_frames() == 1:  # a mask, or a slide's label
            yield data
    elif image.info.get("depth_images") or image.info.get("aux"):
        yield data
