"""IPTC's older binary records (IIM), which JPEG and TIFF files still carry beside XMP."""

from PIL.ImageFile import ImageFile
from PIL.IptcImagePlugin import getiptcinfo

from mngs_core.images.metadata import values
from mngs_core.images.metadata.values import Values

_CHARACTER_SET, _UTF_8 = (1, 90), b"\x1b%G"
_TITLE, _KEYWORDS, _DATE, _TIME = (2, 5), (2, 25), (2, 55), (2, 60)


def read_iptc(image: ImageFile) -> Values:
    records = getiptcinfo(image) or {}
    encoding = "utf-8" if records.get(_CHARACTER_SET) == _UTF_8 else "cp1252"

    def every(tag: tuple[int, int]) -> list[str]:
        found = records.get(tag)
        items = found if isinstance(found, list) else [found]
        return [(item or b"").decode(encoding, "replace") for item in items]

    return values.present(
        captured=values.iso_date(f"{every(_DATE)[0]} {every(_TIME)[0]}"),
        title=values.text(every(_TITLE)[0]),
        keywords=values.keywords(every(_KEYWORDS)),
    )
