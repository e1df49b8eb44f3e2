"""XMP, embedded in an image or beside it in a sidecar."""

from xml.etree import ElementTree

from mngs_core.errors import ImageError
from mngs_core.images.metadata import MAX_BLOCK_BYTES, values
from mngs_core.images.metadata.values import Values

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_NAMESPACES = {
    "aux": "http://ns.adobe.com/exif/1.0/aux/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "exifEX": "http://cipa.jp/exif/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
}


def read_xmp(packet: bytes) -> Values:
    """Return what an XMP packet or sidecar says of an image.

    The keys are those of `captured`, `camera`, `lens`, `latitude`, `longitude`, `rating`, `title`
    and `keywords` that it holds, and `digitized`: when the file was made, which stands in for a
    capture date that nothing else gives. Raises `ImageError` if the packet cannot be parsed.
    """
    fields = _fields(packet)

    def every(*names: str) -> list[str]:
        pairs = (name.split(":") for name in names)
        keys = (f"{{{_NAMESPACES[prefix]}}}{local}" for prefix, local in pairs)
        return [text for key in keys for text in fields.get(key, ())]

    def first(*names: str) -> str:
        return next(filter(None, map(values.text, every(*names))), "")

    def date(*names: str) -> str | None:
        return next(filter(None, map(values.iso_date, every(*names))), None)

    return values.present(
        captured=date("exif:DateTimeOriginal", "photoshop:DateCreated"),
        digitized=date("exif:DateTimeDigitized", "xmp:CreateDate"),
        camera=values.camera(first("tiff:Make"), first("tiff:Model")),
        lens=first("exifEX:LensModel", "aux:Lens"),
        rating=values.rating(first("xmp:Rating")),
        title=first("dc:title"),
        keywords=values.keywords(every("dc:subject")),
        **values.position(
            _degrees(first("exif:GPSLatitude")), _degrees(first("exif:GPSLongitude"))
        ),
    )


def _fields(packet: bytes) -> dict[str, list[str]]:
    """Return the texts of each top-level field. Nested ones describe other documents."""
    if len(packet) > MAX_BLOCK_BYTES:
        raise ImageError(f"XMP is over the limit of {MAX_BLOCK_BYTES >> 20} MiB")
    # Writers pad the packet. In UTF-16, which starts with its byte order mark, zeros are text.
    if not packet.startswith((b"\xff\xfe", b"\xfe\xff")):
        packet = packet.strip(b"\0 \t\r\n")
    try:
        root = ElementTree.fromstring(packet)  # Expat caps entities, and fetches none
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ImageError(f"damaged XMP: {error}") from None
    fields: dict[str, list[str]] = {}
    for description in next(root.iter(f"{_RDF}RDF"), ()):
        fields |= {name: [text] for name, text in description.items()}
        for field in description:
            items = field.findall(f"*/{_RDF}li") or [field]
            items.sort(key=lambda item: item.get(_LANGUAGE) != "x-default")
            fields[field.tag] = [item.text or "" for item in items]
    return fields


def _degrees(coordinate: str) -> float | None:
    """Parse "48,51.5N" or "48,51,30N", as the standard has it, or plain signed degrees."""
    return values.degrees(coordinate.rstrip("NSEWnsew").split(","), coordinate[-1:])
