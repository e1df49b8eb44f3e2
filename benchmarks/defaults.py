"""What each stage and default earns, as a Markdown table.

    python -m benchmarks.defaults INDEX... [--classic] [--seeds 3] [--limit 2000]

Each INDEX is of images as <class>/<file>; models are fitted on its stored features. A cell is the
mean and standard deviation over seeds of the adjusted mutual information, in percent, with the
number of clusters chosen from the data. k-means is told it. --classic takes only the classic
views, gives the number of clusters, and reports normalised mutual information.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score, normalized_mutual_info_score

from benchmarks.cluster_sets import FeatureSet
from benchmarks.measure import show_table
from mngs_core import views
from mngs_core.images.decode import decode
from mngs_core.models.linalg import principal_axes, unit_rows
from mngs_core.models.mngs import directions, fit, kernel, nmf, tree
from mngs_core.models.mngs.spectral import merge_components
from mngs_core.settings import PRESETS, Settings

VIEWS = PRESETS["classic"]
WIDTHS = views.widths(VIEWS)
LIMIT = 2000

Rows = Iterator[tuple[str, np.ndarray]]


def load(folder: Path, limit: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The raw views and the classes of a folder's images, or of a seeded sample of them."""
    paths = sorted(folder.glob("*/*"))
    if not paths:
        raise SystemExit(f"{folder} holds no <class>/<file>")
    paths = [paths[i] for i in np.sort(np.random.default_rng(0).permutation(len(paths))[:limit])]
    rows = []
    for start in range(0, len(paths), 256):
        pixels = [decode(path.read_bytes()).pixels for path in paths[start : start + 256]]
        rows.append(views.describe(np.stack(pixels), VIEWS, root=False))
    return np.vstack(rows), np.unique([path.parent.name for path in paths], return_inverse=True)[1]


@dataclass(frozen=True)
class Trial:
    """One seed's default fit on one data set, with the means to redo any stage of it."""

    data: FeatureSet
    settings: Settings

    @cached_property
    def features(self) -> np.ndarray:
        return np.hstack(self.data.views, dtype=np.float32)

    @cached_property
    def fitted(self) -> kernel.Kernel:
        widths, weights = [view.shape[1] for view in self.data.views], self.data.weights.tolist()
        return kernel.fit_kernel(self.features, widths, self.settings.seed, weights)

    @cached_property
    def block(self) -> kernel.SimilarityBlock:
        return kernel.similarity_block(self.fitted, self.features)

    @cached_property
    def factors(self) -> tuple[np.ndarray, np.ndarray]:
        return self.factorize()

    def factorize(self, **changes: object) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes and B under other settings."""
        degrees = kernel.graph_degrees(self.fitted, self.block.row_sums)
        factors = nmf.fit_factors(self.block.values, degrees, self.settings.changed(changes))
        return factors.codes, factors.basis

    def clusters(self, codes: np.ndarray, basis: np.ndarray, **changes: object) -> np.ndarray:
        """Run the mix and merge stages, and return each image's cluster."""
        settings = self.settings.changed(changes)
        mixture, graph = fit.mix(codes, basis, settings)
        return fit.merge(mixture, graph, settings)[0][mixture.assign(codes)[0]]

    def kmeans(self, points: np.ndarray) -> np.ndarray:
        return KMeans(self.data.n_subjects, random_state=self.settings.seed).fit_predict(points)


def variants(trial: Trial) -> Rows:
    """Yield the clusters of the default, of k-means after each stage, and of one change each."""
    (codes, basis), settings, fitted = trial.factors, trial.settings, trial.fitted
    (n, rank), count = codes.shape, trial.data.n_subjects
    mixture, graph = fit.mix(codes, basis, settings)
    cluster_of, points = fit.merge(mixture, graph, settings)[0], mixture.embed(codes)
    yield "**the default**", cluster_of[mixture.assign(codes)[0]]

    scaled = fitted.offsets(trial.features) * np.repeat(np.sqrt(fitted.weights), fitted.widths)
    yield "k-means on the weighted views", trial.kmeans(scaled)
    yield "k-means on the codes", trial.kmeans(codes)
    yield "k-means on the directions", trial.kmeans(points)

    reduced = scaled @ principal_axes(scaled, rank, np.random.default_rng(settings.seed))
    yield "PCA of the views in place of the NMF", trial.clusters(reduced, reduced)
    # Alpha as if W's degrees averaged 1; beta in proportion to |S|², which grows as N².
    penalties = {
        "graph_weight": settings.graph_weight * n,
        "orthogonality_weight": settings.orthogonality_weight * (n / rank) ** 2,
    }
    yield "no penalties", trial.clusters(*trial.factorize(**dict.fromkeys(penalties, 0)))
    yield "scaled penalties", trial.clusters(*trial.factorize(**penalties))
    yield "half the rank", trial.clusters(*trial.factorize(rank=rank // 2))
    nearest = (points @ unit_rows(mixture.means).T).argmax(axis=1)
    yield "the nearest mean in place of the Gaussians", cluster_of[nearest]
    yield "half the components", trial.clusters(codes, basis, components=len(cluster_of) // 2)
    for name, constant in {
        "strong whitening always": (fit, "CLEAR", 2),
        "no whitening of neighbourhoods": (directions, "SHRINKAGE", 1e4),
        "no smoothing": (directions, "smooth", lambda graph, points: points),
        "the cut by modularity": (tree, "FAINT", 2),
        "merge by the graph alone": (tree, "DISTANCE_WEIGHT", 0),
        "merge by distance alone": (tree, "DISTANCE_WEIGHT", 1e4),
    }.items():
        with patch.object(*constant):
            found = trial.clusters(codes, basis)
        yield name, found
    by_paper = merge_components(mixture, settings.changed({"clusters": count}))
    yield "the paper's merge, told C", by_paper[mixture.assign(codes)[0]]
    if not trial.data.learned.any():
        raw = replace(trial.data, views=[view.astype(np.float32) ** 2 for view in trial.data.views])
        yield "no square roots", trial.clusters(*Trial(raw, settings).factors)
        # D = 64 and K = C + 2, as in the paper's experiments.
        sizes = {"n_components": 64, "n_clusters": count, "n_gaussians": count + 2}
        yield "`--paper`", raw.fit(settings.seed, paper=True, **sizes).labels_
        yield "C chosen from the data", trial.clusters(codes, basis, clusters=None)


def measure(data: FeatureSet, seeds: int, classic: bool) -> dict[str, str]:
    """Return a column of the table."""
    data, clusters = (data.classic(), data.n_subjects) if classic else (data, None)
    score = normalized_mutual_info_score if classic else adjusted_mutual_info_score
    scores = defaultdict(list)
    for seed in range(seeds):
        for name, found in variants(Trial(data, Settings(clusters=clusters, seed=seed))):
            scores[name].append(100 * score(data.labels, found))
    return summarise(scores)


def summarise(scores: dict[str, list[float]]) -> dict[str, str]:
    return {name: f"{np.mean(some):.1f} ± {np.std(some):.1f}" for name, some in scores.items()}


def show_columns(title: str, folders: list[Path], columns: list[dict[str, str]]) -> None:
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    show_table((title, *(folder.name for folder in folders)), rows)


def make_parser(description: str | None, seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=seeds)
    return parser


def main() -> None:
    parser = make_parser(__doc__, seeds=3)
    parser.add_argument("--limit", type=int, default=LIMIT, help="images taken from an index")
    parser.add_argument("--classic", action="store_true")
    given, columns = parser.parse_args(), []
    for location in given.folders:
        data = FeatureSet.of_index(location)
        sample = data.take(data.name, np.arange(len(data.labels))[: given.limit])
        columns.append(measure(sample, given.seeds, given.classic))
    show_columns("NMI, %" if given.classic else "AMI, %", given.folders, columns)


if __name__ == "__main__":
    main()
