"""`mngs index` as a whole process, against the same pipeline in plain library code.

    python -m benchmarks.index FOLDER
    python -m benchmarks.index FOLDER... --against CHECKOUT [--count 10000]

The baseline decodes at reduced scale and describes on every core, builds S and W densely in
float32, runs the paper's 300 multiplicative steps at D = 64, and clusters with scikit-learn.
It stores nothing, hashes nothing and builds no search structure. With `--against`, the baseline
is another checkout of mngs, and the JPEGs are repeated under distinct bytes up to the count.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.cluster import SpectralClustering
from sklearn.metrics import pairwise_distances
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks import nmf, reference_views
from benchmarks.measure import MNGS, Measured, median_run, mngs, run_measured, show_table
from benchmarks.photos import copies, find_photos
from mngs_core.settings import PRESETS
from mngs_core.views import SIDE, widths

VIEWS = PRESETS["classic"]
CLASSIC = ("--views", "classic")
RANK, COMPONENTS, CLUSTERS = 64, 32, 10


def plain_pixels(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        image.draft("RGB", (SIDE, SIDE))
        return np.asarray(image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def plain_views(path: Path) -> np.ndarray:
    return reference_views.describe(plain_pixels(path)[None], VIEWS)[0].astype(np.float32)


def plain_matrices(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    S, W = np.zeros((2, len(features), len(features)), np.float32)
    for view in np.split(features, np.cumsum(widths(VIEWS))[:-1], axis=1):
        squares = np.vecdot(view, view)
        distances = squares[:, None] + squares - 2 * (view @ view.T)
        kernel = np.exp(distances / (-2 * np.median(distances[:1000, :1000])))
        S += kernel / len(VIEWS)
        W += kernel / (len(VIEWS) * kernel.sum())
    return S, W


def plain_index(folder: Path) -> dict[str, float]:
    """The seconds of each step."""
    marks = {"": time.perf_counter()}
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        features = np.stack(list(pool.map(plain_views, find_photos([folder]), chunksize=32)))
    marks["views"] = time.perf_counter()
    S, W = plain_matrices(features)
    marks["matrices"] = time.perf_counter()
    codes = nmf.plain(S, W, RANK)[1].astype(np.float64)
    marks["NMF"] = time.perf_counter()
    mixture = GaussianMixture(COMPONENTS, covariance_type="diag", random_state=0).fit(codes)
    distances = pairwise_distances(mixture.means_)
    affinity = np.exp(-np.square(distances / np.median(distances)))
    SpectralClustering(CLUSTERS, affinity="precomputed", random_state=0).fit(affinity)
    marks["clusters"] = time.perf_counter()
    return dict(zip(list(marks)[1:], np.diff(list(marks.values())).tolist(), strict=True))


def steps(seconds: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.1f}" for name, value in seconds.items())


def against(folders: list[Path], count: int, other: Path, rounds: int) -> None:
    """Let two checkouts take turns at a first build, and then at a run that finds no change."""
    runs: dict[Path, list[tuple[Measured, Measured]]] = {Path(__file__).parents[1]: [], other: []}
    with tempfile.TemporaryDirectory() as work:
        photos = copies(folders, count, Path(work, "photos"))
        for number, checkout in enumerate([*runs] * rounds):
            argv = [MNGS, "index", photos, "--index", f"{work}/{number}", *CLASSIC, "--json"]
            environment = {**os.environ, "PYTHONPATH": str(checkout.resolve())}
            first, *again = (run_measured(argv, env=environment) for _ in range(4))
            runs[checkout].append((first, min(again)))
    rows = []
    for name, (first, again) in zip(("this", "the other"), map(min, runs.values()), strict=True):
        rate, peak = f"{count / first.seconds:,.0f}", f"{first.peak_bytes / 1e6:,.0f}"
        times = f"{first.seconds:.1f}", f"{again.seconds:.2f}", steps(first.json["seconds"])
        rows.append((name, rate, peak, *times))
    show_table(("", "images a second", "peak MB", "seconds", "no change", "steps"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--against", type=Path, help="another checkout of mngs")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=2, help="of which the quickest counts")
    parser.add_argument("--plain", action="store_true", help="run the baseline alone")
    given = parser.parse_args()
    if given.against:
        against(given.folders, given.count, given.against, given.rounds)
        return
    [folder] = given.folders
    if given.plain:
        print(json.dumps(plain_index(folder)))
        return
    with tempfile.TemporaryDirectory() as work:
        builds = [
            mngs("index", folder, "--index", f"{work}/{n}", *CLASSIC, "--json") for n in range(3)
        ]
        search = median_run("search", find_photos([folder])[0], "--index", f"{work}/0")
    own = sorted(builds)[1]
    plain = run_measured([sys.executable, "-m", "benchmarks.index", folder, "--plain"])
    runs = {
        "plain pipeline": (plain, steps(plain.json)),
        "`mngs index`, median of 3": (own, steps(own.json["seconds"])),
        "`mngs search`": (search, ""),
        "`mngs --help`": (median_run("--help"), ""),
    }
    show_table(
        (f"{own.json['images']:,} images", "seconds", "peak MB", "steps"),
        [
            (name, f"{run.seconds:.2f}", f"{run.peak_bytes / 1e6:,.0f}", text)
            for name, (run, text) in runs.items()
        ],
    )
    print(f"\n{plain.seconds / own.seconds:.1f}x as fast")


if __name__ == "__main__":
    main()
