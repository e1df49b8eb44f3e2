"""Images and sentences on which a faster form of a model is tuned and checked.

They come with scikit-image and scikit-learn, so the outcome never depends on a collection.
"""

from importlib.resources import files

import numpy as np
from PIL import Image

from mngs_core.views.learned.spec import Preprocessing

SENTENCES = ("a red bus", "two dogs running on a beach at sunset", "x")


def for_tuning(preprocessing: Preprocessing) -> np.ndarray:
    names = ("astronaut.png", "coffee.png", "camera.png", "motorcycle_left.png", "page.png")
    images = [*map(_skimage, names), _sklearn("china.jpg"), _sklearn("flower.jpg")]
    return _with_icons(preprocessing, images, len(images))


def for_checking(preprocessing: Preprocessing) -> np.ndarray:
    names = ("chelsea.png", "coins.png", "ihc.png", "rocket.jpg")
    return _with_icons(preprocessing, list(map(_skimage, names)), 1)


def landscape() -> Image.Image:
    return _skimage("coffee.png")


def _with_icons(preprocessing: Preprocessing, images: list[Image.Image], count: int) -> np.ndarray:
    """Enlarged icons are smooth, and excite other channels than photographs do."""
    icons = [image.resize((32, 32)) for image in images[:count]]
    return np.stack([preprocessing.resize_and_crop(image) for image in (*images, *icons)])


def _skimage(name: str) -> Image.Image:
    return _open("skimage", "data", name)


def _sklearn(name: str) -> Image.Image:
    return _open("sklearn", "datasets/images", name)


def _open(package: str, folder: str, name: str) -> Image.Image:
    with (files(package) / folder / name).open("rb") as file:
        return Image.open(file).convert("RGB")
