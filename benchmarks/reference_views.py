"""The views in plain SciPy and scikit-image: the oracle of the tests and the baseline for speed.

Each function takes one uint8 RGB image and follows docs/reference/classic-views.md.
"""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from PIL import Image
from scipy import fft
from skimage import feature, transform

PAD = 5


def grey(image: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(image).convert("L"), dtype=np.float64)


@cache
def _lowpass_gain(height: int, width: int) -> np.ndarray:
    ky, kx = fft.fftfreq(height, 1 / height), fft.rfftfreq(width, 1 / width)
    return 2.0 ** (-(ky[:, None] ** 2 + kx**2) / 16)


def _lowpass(planes: np.ndarray) -> np.ndarray:
    shape = planes.shape[-2:]
    return fft.irfft2(fft.rfft2(planes) * _lowpass_gain(*shape), shape)


@cache
def _gabor_filters(height: int, width: int, orientations: tuple[int, ...]) -> list[np.ndarray]:
    fy, fx = fft.fftfreq(height)[:, None], fft.fftfreq(width)
    radius, angle = np.hypot(fy, fx), np.arctan2(fy, fx)
    filters = []
    for scale, count in enumerate(orientations):
        radial = 3.5 * (radius / (0.3 / 1.85**scale) - 1) ** 2
        for turn in range(count):
            delta = (angle + np.pi * turn / count + np.pi) % (2 * np.pi) - np.pi
            filters.append(np.exp(-radial - np.pi * count**2 / 32 * delta**2))
    return filters


def gist_of_planes(planes: np.ndarray, orientations: tuple[int, ...], grid: int = 4) -> np.ndarray:
    """Gist of (channels, height, width) levels in 0..255, given the orientations of each scale."""
    logs = np.pad(np.log1p(planes), ((0, 0), (PAD, PAD), (PAD, PAD)), mode="symmetric")
    detail = logs - _lowpass(logs)
    contrast = np.sqrt(np.abs(_lowpass(detail.mean(axis=0) ** 2)))
    whitened = (detail / (0.2 + contrast))[:, PAD:-PAD, PAD:-PAD]

    height, width = planes.shape[1:]
    rows, columns = np.arange(grid + 1) * height // grid, np.arange(grid + 1) * width // grid
    areas = np.outer(np.diff(rows), np.diff(columns))
    cells = []
    for spectrum in fft.fft2(whitened):
        for gain in _gabor_filters(height, width, orientations):
            energy = np.abs(fft.ifft2(spectrum * gain))
            sums = np.add.reduceat(np.add.reduceat(energy, columns[:-1], axis=1), rows[:-1])
            cells.append((sums / areas).T)
    return np.ravel(cells)


def gist(image: np.ndarray, orientations: int = 8) -> np.ndarray:
    return gist_of_planes(grey(image)[None], (orientations,) * 4)


def hog(image: np.ndarray, orientations: int = 8) -> np.ndarray:
    blocks = feature.hog(
        grey(image),
        orientations,
        pixels_per_cell=(10, 10),
        cells_per_block=(4, 4),
        block_norm="L2-Hys",
        transform_sqrt=True,
        feature_vector=False,
    )
    return blocks[::4, ::4].ravel()


def lbp(image: np.ndarray, bits: int = 9) -> np.ndarray:
    levels = grey(image)
    height, width = levels.shape
    # The eight neighbours in reading order, then the centre.
    offsets = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1), (2, 2), (1, 1)]
    shifted = [levels[y : height - 2 + y, x : width - 2 + x] for y, x in offsets]
    mean = sum(shifted) / 9
    codes = sum((plane > mean) << bit for bit, plane in enumerate(shifted[:bits]))
    return np.bincount(np.ravel(codes), minlength=2**bits) / np.size(codes)


def color(image: np.ndarray, bins: int = 64) -> np.ndarray:
    channels = image.reshape(-1, 3).T // (256 // bins)
    return np.concatenate([np.bincount(each, minlength=bins) / each.size for each in channels])


def pixels(image: np.ndarray) -> np.ndarray:
    return transform.downscale_local_mean(grey(image) / 255, (4, 4)).ravel()


VIEWS = {
    "gist": gist,
    "hog": hog,
    "lbp": lbp,
    "color": color,
    "gist256": partial(gist, orientations=4),
    "hog576": partial(hog, orientations=4),
    "lbp256": partial(lbp, bits=8),
    "color96": partial(color, bins=32),
    "pixels": pixels,
}


def describe(images: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """The raw views of each image, side by side, in float64."""
    return np.array([np.concatenate([VIEWS[name](each) for name in names]) for each in images])
