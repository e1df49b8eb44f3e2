import numpy as np
import pytest
from PIL import Image
from skimage import data

from benchmarks.views import to_picture


@pytest.fixture(scope="session")
def photos():
    """Photographs that ship with scikit-image, and one of them framed, dark and enlarged."""
    names = ("astronaut", "brick", "camera", "cat", "coffee", "hubble_deep_field", "page", "rocket")
    pictures = [to_picture(Image.fromarray(getattr(data, name)())) for name in names]
    framed = np.pad(pictures[0][2:-2, 2:-2], ((2, 2), (2, 2), (0, 0)), constant_values=255)
    enlarged = to_picture(Image.fromarray(pictures[0]).resize((32, 32)))
    return np.stack([*pictures, framed, pictures[0] // 32, enlarged])
