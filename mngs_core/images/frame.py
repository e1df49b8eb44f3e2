"""An image as its file stores it, and the steps from there to what a person sees."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from mngs_core.errors import ImageError
from mngs_core.images import color
from mngs_core.images.cicp import Cicp
from mngs_core.images.formats import MAX_PIXELS
from mngs_core.images.metadata import Metadata

PATCH_LEVEL = 1
"""Raised when some files give other pixels, or have become readable.

An index then tries its failures again, and computes views for just those images whose
`Frame.patch_level` is newer than the index.
"""

Needed = Callable[[tuple[int, int]], tuple[int, int]]
"""From an image's stored size to the smallest size at which it may be decoded."""

TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_FIRST_SIDEWAYS = 5


@dataclass(frozen=True)
class Frame:
    """Loaded pixels, perhaps at a reduced scale, and what remains to be done to them."""

    image: Image.Image
    stored_size: tuple[int, int]
    """At full scale, before orientation."""
    format: str
    metadata: Metadata
    bands: int
    """In the file, without alpha."""
    bit_depth: int
    """Of one sample in the file."""
    orientation: int = 1
    profile: bytes | Cicp | None = None
    white: int = 255
    """The value of an 8-bit grey image that is shown as white."""
    box: tuple[float, float, float, float] | None = None
    """The part of `image` that is the image, if not all of it."""
    count_frames: Callable[[], int] = lambda: 1
    """Counts the file's frames or pages, which can mean reading through all of it."""
    patch_level: int = 0
    """The last `PATCH_LEVEL` that changed how such a file is shown."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as seen."""
        return self._oriented(self.stored_size)

    def render(self, size: tuple[int, int]) -> Image.Image:
        """The whole image at this size: upright, opaque, 8-bit sRGB."""
        image = self.image
        if self.white != 255:
            image = image.point(lambda value: min(255, round(value * 255 / self.white)))
        # Shrinking comes first, so that every other step handles few pixels.
        small = color.resizable(image).resize(
            self._oriented(size), Image.Resampling.BICUBIC, self.box, reducing_gap=2.0
        )
        if self.orientation in TRANSPOSES:
            small = small.transpose(TRANSPOSES[self.orientation])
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
