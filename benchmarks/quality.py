"""Retrieval quality of the product's defaults, with the queries held out of the index.

    python -m benchmarks.quality DATA [--views classic|semantic|semantic-fast|light] [--keep DIR]

DATA holds the folders corel1k, caltech256-ten, cifar10-test and cifar100-four. Each is described
once; every trial is then a real index of a part of it, fitted anew. With a learned view, the
baseline is exact cosine search on that model's vectors: the index's own, or with `--stock` those
of transformers in float32.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.learned import STOCK
from benchmarks.measure import run_measured, show_table
from mngs_core import Index, build_index
from mngs_core.encoding.features import spec_of
from mngs_core.evaluation import metrics
from mngs_core.evaluation.papers.corpus import PROTOCOLS, draw
from mngs_core.search.query import Features
from mngs_core.settings import LEARNED_PRESETS

CIFAR_PER_CLASS = 200
FOLDS = DRAWS = 10
RANKINGS = ("fused", "manifold")
MEASURES = ("mAP", "P@10", "top 10%")

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Pool:
    """A data set's distinct images, by path."""

    index: Index
    paths: list[str]
    labels: np.ndarray
    features: list[Features]
    vectors: np.ndarray | None


def describe(folder: Path, work: Path, views: str, stock: bool) -> Pool:
    location = work / f"{folder.name}.index"
    build_index(folder, location, views=views, only_these=True, allow_removal=True)
    index = Index.open(location)
    rows = dict(zip(index.collection.rows_of_files.tolist(), index.paths(), strict=True))
    paths = sorted(rows.values())
    features = [
        index.describe_id(index.collection.id_of(row)) for row in sorted(rows, key=rows.get)
    ]
    vectors = None
    if views in LEARNED_PRESETS:
        heaviest = max(index.weights, key=index.weights.get)
        own = np.array([one[heaviest] for one in features])
        vectors = stock_vectors(index, paths) if stock else own
    return Pool(
        index, paths, np.array([Path(path).parent.name for path in paths]), features, vectors
    )


def stock_vectors(index: Index, paths: list[str]) -> np.ndarray:
    spec = spec_of(index.manifest.views[-1])
    with tempfile.TemporaryDirectory() as scratch:
        for number, path in enumerate(paths):
            os.symlink(path, f"{scratch}/{number:08}")
        output = f"{scratch}/vectors.npy"
        run_measured(
            [sys.executable, "-c", STOCK, scratch, output, spec.model, spec.preprocessing.size[0]]
        )
        return np.load(output)


def sample_of_classes(folder: Path, target: Path) -> Path:
    rng = np.random.default_rng(0)
    for kind in sorted(folder.iterdir()):
        (target / kind.name).mkdir(parents=True, exist_ok=True)
        for name in rng.permutation(sorted(os.listdir(kind)))[:CIFAR_PER_CLASS]:
            shutil.copy2(kind / name, target / kind.name)
    return target


def folds(pool: Pool) -> Iterator[Split]:
    """Every image is a query once."""
    shuffled = np.random.default_rng(0).permutation(len(pool.paths))
    for queries in (shuffled[start::FOLDS] for start in range(FOLDS)):
        yield np.setdiff1d(shuffled, queries), queries


def paper_draws(pool: Pool, name: str) -> Iterator[Split]:
    for seed in range(DRAWS):
        yield draw(pool.labels, np.unique(pool.labels), PROTOCOLS[name].n_images, seed)


def trial(pool: Pool, images: np.ndarray, queries: np.ndarray) -> dict[str, np.ndarray]:
    """Each method's measures for each query."""
    with tempfile.TemporaryDirectory(dir=Path(pool.index.location).parent) as scratch:
        location = shutil.copytree(pool.index.location, f"{scratch}/index", copy_function=os.link)
        left_out = sorted({*pool.index.paths()} - {pool.paths[image] for image in images})
        build_index(None, location, exclude=left_out, refit=True, allow_removal=True)
        index = Index.open(location)
        assert len(index) == len(images), "the queries must not be in the index"
        labels = np.empty(len(index.collection.live), pool.labels.dtype)
        labels[index.collection.rows_of_files] = [Path(path).parent.name for path in index.paths()]
        asked = [replace(pool.features[query], id=None) for query in queries]
        found = {
            name: labels[[index.rank(one, len(images), ranking=name).rows for one in asked]]
            for name in RANKINGS
        }
    if pool.vectors is not None:
        cosines = pool.vectors[queries] @ pool.vectors[images].T
        found = {"cosine": pool.labels[images][np.argsort(-cosines, axis=1)], **found}
    return {name: measure(own == pool.labels[queries, None]) for name, own in found.items()}


def measure(relevant: np.ndarray) -> np.ndarray:
    by_query = metrics.average_precision(relevant), metrics.precision_at(relevant, 10)
    return np.stack([*by_query, metrics.precision_at_fraction(relevant, 0.1)], axis=1)


def means(pool: Pool, splits: Iterator[Split]) -> dict[str, np.ndarray]:
    trials = [trial(pool, *split) for split in splits]
    return {name: np.vstack([one[name] for one in trials]).mean(axis=0) for name in trials[0]}


def leave_one_out(pool: Pool) -> tuple[float, float]:
    """The default ranking's precision at 10, and `fused`'s recall of its exact top ten."""
    index, right, recalled = pool.index, [], []
    for features, label in zip(pool.features, pool.labels, strict=True):
        right += [Path(hit.path).parent.name == label for hit in index.search(features, 11)[1:]]
        quick, exact = (
            index.rank(features, 11, ranking="fused", exact=exact).rows for exact in (False, True)
        )
        recalled.append(np.isin(exact[1:], quick).mean())
    return float(np.mean(right)), float(np.mean(recalled))


def run(data: Path, work: Path, views: str, stock: bool) -> None:
    cifar = sample_of_classes(data / "cifar10-test", work / "cifar10")
    corel, caltech, cifar10 = (
        describe(folder, work, views, stock)
        for folder in (data / "corel1k", data / "caltech256-ten", cifar)
    )
    pools = {"Corel-1k": corel, "Caltech, ten classes": caltech, "CIFAR-10, 2,000": cifar10}
    results = {title: means(pool, folds(pool)) for title, pool in pools.items()}
    results["CIFAR-10, the paper's protocol"] = means(cifar10, paper_draws(cifar10, "cifar10"))
    if views not in LEARNED_PRESETS:
        four = describe(data / "cifar100-four", work, views, stock)
        results["CIFAR-100, the paper's protocol"] = means(four, paper_draws(four, "cifar100"))
    show_table(
        (views, "method", *MEASURES),
        (
            (title, name, *(f"{value:.3f}" for value in values))
            for title, methods in results.items()
            for name, values in methods.items()
        ),
    )
    precision, recall = leave_one_out(corel)
    print(f"\nCorel-1k, leave one out: P@10 {precision:.3f}; recall of fused {recall:.3f}.")
    if views in LEARNED_PRESETS:
        errors = [
            (1 - results[one]["manifold"][0]) / (1 - results[one]["cosine"][0]) for one in pools
        ]
        mean = np.prod(errors) ** (1 / len(errors))
        print(f"1 - mAP over that of cosine, geometric mean: {mean:.2f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--views", default="classic")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the features between runs")
    parser.add_argument("--stock", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        run(
            given.data.resolve(),
            (given.keep or Path(temporary)).resolve(),
            given.views,
            given.stock,
        )
