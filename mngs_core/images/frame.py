"""An image as its file stores it, and the steps from there to what a person sees."""

import re
from dataclasses import dataclass
from datetime import datetime

from PIL import ExifTags, Image

from mngs_core.errors import ImageError
from mngs_core.images import color
from mngs_core.images.formats import MAX_PIXELS

_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_FIRST_SIDEWAYS = 5
_DATES = (
    (ExifTags.Base.DateTimeOriginal, ExifTags.Base.OffsetTimeOriginal),
    (ExifTags.Base.DateTimeDigitized, ExifTags.Base.OffsetTimeDigitized),
)


@dataclass(frozen=True)
class Frame:
    """Loaded pixels, perhaps at a reduced scale, and what remains to be done to them."""

    image: Image.Image
    stored_size: tuple[int, int]
    """At full scale, before orientation."""
    format: str
    orientation: int = 1
    captured: str | None = None
    profile: bytes | None = None
    box: tuple[float, float, float, float] | None = None
    """The part of `image` that is the image, if not all of it."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as seen."""
        return self._oriented(self.stored_size)

    def render(self, size: tuple[int, int]) -> Image.Image:
        """The whole image at this size: upright, opaque, 8-bit sRGB."""
        # Shrinking comes first, so that every other step handles few pixels.
        small = color.resizable(self.image).resize(
            self._oriented(size), Image.Resampling.BICUBIC, self.box, reducing_gap=2.0
        )
        if self.orientation in _TRANSPOSES:
            small = small.transpose(_TRANSPOSES[self.orientation])
        small = color.to_srgb(small, self.profile)
        small.info = {}  # an inherited orientation tag would be applied a second time
        return small

    def _oriented(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[1], size[0]) if self.orientation >= _FIRST_SIDEWAYS else size


def check_size(width: int, height: int) -> None:
    """Refuse an image that is empty, or too large to decode."""
    if width * height > MAX_PIXELS:
        raise ImageError(
            f"{width} x {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels"
        )
    if min(width, height) < 1:
        raise ImageError("the image is empty")


def read_exif(block: bytes | None) -> tuple[int, str | None]:
    """The orientation and the capture date in an EXIF block or a TIFF file.

    Pillow's own `getexif` is avoided: it also obeys an orientation in XMP, which editors leave
    behind after turning the pixels and which browsers ignore.
    """
    orientation, captured = 1, None
    if not block:
        return orientation, captured
    try:
        exif = Image.Exif()
        exif.load(block)
        if exif.get(ExifTags.Base.Orientation) in _TRANSPOSES:
            orientation = int(exif[ExifTags.Base.Orientation])
        tags = exif.get_ifd(ExifTags.IFD.Exif)
        dates = (_iso(tags.get(date) or exif.get(date), tags.get(zone)) for date, zone in _DATES)
        captured = next(filter(None, dates), None)
    except Exception:  # damaged metadata, which fails in any number of ways, spoils no image
        pass
    return orientation, captured


def _iso(date: object, zone: object) -> str | None:
    try:
        year, month, day, hour, minute, second = map(int, re.findall(r"\d+", str(date))[:6])
        moment = datetime(year, month, day, hour, minute, second)
    except (ValueError, OverflowError):  # an unset clock writes zeros or blanks
        return None
    offset = re.match(r"[+-][01]\d:[0-5]\d", str(zone))
    return moment.isoformat() + (offset[0] if offset else "")
