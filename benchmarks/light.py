"""The default views: how well they find a subject, and how fast they index.

    python -m benchmarks.light quality DATA --keep DIR
    python -m benchmarks.light guards DATA --keep DIR --matrices MATRICES
    python -m benchmarks.light speed PHOTOS LARGE --keep DIR

DATA holds data sets as <class>/<file>, and MATRICES holds COIL20.mat and ORL_32.mat. DIR keeps the
indexes: each data set's `semantic` index is built once, and gives `light` its teacher's answers.
Precision is at 10 under the default ranking, with each query left out of its own hits.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from scipy.io import loadmat

from benchmarks.learned import copy_sample
from benchmarks.measure import Measured, median_run, mngs, show_table
from benchmarks.photos import find_photos, variant
from mngs_core import Index, build_index
from mngs_core.evaluation.metrics import average_precision
from mngs_core.pipeline.extract import distil

DATA_SETS = ("corel1k", "caltech256-ten", "cifar10-test", "caltech101-half", "cifar100-test")
QUERIES = 1000
SMALL_ALONE = "classic,mobilenet"


def derive(folder: Path, keep: Path, name: str, **options: object) -> Index:
    """Return a copy of a data set's `semantic` index, updated with these options."""
    semantic, location = keep / f"{folder.name}-semantic", keep / f"{folder.name}-{name}"
    if not semantic.exists():
        build_index(folder, semantic, views="semantic")
    if not options:
        return Index.open(semantic)
    shutil.rmtree(location, ignore_errors=True)
    shutil.copytree(semantic, location)
    build_index(None, location, allow_removal=True, **options)
    return Index.open(location)


def ids_of(index: Index, mask: np.ndarray | slice = slice(None)) -> list[str]:
    return sorted({*map(index.collection.id_of, index.collection.rows_of_files[mask])})


def measure(index: Index, ids: list[str], depth: int = 10) -> tuple[float, float]:
    """Return the precision at 10 and the mean average precision over the first `depth` hits."""
    labels = np.empty(len(index.collection.live), object)
    labels[index.collection.rows_of_files] = [Path(path).parent.name for path in index.paths()]
    found = np.array([labels[index.rank(index.describe_id(id), depth + 1).rows] for id in ids])
    relevant = found[:, 1:] == found[:, :1]
    return float(relevant[:, :10].mean()), float(average_precision(relevant).mean())


def quality(data: Path, keep: Path, names: list[str]) -> Iterator[list[str]]:
    for name in names:
        semantic = derive(data / name, keep, "semantic")
        # A small set would lie wholly in the sample, so half of it is kept out.
        sample = min(distil.TEACHER_SAMPLE, len(semantic) // 2)
        with mock.patch.object(distil, "TEACHER_SAMPLE", sample):
            light = derive(data / name, keep, "light", views="light")
        seen = light.manifest.distillation.array(light.collection.storage, "ids")
        outside = sorted({*ids_of(light)} - {id.tobytes().hex() for id in seen})[:QUERIES]
        classic = derive(data / name, keep, "classic", views="classic")
        low, own, high = (measure(index, outside)[0] for index in (classic, light, semantic))
        everyone = [measure(index, ids_of(index)[:5000])[0] for index in (light, semantic)]
        values = [f"{value:.3f}" for value in (low, own, high, *everyone)]
        yield [name, f"{sample:,}", *values[:3], f"{(own - low) / (high - low):.0%}", *values[3:]]


def write_objects(matrices: Path, photos: list[Path], out: Path) -> dict[str, str]:
    """Write several images each of some objects. Returns each kind's title by its prefix."""
    for prefix, file, step in (("coil", "COIL20.mat", 8), ("orl", "ORL_32.mat", 1)):
        stored = loadmat(matrices / file)
        pixels = (stored["fea"] * (255 / stored["fea"].max())).astype(np.uint8)
        for number in range(0, len(pixels), step):
            folder = out / f"{prefix}-{stored['gnd'][number, 0]}"
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels[number].reshape(32, 32).T).save(folder / f"{number}.png")
    for number, photo in enumerate(photos[:: len(photos) // 100][:100]):
        (out / f"crop-{number}").mkdir()
        for copy in range(3 * number, 3 * number + 3):
            (out / f"crop-{number}" / f"{copy}.jpg").write_bytes(variant([photo], copy))
    return {"coil": "COIL-20, poses 40° apart", "orl": "ORL faces", "crop": "crops of one photo"}


def guards(data: Path, keep: Path, matrices: Path) -> Iterator[list[str]]:
    """Images arrive in an update, after the sample was drawn, and are then the queries."""
    folder = data / "caltech101-half"
    missed = sorted(os.listdir(folder))[2::5]
    with tempfile.TemporaryDirectory() as scratch:
        titles = write_objects(matrices, find_photos([data / "corel1k"]), Path(scratch))
        results: dict[str, list[str]] = {}
        for views in (SMALL_ALONE, "light"):
            index = derive(folder, keep, "guards", views=views, exclude=missed)
            for update, kinds in [
                ({"sources": None, "exclude": [""]}, {"ten missed classes": tuple(missed)}),
                ({"sources": scratch}, {title: f"{key}-" for key, title in titles.items()}),
            ]:
                with mock.patch("mngs_core.pipeline.scan.summary.REFIT_DRIFT", 1):
                    assert not build_index(update.pop("sources"), index.location, **update).refitted
                index = Index.open(index.location)
                for title, prefixes in kinds.items():
                    mask = np.array(
                        [Path(p).parent.name.startswith(prefixes) for p in index.paths()]
                    )
                    scores = measure(
                        index, ids_of(index, mask)[:300], len(index.collection.live) - 1
                    )
                    results.setdefault(title, []).append("{:.3f} / {:.3f}".format(*scores))
    return ([title, *values] for title, values in results.items())


def speed(photos: Path, large: Path, keep: Path) -> Iterator[list[str]]:
    def row(title: str, run: Measured, count: int) -> list[str]:
        rate = f"{count / run.seconds:,.1f}" if count else ""
        return [title, f"{run.seconds:.2f}", rate, f"{run.peak_bytes / 1e9:.2f}"]

    paths = find_photos([photos])
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        small, query = copy_sample(paths, 1000, scratch / "photos"), scratch / "query.jpg"
        query.write_bytes(variant(paths, 0, seed=7))
        with mock.patch.dict(os.environ, MNGS_CACHE=str(scratch / "cache")):
            first = mngs("index", small, "--index", scratch / "small", "--views", "auto", "--json")
        count, seconds = first.json["images"], first.json["seconds"]["extract"]
        yield row(f"first run on {count:,} photos, compiling the models", first, count)
        yield ["its `semantic` extraction alone", f"{seconds:.2f}", f"{count / seconds:.1f}", ""]
        yield row("search it", median_run("search", query, "--index", scratch / "small"), 0)
        whole = mngs("index", large, "--index", keep / large.name, "--views", "auto", "--json")
        yield row(f"index {whole.json['images']:,} photos", whole, whole.json["images"])
        yield row("search them", median_run("search", query, "--index", keep / large.name), 0)
        print(whole.json["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=("quality", "guards", "speed"))
    parser.add_argument("folders", type=lambda name: Path(name).resolve(), nargs="+")
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--matrices", type=Path)
    parser.add_argument("--sets", nargs="+", default=DATA_SETS)
    given = parser.parse_args()
    if given.part == "quality":
        outside = ("`classic`", "`light`", "`semantic`", "of the way")
        header = ("data set", "sample", *outside, "all: `light`", "all: `semantic`")
        show_table(header, quality(*given.folders, given.keep, given.sets))
    elif given.part == "guards":
        header = ("precision at 10 / mAP", f"`{SMALL_ALONE}`", "`light`")
        show_table(header, guards(*given.folders, given.keep, given.matrices))
    else:
        show_table(("", "seconds", "images a second", "GB"), speed(*given.folders, given.keep))


if __name__ == "__main__":
    main()
