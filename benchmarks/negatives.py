"""Hard negatives: pairs of images that look alike, of which neither may be dropped for the other.

A kind draws both images of a pair on one photo. The thresholds of the proof were set under
`TUNING`. `HELD_OUT` is for reporting: tune nothing to it.
"""

import io
import math
import random
from collections.abc import Callable

import numpy as np
import tifffile
from PIL import Image, ImageColor, ImageDraw, ImageEnhance, ImageFont

from benchmarks.edits import by_scikit_image, encoded, scaled, tinted

Pair = tuple[Image.Image, Image.Image]
Kind = Callable[[Image.Image, random.Random], Pair]
Files = tuple[bytes, bytes]


def _point(image: Image.Image, rng: random.Random) -> tuple[int, int]:
    return round(rng.uniform(0.15, 0.7) * image.width), round(rng.uniform(0.15, 0.8) * image.height)


def _two_codes(rng: random.Random, length: int) -> tuple[str, str]:
    """Return two numbers that differ in one digit."""
    digits, at = rng.choices("0123456789", k=length), rng.randrange(length)
    first, second = ("".join([*digits[:at], d, *digits[at + 1 :]]) for d in rng.sample("035689", 2))
    return first, second


def _written(
    image: Image.Image, at: tuple[float, float], text: str, size: int, **style: object
) -> Image.Image:
    image = image.copy()
    ImageDraw.Draw(image).text(at, text, font=ImageFont.load_default(size), **style)
    return image


def _shifted(
    image: Image.Image, rng: random.Random, radius: float, change: tuple[int, int, int]
) -> Image.Image:
    """Add `change` to a disc, or subtract it where that would leave the range of values."""
    (x, y), pixels = _point(image, rng), np.array(image, np.int16)
    rows, columns = np.ogrid[: image.height, : image.width]
    disc = np.hypot(columns - x, rows - y) <= radius
    brighter = pixels[disc].mean(axis=0) < 128
    pixels[disc] += np.where(brighter, 1, -1) * np.array(change, np.int16)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def serial_number(image: Image.Image, rng: random.Random) -> Pair:
    at, pale = _point(image, rng), Image.blend(image, Image.new("RGB", image.size, "beige"), 0.6)
    first, second = (_written(pale, at, code, 14, fill="darkred") for code in _two_codes(rng, 7))
    return first, second


def screenshot(image: Image.Image, rng: random.Random) -> Pair:
    screen = Image.new("RGB", image.size, "white")
    screen.paste(image.resize((image.width, image.height // 3)))
    for y in range(image.height // 3 + 6, image.height - 36, 16):
        screen = _written(screen, (8, y), f"Order {rng.getrandbits(40)} was sent", 11, fill="black")
    at = 8, image.height - 24
    first, second = (_written(screen, at, code, 12, fill="black") for code in _two_codes(rng, 6))
    return first, second


def time_stamp(image: Image.Image, rng: random.Random) -> Pair:
    style = {"fill": "white", "stroke_width": 1, "stroke_fill": "black"}
    first, second = (_written(image, (6, 6), f"12:{s}", 12, **style) for s in _two_codes(rng, 2))
    return first, second


def faint_mark(image: Image.Image, rng: random.Random) -> Pair:
    return image, _shifted(image, rng, 12, (10, 10, 10))


def speck(image: Image.Image, rng: random.Random) -> Pair:
    return image, _shifted(image, rng, 3, (70, 70, 70))


def recoloured_part(image: Image.Image, rng: random.Random) -> Pair:
    return image, _shifted(image, rng, 12, (40, 0, 40))


def retouched(image: Image.Image, rng: random.Random) -> Pair:
    return _shifted(image, rng, 5, (50, 50, 50)), image


def _dotted(image: Image.Image, rng: random.Random, side: int, *colours: str) -> Image.Image:
    """Paint a square in whichever of these colours is least like its ground."""
    (x, y), image = _point(image, rng), image.copy()
    ground = np.mean(image.crop(box := (x, y, x + side, y + side)), axis=(0, 1))
    image.paste(max(map(ImageColor.getrgb, colours), key=lambda one: math.dist(one, ground)), box)
    return image


def coloured_dot(image: Image.Image, rng: random.Random) -> Pair:
    return image, _dotted(image, rng, 4, "red", "green")


def grey_dot(image: Image.Image, rng: random.Random) -> Pair:
    return image, _dotted(image, rng, 3, "black", "white")


def dot_removed(image: Image.Image, rng: random.Random) -> Pair:
    return _dotted(image, rng, 4, "red", "green"), image


def indicator_light(image: Image.Image, rng: random.Random) -> Pair:
    (x, y), pair = _point(image, rng), (image.copy(), image.copy())
    for one, colour in zip(pair, rng.sample(("orange", "lime", "deepskyblue"), 2), strict=True):
        ImageDraw.Draw(one).circle((x, y), 3, colour, "black")
    return pair


def blue_dot(image: Image.Image, rng: random.Random) -> Pair:
    return image, _dotted(image, rng, 4, "blue", "yellow")


def exposure(image: Image.Image, rng: random.Random) -> Pair:
    return image, ImageEnhance.Brightness(image).enhance(rng.choice((0.7, 0.9, 1.1, 1.4)))


def camera_shake(image: Image.Image, rng: random.Random) -> Pair:
    step, (width, height) = rng.choice((1, 2)), image.size
    return image.crop((0, 0, width - step, height)), image.crop((step, 0, width, height))


def clock_face(image: Image.Image, rng: random.Random) -> Pair:
    (x, y), start = _point(image, rng), rng.uniform(0, 6)
    pair = image.copy(), image.copy()
    for one, angle in zip(pair, (start, start + 0.5), strict=True):
        pen = ImageDraw.Draw(one)
        pen.circle((x, y), 16, "white", "black")
        pen.line((x, y, x + 14 * np.cos(angle), y + 14 * np.sin(angle)), "black", 2)
    return pair


def tick_box(image: Image.Image, rng: random.Random) -> Pair:
    form, (x, y) = (
        Image.blend(image, Image.new("RGB", image.size, "white"), 0.7),
        _point(image, rng),
    )
    for step in range(3):
        ImageDraw.Draw(form).rectangle(
            (x + 16 * step, y, x + 16 * step + 11, y + 11), None, "black"
        )
    first, second = (_written(form, (x + 16 * n + 3, y - 2), "x", 12, fill="navy") for n in (0, 2))
    return first, second


def bar_code(image: Image.Image, rng: random.Random) -> Pair:
    at, cells = (
        _point(image, rng),
        np.random.default_rng(rng.getrandbits(32)).random((10, 10)) > 0.5,
    )
    pair = image.copy(), image.copy()
    for one in pair:
        one.paste(Image.fromarray(cells.repeat(3, 0).repeat(3, 1)), at)
        cells[4, 5] ^= True
    return pair


def chart(image: Image.Image, rng: random.Random) -> Pair:
    heights = [rng.uniform(0.2, 0.8) * image.height for _ in range(8)]
    colour, step = image.resize((1, 1)).getpixel((0, 0)), image.width / 9
    pair = Image.new("RGB", image.size, "white"), Image.new("RGB", image.size, "white")
    for one in pair:
        for number, top in enumerate(heights):
            box = (number + 0.6) * step, top, (number + 1.3) * step, image.height - 8
            ImageDraw.Draw(one).rectangle(box, colour, "black")
        heights[3] -= 3
    return pair


def scratch(image: Image.Image, rng: random.Random) -> Pair:
    (x, y), second = _point(image, rng), image.copy()
    dark = np.mean(image.crop((x, y, x + 30, y + 12))) < 128
    ImageDraw.Draw(second).line((x, y, x + 30, y + 12), "white" if dark else "black")
    return image, second


def white_balance(image: Image.Image, rng: random.Random) -> Pair:
    return image, tinted(image, rng.choice(((1.06, 1, 0.94), (0.94, 1, 1.06))))


def price_tag(image: Image.Image, rng: random.Random) -> Pair:
    (x, y), tagged = _point(image, rng), image.copy()
    tagged.paste("yellow", (x - 3, y - 2, x + 44, y + 20))
    first, second = (_written(tagged, (x, y), p, 15, fill="black") for p in ("12.50", "1250"))
    return first, second


TUNING: dict[str, Kind] = {
    "serial number": serial_number,
    "screenshot": screenshot,
    "time stamp": time_stamp,
    "faint mark": faint_mark,
    "speck": speck,
    "recoloured part": recoloured_part,
    "retouched": retouched,
    "coloured dot": coloured_dot,
    "grey dot": grey_dot,
    "dot removed": dot_removed,
    "exposure": exposure,
    "camera shake": camera_shake,
}
HELD_OUT: dict[str, Kind] = {
    "clock face": clock_face,
    "tick box": tick_box,
    "bar code": bar_code,
    "chart": chart,
    "scratch": scratch,
    "white balance": white_balance,
    "price tag": price_tag,
    "indicator light": indicator_light,
    "blue dot": blue_dot,
}

# How the two images of a pair are saved. Unequal ones make the second look like a plain copy.
SAVINGS: dict[str, Callable[[Image.Image, Image.Image], Files]] = {
    "both JPEG": lambda a, b: (encoded(a), encoded(b)),
    "both PNG": lambda a, b: (encoded(a, "PNG"), encoded(b, "PNG")),
    "coarser JPEG": lambda a, b: (encoded(a, quality=95), encoded(b, quality=70)),
    "PNG and JPEG": lambda a, b: (encoded(a, "PNG"), encoded(b, quality=80)),
    "reduced": lambda a, b: (encoded(a, quality=92), encoded(scaled(b, 0.75), quality=85)),
    "JPEG and WebP": lambda a, b: (encoded(a, quality=92), encoded(b, "WEBP", 80)),
    "halved WebP": lambda a, b: (encoded(a, quality=92), encoded(scaled(b, 0.5), "WEBP", 80)),
    "scikit-image": lambda a, b: (encoded(a), encoded(by_scikit_image(b, 1 / 1.5), quality=88)),
    "reduced AVIF": lambda a, b: (encoded(a), encoded(scaled(b, 0.75), "AVIF", 60)),
}


def _tiff(values: np.ndarray, **options: object) -> bytes:
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def _frames(frames: list[Image.Image], kind: str) -> bytes:
    frames[0].save(file := io.BytesIO(), kind, save_all=True, append_images=frames[1:])
    return file.getvalue()


def later_frame(image: Image.Image, rng: random.Random) -> Files:
    kind, pages = rng.choice(("TIFF", "GIF", "PNG")), serial_number(image, rng)
    first, second = (_frames([image, page], kind) for page in pages)
    return first, second


def low_bits(image: Image.Image, rng: random.Random) -> Files:
    values = np.asarray(image, np.uint16) * 256
    (x, y), changed = _point(image, rng), values.copy()
    changed[y : y + 4, x : x + 4] += 40
    return _tiff(values), _tiff(changed)


def further_band(image: Image.Image, rng: random.Random) -> Files:
    options = {"photometric": "minisblack", "planarconfig": "contig"}
    stacks = (np.dstack([image, one])[..., :5] for one in speck(image, rng))
    first, second = (_tiff(stack, **options) for stack in stacks)
    return first, second


def transparency(image: Image.Image, rng: random.Random) -> Files:
    """A white patch is opaque in the first image, and a hole in the second."""
    (x, y), opaque = _point(image, rng), image.convert("RGBA")
    opaque.paste("white", (x, y, x + 9, y + 9))
    first, second = opaque.copy(), opaque.copy()
    first.paste((255, 255, 255, 0), (x, y, x + 4, y + 4))
    second.paste((255, 255, 255, 0), (x + 5, y + 5, x + 9, y + 9))
    return encoded(first, "PNG"), encoded(second, "PNG")


# These differ where a thumbnail shows nothing, and choose their own formats.
HIDDEN: dict[str, Callable[[Image.Image, random.Random], Files]] = {
    "later frame": later_frame,
    "low bits": low_bits,
    "further band": further_band,
    "transparency": transparency,
}
