"""Faults to plant in sound photos, each at several strengths."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

Fault = Callable[[Image.Image], Image.Image]


def flat(image: Image.Image, level: int | None, noise: float = 0) -> Image.Image:
    """One level, or with None the image's mean colour, under Gaussian noise."""
    pixels = np.asarray(image)
    colour = pixels.mean(axis=(0, 1)) if level is None else level
    grain = np.random.default_rng(int(pixels.sum())).normal(0, noise, pixels.shape)
    return Image.fromarray((colour + grain).clip(0, 255).astype(np.uint8))


def exposed(image: Image.Image, gain: float) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(gain)


def washed(image: Image.Image, white: float) -> Image.Image:
    return Image.blend(image, Image.new("RGB", image.size, "white"), white)


def blurred(image: Image.Image, share: float) -> Image.Image:
    """A Gaussian blur of this share of the longer side, or of 128 pixels if that is more."""
    return image.filter(ImageFilter.GaussianBlur(share * max(*image.size, 128)))


def shaken(image: Image.Image, share: float) -> Image.Image:
    """Motion blur along the rows."""
    from scipy.ndimage import uniform_filter1d

    length = round(share * max(*image.size, 128))
    return Image.fromarray(uniform_filter1d(np.asarray(image), length, axis=1))


def shrunk(image: Image.Image, share: float) -> Image.Image:
    return image.resize([max(round(share * side), 1) for side in image.size], Image.LANCZOS)


def strip(image: Image.Image, ratio: float) -> Image.Image:
    """The middle of the image, this many times as wide as it is high."""
    height = min(round(image.width / ratio), image.height)
    top = (image.height - height) // 2
    return image.crop((0, top, image.width, top + height))


def with_soft_background(image: Image.Image) -> Image.Image:
    """No fault: the middle half of each side stays sharp, and the rest is blurred."""
    width, height = image.size
    mask = Image.new("L", image.size)
    mask.paste(255, (width // 4, height // 4, 3 * width // 4, 3 * height // 4))
    mask = mask.filter(ImageFilter.GaussianBlur(width / 60))
    return Image.composite(image, image.filter(ImageFilter.GaussianBlur(width / 40)), mask)


FAULTS: dict[str, dict[str, Fault]] = {
    "blank": {
        "black": partial(flat, level=3, noise=1),
        "white": partial(flat, level=252, noise=1),
        "colour": partial(flat, level=None, noise=1.5),
    },
    "dark": {f"gain {gain}": partial(exposed, gain=gain) for gain in (0.1, 0.2, 0.35)},
    "bright": {
        **{f"gain {gain}": partial(exposed, gain=gain) for gain in (3, 5)},
        **{f"{white:.0%} white": partial(washed, white=white) for white in (0.65, 0.85)},
    },
    "blurry": {
        **{f"blur {share:.1%}": partial(blurred, share=share) for share in (0.007, 0.015, 0.03)},
        "motion 5%": partial(shaken, share=0.05),
    },
    "tiny": {f"scale {share}": partial(shrunk, share=share) for share in (0.1, 0.2, 0.3)},
    "odd_shape": {f"{ratio}:1": partial(strip, ratio=ratio) for ratio in (4, 6, 10)},
}
