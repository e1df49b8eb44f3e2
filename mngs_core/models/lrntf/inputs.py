"""What LRNTF sees of an index's `pixels` view."""

from functools import cache

import numpy as np
from PIL import Image

from mngs_core.models.lrntf.model import unit_rows

_SIDE = 32
_BOX = 4
IMAGE_SHAPE = (_SIDE, _SIDE)


def image_rows(features: np.ndarray) -> np.ndarray:
    """Return the `pixels` view, the last of the features, as sharpened rows of length 1.

    A small image is enlarged when it is decoded, and the view averages it down again. That
    blurs it, which costs faces seven points of accuracy; so the blur is undone here.
    """
    images, undo = features[:, -_SIDE * _SIDE :].reshape(-1, *IMAGE_SHAPE), _inverse_blur()
    return unit_rows(np.maximum(undo @ images @ undo.T, 0))


@cache
def _inverse_blur() -> np.ndarray:
    """Invert the blur along one axis. The gain is at most 1.6, so noise stays small."""
    impulses = Image.fromarray(np.eye(_SIDE, dtype=np.float32))
    enlarged = np.asarray(impulses.resize((_SIDE, _BOX * _SIDE), Image.Resampling.BICUBIC))
    return np.linalg.inv(enlarged.reshape(_SIDE, _BOX, _SIDE).mean(1, dtype=np.float64))
