"""Small synthetic photos that fall into clear groups."""

import colorsys
import io
from pathlib import Path

import numpy as np
from PIL import Image


def photo_bytes(seed, kind=0, size=(96, 72), format="JPEG"):
    """Stripes whose colour and direction tell the kind, with blotches that tell the image."""
    rng = np.random.default_rng([seed, kind])
    y, x = np.mgrid[: size[1], : size[0]] / max(size)
    angle = 0.8 * kind + rng.normal(0, 0.08)
    wave = np.sin((25 + 9 * kind) * (x * np.cos(angle) + y * np.sin(angle)) + rng.uniform(0, 6))
    colour = np.array(colorsys.hsv_to_rgb((0.27 * kind + rng.normal(0, 0.01)) % 1, 0.7, 0.8))
    blotches = Image.fromarray(rng.integers(0, 256, (5, 6, 3), np.uint8)).resize(size)
    pixels = 255 * colour * (0.6 + 0.25 * wave[..., None]) + 0.3 * np.asarray(blotches)
    data = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(data, format, quality=90)
    return data.getvalue()


def write_photos(folder, count, seed=0, kinds=4):
    """Write <kind>/<n>.jpg. Another seed gives other images under other names."""
    paths = []
    for number in range(seed * 100_000, seed * 100_000 + count):
        path = Path(folder) / f"kind{number % kinds}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(photo_bytes(number, number % kinds))
        paths.append(path)
    return paths
