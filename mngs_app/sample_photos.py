"""A small collection for the demo: crops of the photographs that ship inside scikit-image."""

import random
from importlib import resources
from pathlib import Path

from PIL import Image, ImageEnhance, ImageOps

PHOTOGRAPHS = (
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "motorcycle_left.png",
    "rocket.jpg",
    "coins.png",
    "camera.png",
    "brick.png",
    "grass.png",
    "hubble_deep_field.jpg",
    "ihc.png",
    "retina.jpg",
)
VARIANTS = 20
QUERIES = 6


def write_samples(photos: Path, queries: Path) -> list[Path]:
    """Write the collection, and return some further crops that are not in it."""
    held_out = []
    for number, name in enumerate(PHOTOGRAPHS):
        subject = Path(name).stem
        with (resources.files("skimage") / "data" / name).open("rb") as file:
            original = Image.open(file).convert("RGB")
        for variant in range(VARIANTS):
            _write_variant(original, photos / subject / f"{subject}-{variant:02}.jpg")
        if number < QUERIES:
            held_out.append(queries / f"{subject}.jpg")
            _write_variant(original, held_out[-1])
    return held_out


def _write_variant(original: Image.Image, path: Path) -> None:
    if path.exists():
        return
    rng = random.Random(path.name)
    width, height = (round(side * rng.uniform(0.55, 0.95)) for side in original.size)
    left, top = rng.randint(0, original.width - width), rng.randint(0, original.height - height)
    image = original.crop((left, top, left + width, top + height))
    image.thumbnail((320, 320))
    image = ImageOps.mirror(image) if rng.random() < 0.3 else image
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Color):
        image = enhancer(image).enhance(rng.uniform(0.8, 1.2))
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=88)
