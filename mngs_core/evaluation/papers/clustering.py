"""The experiments that LRNTF's paper announces, and JNMF's check against its own paper."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from sklearn.cluster import KMeans

from mngs_core.evaluation import metrics
from mngs_core.evaluation.papers import figures, published
from mngs_core.evaluation.papers.clusterers import METHODS, ClusteringBaselines
from mngs_core.evaluation.papers.datasets import TITLES, load_aligned, load_matrices
from mngs_core.evaluation.papers.report import Cell, Findings, Table
from mngs_core.evaluation.papers.study import ExperimentContext
from mngs_core.models.baselines.jnmf import JNMF
from mngs_core.models.lrntf import ntf

NOISE_SHARES = (0.0, 0.1, 0.2)
_FEW = 5
_DENOISED = [method for method in METHODS if "after" in method]
_COMPARED = [method for method in METHODS if method not in _DENOISED]
_STRESSED = [
    *("NMF", "NTF", "NCut", "GNMF", "LRNTF by GNMF's recipe"),
    *("LRNTF", "control: its start alone"),
]
_RECONSTRUCTION = (
    "LRNTF and its experiments are a reconstruction: only its paper's introduction was available."
)

Score = tuple[float, float]
"""Accuracy and NMI, in percent."""


def lrntf(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    scores = {name: _scores(study, name, _COMPARED) for name in datasets}
    notes = [_RECONSTRUCTION, "The published values are those of Cai et al. (2011), for GNMF."]
    return Findings([_table(scores, published.CLUSTERING)], notes)


def noise(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    tables = []
    for name in datasets:
        methods = _STRESSED + _DENOISED
        scores = {share: _scores(study, name, methods, share=share) for share in NOISE_SHARES}
        rows = {
            method: {f"{x:g}": Cell.of(a for a, _ in by[method]) for x, by in scores.items()}
            for method in methods
        }
        tables.append(Table(f"{TITLES[name]}, accuracy by share of noise", "method", rows, 1))
    figure = figures.curves([tables], "share of pixels made black or white", ["accuracy, %"])
    return Findings(tables, [_RECONSTRUCTION, "The noise is salt and pepper."], figure)


def few(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    methods = ["k-means", *_STRESSED]
    scores = {name: _scores(study, name, methods, per_class=_FEW) for name in datasets}
    return Findings([_table(scores, {})], [_RECONSTRUCTION])


def bases(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    sheets = {}
    for name in datasets:
        images, labels = _aligned(study, name)
        fits = ClusteringBaselines(images, len(np.unique(labels)), seed=0)
        learned = {
            "NMF": fits.factors(flat=True, graph=False).bases,
            "GNMF": fits.factors(flat=True, graph=True).bases,
            "NTF": fits.factors(flat=False, graph=False).bases,
            "LRNTF": fits.lrntf.bases,
        }
        sheets[TITLES[name]] = {"images": images[np.unique(labels, return_index=True)[1]]} | {
            method: ntf.basis_images(found).T.reshape(-1, *images.shape[1:])
            for method, found in learned.items()
        }
    note = "The first basis images of the first seed, each scaled to its own brightest pixel."
    return Findings([], [note], figures.sheets(sheets))


def jnmf(study: ExperimentContext, datasets: Sequence[str]) -> Findings:
    (name,) = datasets
    views, labels = load_matrices(study.catalog, name, ["fourier", "pixel"])
    n_classes, scores = len(np.unique(labels)), []
    for seed in study.each_seed(f"JNMF: {name}"):
        kmeans = KMeans(n_classes, n_init=10, random_state=seed)
        scores.append(_score(labels, kmeans.fit_predict(JNMF(n_classes, seed).fit(views).codes_)))
    note = "The Fourier and pixel views; the published values are those of Liu et al. (2013)."
    return Findings([_table({name: {"JNMF": scores}}, published.CLUSTERING)], [note])


def salt_and_pepper(images: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Make this share of the pixels black or white, in images from 0 to 1."""
    dice = rng.random(images.shape)
    return np.where(dice < share, dice < share / 2, images)


def _aligned(study: ExperimentContext, name: str) -> tuple[np.ndarray, np.ndarray]:
    return study.once(("aligned", name), lambda: load_aligned(study.catalog, name))


def _scores(
    study: ExperimentContext,
    name: str,
    methods: Sequence[str],
    share: float = 0,
    per_class: int | None = None,
) -> dict[str, list[Score]]:
    images, labels = _aligned(study, name)
    classes = np.unique(labels)
    scores: dict[str, list[Score]] = {method: [] for method in methods}
    for seed in study.each_seed(f"clustering: {name}" + (f", noise {share}" if share else "")):
        # Its own stream: the methods' random starts must not echo the noise.
        rng = np.random.default_rng([seed, 1])
        rows = np.hstack(
            [rng.permutation(np.flatnonzero(labels == c))[:per_class] for c in classes]
        )
        rng.shuffle(rows)
        fits = ClusteringBaselines(salt_and_pepper(images[rows], share, rng), len(classes), seed)
        for method, results in scores.items():
            key = ("clusters", name, share, per_class, seed, method)
            results.append(_score(labels[rows], study.once(key, partial(METHODS[method], fits))))
    return scores


def _score(labels: np.ndarray, clusters: np.ndarray) -> Score:
    measures = metrics.cluster_accuracy, metrics.normalized_mutual_information
    return 100 * measures[0](labels, clusters), 100 * measures[1](labels, clusters)


def _table(
    scores: Mapping[str, Mapping[str, Sequence[Score]]], printed: Mapping[str, Mapping[str, Score]]
) -> Table:
    rows: dict[str, dict[str, Cell]] = {}
    for name, by_method in scores.items():
        for method, results in by_method.items():
            known = printed.get(name, {}).get(method, (None, None))
            for at, measure in enumerate(("accuracy", "NMI")):
                cell = Cell.of((score[at] for score in results), known[at])
                rows.setdefault(method, {})[f"{TITLES[name]} {measure}"] = cell
    return Table("Clustering, in percent", "method", rows, 1)
