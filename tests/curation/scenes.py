"""Images for the tests of curation, and a folder to put them in."""

import os
import random
from functools import cache
from importlib import resources
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from mngs_core import Index, build_index
from mngs_core.curation.duplicates import find_duplicates

PHOTOS = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png")
WORDS = ("the", "of", "goods", "total", "order", "shall", "within", "days", "paid", "account")


@cache
def photo(number):
    """One of the photographs that ship inside scikit-image."""
    with (resources.files("skimage") / "data" / PHOTOS[number]).open("rb") as file:
        image = Image.open(file).convert("RGB")
    image.thumbnail((400, 400))
    return image


def page(seed, total="1,250.00", size=(850, 1100)):
    """An invoice. All have one layout; the seed chooses the words."""
    rng, image = random.Random(seed), Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(17)
    pen.rectangle((60, 60, 400, 130), "navy")
    pen.text((500, 70), "INVOICE", "black", ImageFont.load_default(52))
    for y in range(200, 900, 36):
        pen.text((70, y), " ".join(rng.choices(WORDS, k=12)), "black", font)
        pen.line((60, y + 28, 790, y + 28), "grey")
    pen.text((560, 950), f"Total {total}", "black", font)
    return image


def shirt(colour):
    image = Image.new("RGB", (240, 240), "white")
    pen = ImageDraw.Draw(image)
    outline = [(80, 40), (160, 40), (215, 90), (185, 115), (170, 100), (170, 210)]
    pen.polygon([*outline, (70, 210), (70, 100), (55, 115), (25, 90)], colour)
    pen.ellipse((100, 25, 140, 58), "white")
    return image


def write(folder, pictures):
    """Save images, or pairs of an image and options, or bytes. All files are equally old."""
    for name, picture in pictures.items():
        (path := Path(folder) / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(picture, bytes):
            path.write_bytes(picture)
        else:
            image, options = picture if isinstance(picture, tuple) else (picture, {})
            image.save(path, **{"quality": 90, **options})
        os.utime(path, (1e9, 1e9))
    return Path(folder)


def indexed(folder, pictures=None):
    source = write(folder / "photos", pictures or {})
    build_index(source, folder / "index", views="color", fit_size=16)
    return Index.open(folder / "index")


def copies(index, **options):
    """{kept name: {copy's name: kind}}."""
    return {
        Path(group.keep).name: {Path(copy.path).name: copy.kind for copy in group.copies}
        for group in find_duplicates(index, **options)
    }
