"""The geometry of two source images: whether they frame one view, and laying one over the other."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.align import align, area_of, inverse
from mngs_core.curation.duplicates.proof.source_image import SourceImage
from mngs_core.curation.duplicates.pyramid import GreyPyramid
from mngs_core.images.frame import TRANSPOSES

# What each EXIF orientation does to (x, y), measured from the centre.
_ORIENTATIONS = {
    1: [[1, 0], [0, 1]],
    2: [[-1, 0], [0, 1]],
    3: [[-1, 0], [0, -1]],
    4: [[1, 0], [0, -1]],
    5: [[0, 1], [1, 0]],
    6: [[0, -1], [1, 0]],
    7: [[0, -1], [-1, 0]],
    8: [[0, 1], [-1, 0]],
}
_RIM = 3  # pixels beside a border, into which it bleeds


class Alignment(NamedTuple):
    """What the thumbnails of two images showed of their geometry."""

    transform: np.ndarray
    """(3, 3): from normalised coordinates in the first image's box to those in the second's."""
    whole: np.ndarray
    """The same, for coordinates across the whole images."""
    boxes: tuple[np.ndarray, np.ndarray]
    """Each image's part inside any border, as shares of its width and height."""

    @classmethod
    def of(cls, first: GreyPyramid, second: GreyPyramid, transform: np.ndarray) -> Alignment:
        whole = second.to_whole @ transform @ inverse(first.to_whole)
        own, other = (np.divide(one.box, one.size * 2) for one in (first, second))
        return cls(transform, whole, (own, other))

    def reversed(self) -> Alignment:
        return Alignment(inverse(self.transform), inverse(self.whole), self.boxes[::-1])

    @property
    def turn(self) -> np.ndarray | None:
        """The (2, 2) mirror or quarter turn between the images, if both show the whole view."""
        nearest = self.whole.round()
        is_whole = np.abs(self.whole - nearest).max() < t.SAME_VIEW and not nearest[:2, 2].any()
        return (
            nearest[:2, :2]
            if is_whole and nearest[:2, :2].tolist() in _ORIENTATIONS.values()
            else None
        )

    @property
    def is_upright(self) -> bool:
        """Whether both show the whole view, the same way up."""
        return self.turn is not None and self.turn.tolist() == _ORIENTATIONS[1]

    @property
    def has_one_border(self) -> bool:
        """Whether one image has a border or a bar where the other has none."""
        return bool(np.abs(self.boxes[0] - self.boxes[1]).max() > t.SAME_VIEW)


def stored_turn(
    first: SourceImage, second: SourceImage, turn: np.ndarray
) -> Image.Transpose | None:
    """Return what takes one file's stored pixels to the other's, given the `turn` as seen."""
    own, other = (np.array(_ORIENTATIONS[one.frame.orientation]) for one in (first, second))
    matrix = (other.T @ turn @ own).tolist()
    return TRANSPOSES.get(next(key for key, value in _ORIENTATIONS.items() if value == matrix))


def have_same_shape(first: SourceImage, second: SourceImage, turn: np.ndarray) -> bool:
    """Whether the proportions are equal, but for rounding to whole pixels."""
    own, other = np.abs(turn) @ first.frame.size, np.array(second.frame.size)
    scales = other / own
    return bool(np.ptp(scales) <= scales.max() * t.ROUNDED_PIXELS / min(*own, *other))


def overlaid(
    first: SourceImage, second: SourceImage, alignment: Alignment, *, is_exact: bool
) -> tuple[Image.Image, Image.Image, np.ndarray]:
    """Return both images on the grid of the first, which should be the coarser, and their overlap.

    Unless the alignment `is_exact` but for rounding, it is refined at this size.
    """
    a = _rendered(first, t.EDIT_SIDE / max(first.size))
    b = _rendered(second, (a.width * a.height / second.area / area_of(alignment.whole)) ** 0.5)
    own, other = (GreyPyramid.of_image(*pair) for pair in zip((a, b), alignment.boxes, strict=True))
    if is_exact:
        transform = inverse(other.to_whole) @ alignment.whole.round() @ own.to_whole
    else:
        side = 256 if max(a.size) > 512 else 128
        align(own, other, transform := alignment.transform.copy(), side)
    # Pillow counts coordinates from a pixel's corner.
    corner = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    mapping = corner @ other.to_pixels @ transform @ inverse(corner @ own.to_pixels)
    warp = a.size, Image.Transform.AFFINE, mapping[:2].ravel().tolist()
    regions = np.asarray(_regions(own)), np.asarray(_regions(other).transform(*warp))
    shared = (regions[0] == regions[1]) & (regions[0] > 0)
    return a, b.transform(*warp, Image.Resampling.BILINEAR), shared


def _rendered(source: SourceImage, scale: float) -> Image.Image:
    width, height = (max(round(side * min(scale, 1)), 2) for side in source.frame.size)
    return source.frame.render((width, height))


def _regions(pyramid: GreyPyramid) -> Image.Image:
    """Return 1 for the border and 2 for the box within it; 0 near the edge of either."""
    (width, height), (left, top, right, bottom) = pyramid.size, pyramid.box
    regions = np.zeros((height, width), np.uint8)
    regions[_RIM:-_RIM, _RIM:-_RIM] = 1
    # The box was found in the thumbnail, so it is as uncertain as one of its pixels is wide.
    rim = _RIM + max(width, height) // 100
    regions[max(top - rim, 0) : bottom + rim, max(left - rim, 0) : right + rim] = 0
    left, top = (edge + (rim if edge else _RIM) for edge in (left, top))
    right -= rim if right < width else _RIM
    bottom -= rim if bottom < height else _RIM
    regions[top : max(bottom, 0), left : max(right, 0)] = 2
    return Image.fromarray(regions)
