"""Speed and error of the views against plain SciPy and scikit-image, on one core.

    python -m benchmarks.views [FOLDER] [--images N]

Without a folder, the images are seeded crops of the photographs that ship with scikit-image.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data
from threadpoolctl import threadpool_limits

from benchmarks import reference_views as reference
from benchmarks.measure import timed
from mngs_core.settings import PRESETS
from mngs_core.views import SIDE, describe

ROUNDS = 3
ONE_PICTURE = f"""
import numpy, mngs_core.views as views
views.describe(numpy.zeros((1, {SIDE}, {SIDE}, 3), "uint8"), {PRESETS["classic"]}, root=True)
"""


def to_picture(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def relative_errors(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The relative L2 error of each row."""
    sizes = np.maximum(np.linalg.norm(expected, axis=1), 1e-9)
    return np.linalg.norm(found - expected, axis=1) / sizes


def folder_pictures(folder: Path, count: int) -> np.ndarray:
    suffixes = Image.registered_extensions()
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in suffixes)
    if not paths:
        sys.exit(f"no images in {folder}")
    chosen = np.random.default_rng(0).permutation(len(paths))[:count]
    return np.stack([to_picture(Image.open(paths[index])) for index in chosen])


def cropped_pictures(count: int) -> np.ndarray:
    photos = [data.astronaut(), data.cat(), data.coffee(), data.rocket()]
    corners = np.random.default_rng(0).integers(100, size=(count, 2))
    crops = (photos[n % len(photos)][y:, x:] for n, (y, x) in enumerate(corners))
    return np.stack([to_picture(Image.fromarray(crop)) for crop in crops])


def process_seconds(cache: str) -> float:
    """The wall time of a fresh process that describes one image."""
    start = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", ONE_PICTURE], check=True, env=environment)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--images", type=int, default=256)
    options = parser.parse_args()
    if options.folder:
        pictures = folder_pictures(options.folder, options.images)
    else:
        pictures = cropped_pictures(options.images)

    print(f"{len(pictures)} pictures; milliseconds a picture, best of {ROUNDS}")
    print(f"{'views':8} {'plain':>8} {'mngs':>8} {'ratio':>7} {'worst error':>12}")
    for label, names in ({name: (name,) for name in PRESETS["classic"]} | PRESETS).items():
        with threadpool_limits(1):
            plain, expected = timed(partial(reference.describe, pictures, names), ROUNDS)
            fast, found = timed(partial(describe, pictures, names, root=False), ROUNDS)
        scale, error = 1000 / len(pictures), relative_errors(found, expected).max()
        print(
            f"{label:8} {plain * scale:8.3f} {fast * scale:8.3f} {plain / fast:6.1f}x {error:12.1e}"
        )

    with tempfile.TemporaryDirectory() as cache:
        first, later = process_seconds(cache), min(process_seconds(cache) for _ in range(ROUNDS))
    print(
        f"one picture in a fresh process: {later:.2f} s ({first:.1f} s the first time, compiling)"
    )


if __name__ == "__main__":
    main()
