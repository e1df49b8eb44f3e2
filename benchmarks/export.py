"""What an export is worth: the diverse subset, the split, and the similarity matrix.

python -m benchmarks.export diverse INDEX...    # indexes of <class>/<file> with a learned view
python -m benchmarks.export split PHOTOS        # plants copies among 300 of these photos
python -m benchmarks.export matrix INDEX        # an index of at least 30,000 images
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image
from scipy.spatial.distance import cdist

from benchmarks.edits import cropped, scaled
from benchmarks.measure import show_table
from benchmarks.photos import find_photos
from mngs_core import Index, build_index, export
from mngs_core.curation.audit import find_issues
from mngs_core.curation.export.arrays import best_vectors, read_vectors
from mngs_core.curation.export.diverse import diverse_files
from mngs_core.models.mngs.kernel import Kernel
from mngs_core.pipeline.execution.executor import Executor

SHARE, SEEDS = 0.05, 10
# The rarest class of a long-tailed pool keeps this share of its images.
TAIL = 0.05


def diverse(given: argparse.Namespace) -> None:
    """A quarter of the images is the test set, and both subsets are drawn from the rest."""
    rows = []
    for location in given.indexes:
        index = Index.open(location)
        for long_tailed in (False, True):
            scores = np.array(list(_accuracies(index, long_tailed)))
            (random, chosen), wins = scores.mean(axis=0), np.sum(scores[:, 1] > scores[:, 0])
            pool = "long-tailed" if long_tailed else "as it is"
            rows.append(
                (location.name, pool, f"{random:.3f}", f"{chosen:.3f}", f"{wins} of {SEEDS}")
            )
    show_table(("index", "pool", "random 5%", "diverse 5%", "seeds won"), rows)


def _accuracies(index: Index, long_tailed: bool):
    from sklearn.linear_model import LogisticRegression

    vectors = read_vectors(index, best_vectors(index), index.collection.rows_of_files)
    labels, findings = index.labels()[0], find_issues(index)
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        test = rng.random(len(index)) < 0.25
        kept = TAIL ** (rng.permutation(labels.max() + 1) / labels.max()) if long_tailed else None
        pool = ~test if kept is None else ~test & (rng.random(len(index)) < kept[labels])
        chosen = np.flatnonzero(diverse_files(index, findings, pool, SHARE))
        random = rng.choice(np.flatnonzero(pool), len(chosen), replace=False)
        models = (LogisticRegression(C=100).fit(vectors[x], labels[x]) for x in (random, chosen))
        yield [model.score(vectors[test], labels[test]) for model in models]


def split(given: argparse.Namespace) -> None:
    edits = {
        "half size": lambda image: scaled(image, 0.5),
        "5% cut off": lambda image: cropped(image, 0.05),
        "mirrored": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        "grey": lambda image: image.convert("L"),
        "next frame": lambda image: image.crop((8, 4, *image.size)).rotate(1, fillcolor="grey"),
    }
    photos = find_photos([given.photos])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number, path in enumerate(photos[:: max(len(photos) // 300, 1)][:300]):
            image = Image.open(path).convert("RGB")
            (own := folder / "photos" / Path(path).parent.name).mkdir(parents=True, exist_ok=True)
            image.save(own / f"{number}_original.jpg", quality=92)
            name, edit = list(edits.items())[number % len(edits)]
            edit(image).save(own / f"{number}_{name}.jpg", quality=70)
        build_index(folder / "photos", folder / "index", views="color")
        export(Index.open(folder / "index"), folder / "split.parquet", split="a=0.5,b=0.5")
        table = pq.read_table(folder / "split.parquet", columns=["name", "split"]).to_pydict()
    side = {tuple(name[:-4].split("_")): one for name, one in zip(*table.values(), strict=True)}
    crossed = {edit: [] for edit in edits}
    for (number, edit), one in side.items():
        if edit in edits:
            crossed[edit].append(one != side[number, "original"])
    show_table(("copy", "planted", "crossed"), ((e, len(c), sum(c)) for e, c in crossed.items()))


def matrix(given: argparse.Namespace) -> None:
    import xarray
    import zarr
    from distributed import LocalCluster

    index, count = Index.open(given.index), given.images
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "1GB"}
    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
    ):
        path, before = Path(scratch, "matrix.zarr"), set(cluster.scheduler_info["workers"])
        with Executor(scheduler=cluster.scheduler_address) as executor:
            mask = np.arange(len(index)) < count
            export(index, path, mask=mask, similarity=True, executor=executor)
        with cluster.get_client() as client:
            peaks = client.run(_peak_bytes)
        readers = zarr.open_group(path, mode="r")["similarity"], xarray.open_zarr(path).similarity
        errors = []
        for top, left in np.random.default_rng(0).integers(count - 200, size=(12, 2)):
            block = np.s_[top : top + 200, left : left + 200]
            errors += [
                np.abs(np.asarray(one[block]) - _dense(index, *block)).max() for one in readers
            ]
    largest, restarts = f"{max(peaks.values()) / 1e9:.2f} GB", len(peaks.keys() - before)
    row = (readers[0].shape, largest, restarts, f"{max(errors):.1e}")
    show_table(("matrix", "largest worker", "restarts", "largest error"), [row])


def _peak_bytes() -> int:
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM"].split()[0])


def _dense(index: Index, rows: slice, columns: slice) -> np.ndarray:
    """Eq. 8 and 9 in float64."""
    collection = index.collection
    kernel = index.manifest.model.pieces["kernel"].fields(collection.storage, Kernel)
    x, y = (collection.features(collection.rows_of_files[some]) for some in (rows, columns))
    views = zip(kernel.columns, kernel.weights, kernel.bandwidths, strict=True)
    return sum(
        w * np.exp(-cdist(x[:, v], y[:, v], "sqeuclidean") / (2 * b**2)) for v, w, b in views
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {run: commands.add_parser(run.__name__) for run in (diverse, split, matrix)}
    for run, own in parsers.items():
        own.set_defaults(run=run)
    parsers[diverse].add_argument("indexes", type=Path, nargs="+")
    parsers[split].add_argument("photos", type=Path)
    parsers[matrix].add_argument("index", type=Path)
    parsers[matrix].add_argument("--images", type=int, default=30_000)
    given = parser.parse_args()
    given.run(given)


if __name__ == "__main__":
    main()
