"""From any depth, colour space and transparency to opaque 8-bit sRGB."""

import functools
import io
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from mngs_core.errors import ImageError
from mngs_core.images import cicp

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

# The values that stand for white in common data: unit floats, then 8 to 16 bits.
_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_NARROW = 1 / 8
_NO_DATA = 1e30  # maps mark gaps with the largest float32
# In a mask, nearly every pixel equals its neighbour. In a dark photo, noise sees to it that few do.
_FLAT_SHARE = 0.95
_LIGHT = 215
_LIGHT_SHARE = 1 / 3


def from_array(
    array: np.ndarray, *, white: int | None = None, no_data: float | None = None
) -> Image.Image:
    """Make an 8-bit image from grey, grey and alpha, RGB or RGBA values of any numeric type.

    `white` is the full scale, where the file states it. `no_data` is the value that marks gaps.
    """
    if array.ndim not in (2, 3) or (array.ndim == 3 and array.shape[2] > 4) or not array.size:
        raise ImageError(
            "an image's array has the shape (height, width) or (height, width, 1 to 4 channels), "
            f"not {array.shape}"
        )
    if array.dtype.kind not in "buif":
        raise ImageError(f"an image's array holds real numbers, not {array.dtype}")
    array = np.atleast_3d(array)
    if white is not None:
        if (array.dtype, white) != (np.uint8, 255):
            array = np.rint(np.nan_to_num(array * np.float32(255 / white)).clip(0, 255))
        array = array.astype(np.uint8, copy=False)
    elif array.dtype != np.uint8:
        colors = 1 if array.shape[2] < 3 else 3
        planes = [_eight_bits(array[..., :colors], stretch=True, no_data=no_data)]
        if array.shape[2] > colors:
            planes.append(_eight_bits(array[..., colors:], stretch=False))
        array = np.dstack(planes)
    return Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)


def hides_detail(low: int, high: int) -> bool:
    """Whether 16-bit data whose high bytes span this range needs its low bytes to be shown."""
    return high << 8 <= _WHITES[-2] or high - low <= 256 * _NARROW


def mask_white(image: Image.Image, *, only_flat: bool, no_data: float | None = None) -> int:
    """Return the highest class of an 8-bit mask or class map, which would look black; else 255."""
    if image.mode != "L":
        return 255
    used = (value for value, count in enumerate(image.histogram()) if count and value != no_data)
    high = max(used, default=0)
    if not 0 < high < 255 * _NARROW:
        return 255
    values = np.asarray(image)
    changes = np.count_nonzero(values[:, 1:] != values[:, :-1])
    is_flat = changes <= (1 - _FLAT_SHARE) * values.size
    return high if changes and (is_flat or not only_flat) else 255


def _eight_bits(values: np.ndarray, *, stretch: bool, no_data: float | None = None) -> np.ndarray:
    """Scale by the depth that the values use, so that a deep copy looks like its 8-bit original.

    Measurements, which fit no depth, fill only a narrow band of it, or declare their gaps, are
    stretched instead.
    """
    known: np.ndarray | bool = True
    if values.dtype.kind == "f":
        known = np.abs(values) < np.float64(_NO_DATA)
    if no_data is not None:
        with np.errstate(over="ignore"):
            known = known & (values != no_data)
    if not np.any(known):
        return np.zeros(values.shape, np.uint8)
    sample = values.flat[int(np.argmax(known))]
    low = float(values.min(where=known, initial=sample))
    high = float(values.max(where=known, initial=sample))
    white = next((white for white in _WHITES if high <= white), high)
    black = 0.0
    is_narrow = stretch and high - low < white * _NARROW
    if high > low and (low < 0 or is_narrow or no_data is not None):
        black, white = low, high
    scaled = np.zeros(values.shape, np.result_type(values, np.float32))
    np.subtract(values, black, out=scaled, where=known, dtype=scaled.dtype)
    scaled /= white - black
    scaled *= 255
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def resizable(image: Image.Image) -> Image.Image:
    """The image in a mode whose values can be averaged: L, RGB, CMYK, or premultiplied alpha."""
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        grey = from_array(values)
        if "transparency" in image.info:
            grey.putalpha(Image.fromarray(values != image.info["transparency"]))
        image = grey
    if image.mode in ("La", "RGBa"):
        return image
    if image.has_transparency_data:
        straight, premultiplied = ("LA", "La") if image.mode in ("L", "LA") else ("RGBA", "RGBa")
        return _in_mode(image, straight).convert(premultiplied)
    if image.mode in ("1", "L"):
        return _in_mode(image, "L")
    return image if image.mode == "CMYK" else _in_mode(image, "RGB")


def to_srgb(image: Image.Image, profile: bytes | cicp.Cicp | None) -> Image.Image:
    """Apply the colour profile to a `resizable` image, and composite it on a background."""
    alpha = None
    if image.mode in ("La", "RGBa"):
        image = image.convert(image.mode.upper())
        alpha = image.getchannel("A")
        image = image.convert(image.mode[:-1])
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    image = transform.apply(image) if transform else _in_mode(image, "RGB")
    if isinstance(profile, cicp.Cicp):
        image = cicp.to_srgb(image, profile)
    if alpha is None:
        return image
    return Image.composite(image, Image.new("RGB", image.size, _background(image, alpha)), alpha)


def _background(image: Image.Image, alpha: Image.Image) -> tuple[int, int, int]:
    """White, as on a page and in most flattened copies; grey where white would hide the ink."""
    ink = np.asarray(alpha)
    light = np.asarray(image.convert("L")) > _LIGHT
    level = 128 if ink[light].sum() > ink.sum() * _LIGHT_SHARE else 255
    return level, level, level


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)  # `convert` would copy


@functools.lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCmsTransform | None:
    """None for a profile that changes nothing, and for a broken one, which viewers ignore too."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    lattice = np.indices((6, 6, 6), np.uint8).T.reshape(36, 6, 3) * 51
    probe = Image.fromarray(lattice).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None
