"""Naming what some images show, by the small network's own ImageNet classes."""

from functools import cache
from importlib.resources import files

import numpy as np

from mngs_core.views.learned import runtime


def likely_classes(pixels: np.ndarray, count: int = 3) -> list[tuple[str, float]]:
    """Return the classes of highest mean probability over some images, with that probability.

    `pixels` is uint8 (n, 128, 128, 3), as the decoder gives it for a file or a thumbnail. The
    network is downloaded if need be; `runtime.is_prepared(presets.MOBILENET)` tells beforehand.
    """
    probabilities = runtime.classifier().map_images(lambda outputs: outputs[0][0], pixels, 1)
    mean = np.mean(probabilities, axis=0)
    return [(_names()[number], float(mean[number])) for number in np.argsort(-mean)[:count]]


@cache
def _names() -> list[str]:
    _credit, words = (files(__package__) / "imagenet_classes.txt").read_text().split("\n", 1)
    return [word.replace("_", " ") for word in words.split()]
