"""What people do to an image, for measuring how many copies are found.

The matcher's rules were set under all of these edits, so its recall is reported on other photos.
"""

import io
import random
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from skimage.transform import rescale

Edit = Callable[[Image.Image, random.Random], Image.Image]
BICUBIC, BILINEAR = Image.Resampling.BICUBIC, Image.Resampling.BILINEAR
LANCZOS = Image.Resampling.LANCZOS
WORDS = ("summer trip", "all rights reserved", "look at this!", "day 14", "www.example.org")


def encoded(image: Image.Image, kind: str = "JPEG", quality: int | None = 90) -> bytes:
    image.save(file := io.BytesIO(), kind, **({"quality": quality} if quality else {}))
    return file.getvalue()


def recoded(image: Image.Image, kind: str, quality: int) -> Image.Image:
    return Image.open(io.BytesIO(encoded(image, kind, quality))).convert("RGB")


def scaled(
    image: Image.Image, across: float, down: float | None = None, method: int = BICUBIC
) -> Image.Image:
    size = round(image.width * across), round(image.height * (down or across))
    return image.resize(size, method)


def cropped(image: Image.Image, *cuts: float) -> Image.Image:
    """Without these shares of its left, top, right and bottom; one share is cut from each."""
    left, top, right, bottom = cuts * (4 // len(cuts))
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


def cropped_anywhere(image: Image.Image, rng: random.Random, share: float) -> Image.Image:
    left, top = rng.uniform(0, share), rng.uniform(0, share)
    return cropped(image, left, top, share - left, share - top)


def lettered(
    image: Image.Image, rng: random.Random, at: tuple[float, float], size: float, **style: object
) -> Image.Image:
    layer = Image.new("RGBA", image.size, (255, 255, 255, 0))
    font = ImageFont.load_default(max(5, round(size * min(image.size))))
    place = at[0] * image.width, at[1] * image.height
    ImageDraw.Draw(layer).text(place, rng.choice(WORDS), font=font, anchor="mm", **style)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def covered(image: Image.Image, box: tuple[float, ...], colour: str) -> Image.Image:
    image = image.copy()
    image.paste(colour, tuple(map(round, np.multiply(box, image.size * 2))))
    return image


def captioned(image: Image.Image, rng: random.Random) -> Image.Image:
    return lettered(covered(image, (0, 0.85, 1, 1), "black"), rng, (0.5, 0.925), 0.08, fill="white")


def headed(image: Image.Image, rng: random.Random) -> Image.Image:
    taller = ImageOps.expand(image, (0, image.height // 4, 0, 0), "white")
    return lettered(taller, rng, (0.5, 0.1), 0.09, fill="black")


def noisy(image: Image.Image, rng: random.Random, sigma: float) -> Image.Image:
    pixels = np.random.default_rng(rng.getrandbits(32)).normal(np.asarray(image), sigma)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def tinted(image: Image.Image, gains: tuple[float, ...], gamma: float = 1) -> Image.Image:
    curves = np.outer(gains, np.linspace(0, 1, 256) ** gamma).clip(0, 1) * 255
    return image.point(curves.astype(int).ravel().tolist())


BASIC: dict[str, Edit] = {
    "half size": lambda image, _: scaled(image, 0.5),
    "JPEG quality 25": lambda image, _: recoded(image, "JPEG", 25),
    "brighter": lambda image, _: ImageEnhance.Brightness(image).enhance(1.3),
    "grey": lambda image, _: image.convert("L"),
    "5% crop": lambda image, _: cropped(image, 0.05),
    "15% crop": lambda image, _: cropped(image, 0.15),
    "mirror": lambda image, _: ImageOps.mirror(image),
    "3° turn": lambda image, _: image.rotate(3, BICUBIC),
    "caption bar": captioned,
    "border": lambda image, _: ImageOps.expand(image, max(image.size) // 12, "white"),
}

FURTHER: dict[str, Edit] = {
    "quarter turn": lambda image, _: image.transpose(Image.Transpose.ROTATE_90),
    "off-centre 20% crop": lambda image, rng: cropped_anywhere(image, rng, 0.2),
    "square crop": lambda image, _: ImageOps.fit(image, (min(image.size),) * 2),
    "blur": lambda image, _: image.filter(ImageFilter.GaussianBlur(max(image.size) / 200)),
    "gamma": lambda image, _: tinted(image, (1, 1, 1), 1.6),
    "watermark": lambda image, rng: lettered(
        image, rng, (0.5, 0.5), 0.12, fill=(255,) * 3 + (150,)
    ),
    "sticker": lambda image, _: covered(image, (0.7, 0.1, 0.9, 0.3), "yellow"),
    "7° turn": lambda image, _: image.rotate(-7, BICUBIC, fillcolor="white"),
}

OTHER: dict[str, Edit] = {
    "WebP quality 30": lambda image, _: recoded(image, "WEBP", 30),
    "enlarged": lambda image, _: scaled(image, 1.7),
    "stretched": lambda image, _: scaled(image, 0.6, 0.9),
    "upside down": lambda image, _: image.rotate(180),
    "noise": lambda image, rng: noisy(image, rng, 12),
    "sharpened": lambda image, _: image.filter(ImageFilter.UnsharpMask(2, 200)),
    "64 colours": lambda image, _: image.quantize(64).convert("RGB"),
    "more contrast": lambda image, _: ImageEnhance.Contrast(image).enhance(1.4),
    "warmer": lambda image, _: tinted(image, (1.12, 1, 0.85)),
    "one side cut": lambda image, _: cropped(image, 0.18, 0, 0, 0),
    "letterbox": lambda image, _: ImageOps.pad(image, (max(image.size),) * 2, color="black"),
    "heading": headed,
    "signature": lambda image, rng: lettered(
        image, rng, (0.72, 0.9), 0.06, fill="white", stroke_width=1, stroke_fill="black"
    ),
    "5° turn, uncut": lambda image, _: image.rotate(5, BICUBIC, expand=True),
    "reposted": lambda image, rng: recoded(
        scaled(ImageOps.mirror(cropped_anywhere(image, rng, 0.1)), 0.75), "JPEG", 50
    ),
}


def _thumbnail(image: Image.Image, side: int) -> Image.Image:
    image = image.copy()
    image.thumbnail((side, side))
    return image


def _interpolated(image: Image.Image, scale: float) -> Image.Image:
    """Resize without a low-pass filter, as OpenCV and browsers do."""
    size = round(image.width * scale), round(image.height * scale)
    return image.transform(size, Image.Transform.EXTENT, (0, 0, *image.size), BILINEAR)


def by_scikit_image(image: Image.Image, scale: float) -> Image.Image:
    """Resize through a Gaussian filter, which the proof cannot reproduce."""
    values = rescale(np.asarray(image), scale, channel_axis=2, preserve_range=True)
    return Image.fromarray(values.round().astype(np.uint8))


# Plain copies, which should be dropped: each gives the bytes of its file.
PLAIN: dict[str, Callable[[Image.Image], bytes]] = {
    "JPEG quality 30": lambda image: encoded(image, quality=30),
    "JPEG quality 60": lambda image: encoded(image, quality=60),
    "JPEG quality 85": lambda image: encoded(image, quality=85),
    "JPEG quality 97": lambda image: encoded(image, quality=97),
    "half size": lambda image: encoded(scaled(image, 0.5)),
    "0.8 size, Lanczos": lambda image: encoded(scaled(image, 0.8, method=LANCZOS), quality=75),
    "thumbnail": lambda image: encoded(_thumbnail(image, max(image.size) // 3), quality=80),
    "unfiltered": lambda image: encoded(_interpolated(image, 0.6), quality=85),
    "scikit-image": lambda image: encoded(by_scikit_image(image, 0.5)),
    "PNG": lambda image: encoded(image, "PNG"),
    "reduced PNG": lambda image: encoded(scaled(image, 0.6, method=BILINEAR), "PNG"),
    "TIFF": lambda image: encoded(image, "TIFF", None),
    "WebP quality 80": lambda image: encoded(image, "WEBP", 80),
    "reduced WebP": lambda image: encoded(scaled(image, 0.7), "WEBP", 60),
    "AVIF": lambda image: encoded(image, "AVIF", 60),
    "saved twice": lambda image: encoded(recoded(image, "JPEG", 50)),
}
