"""How well an index's rankings and clusters agree with labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from mngs_core.errors import MngsError, UsageError
from mngs_core.evaluation import metrics
from mngs_core.evaluation.queries import Probe, indexed_probes, outside_probes
from mngs_core.index import Index
from mngs_core.search.labels import FOLDER, labels_of

DEFAULT_SAMPLE = 1000
# Measures that need a whole ranking are taken on a sample of this many images, at most.
MAX_GALLERY = 10_000
CURVE = np.linspace(0.01, 1, 100)


@dataclass(frozen=True)
class Scores:
    """Means over queries."""

    queries: int
    map: float
    precision_at_10: float
    precision_at_k: float
    recall_at_k: float
    precision_at_fraction: float
    recall_at_fraction: float


@dataclass(frozen=True)
class RankingScores:
    overall: Scores
    classes: dict[str, Scores]
    precision_curve: list[float]
    """At 1%, 2%, ... of the collection."""
    recall_curve: list[float]


@dataclass(frozen=True)
class Evaluation:
    rankings: dict[str, RankingScores]
    """The first is the one that was asked for, or the default."""
    cluster_accuracy: float
    nmi: float
    k: int
    fraction: float
    labelled: int
    sampled: bool
    notes: list[str] = field(default_factory=list)
    """What was sampled or left out."""

    @property
    def scores(self) -> Scores:
        return next(iter(self.rankings.values())).overall


def evaluate(
    index: Index,
    labels: str = FOLDER,
    *,
    queries: str | None = None,
    rankings: Sequence[str] | None = None,
    k: int = 10,
    fraction: float = 0.1,
    sample: int = DEFAULT_SAMPLE,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Evaluation:
    """Leave one out, or search with the images of the source `queries`.

    `labels` is ``"folder"`` or a metadata column. Files with equal bytes count once, images
    without a label take no part, and at most `sample` queries are drawn.
    """
    metrics.retrieval_length(fraction, 1)
    if k < 1 or sample < 1:
        raise UsageError("k and the sample are at least 1")
    truth, rng = _Truth(index, labels), np.random.default_rng(seed)
    notes = truth.notes
    if queries is None:
        probes, available = indexed_probes(index, truth.labels, sample, rng)
    else:
        probes, available = outside_probes(index, queries, labels, truth.names, sample, rng, notes)
    if available > sample:
        notes.append(f"{len(probes):,} of {available:,} queries were sampled")
    gallery = truth.rows
    if len(gallery) > MAX_GALLERY:
        gallery = rng.choice(gallery, MAX_GALLERY, replace=False)
        notes.append(
            f"mAP, the curves and the fraction are measured on a sample of {MAX_GALLERY:,} of "
            f"{len(truth.rows):,} images; the measures at k, on all"
        )
    masks = truth.mask(truth.rows), truth.mask(gallery)
    found, names = {}, list(dict.fromkeys(rankings or [index.default_ranking, *index.rankings]))
    for turn, ranking in enumerate(names):
        rows = []
        for probe in probes:
            whole = truth.relevant(probe, ranking, len(gallery), masks[1])
            sampled = len(gallery) < len(truth.rows)
            head = truth.relevant(probe, ranking, max(k, 10), masks[0]) if sampled else whole
            rows.append(_measure(whole, head, truth.count_relevant(probe), k, fraction))
            progress(turn * len(probes) + len(rows), len(names) * len(probes))
        found[ranking] = _summarise(np.array(rows), probes, truth.names)
    known, clusters = truth.labels[truth.rows], index.collection.clusters[truth.rows]
    return Evaluation(
        rankings=found,
        cluster_accuracy=metrics.cluster_accuracy(known, clusters),
        nmi=metrics.normalized_mutual_information(known, clusters),
        k=k,
        fraction=fraction,
        labelled=len(truth.rows),
        sampled=available > sample or len(gallery) < len(truth.rows),
        notes=notes,
    )


def measure_precision(index: Index, labels: str | None) -> float:
    """Measure the default ranking's leave-one-out precision at 10, by top-ten searches."""
    truth = _Truth(index, labels or FOLDER)
    probes, _ = indexed_probes(index, truth.labels, DEFAULT_SAMPLE, np.random.default_rng(0))
    mask = truth.mask(truth.rows)
    heads = [truth.relevant(probe, None, 10, mask) for probe in probes]
    return float(np.mean([metrics.precision_at(head, 10) for head in heads]))


class _Truth:
    """The label of each content."""

    def __init__(self, index: Index, column: str) -> None:
        self._index, collection = index, index.collection
        by_file, self.names = labels_of(collection.files, column)
        self.labels = np.full(len(collection.live), -1)
        np.maximum.at(self.labels, collection.rows_of_files, by_file)
        self.notes = []
        disputed = (by_file >= 0) & (by_file != self.labels[collection.rows_of_files])
        if len(rows := np.unique(collection.rows_of_files[disputed])):
            self.notes.append(
                f"{len(rows):,} images have copies under other labels, and are left out"
            )
        if unlabelled := np.count_nonzero(collection.live & (self.labels < 0)):
            self.notes.append(f"{unlabelled:,} images have no label, and are left out")
        self.labels[rows] = -1
        # By id, so that a seed draws the same images however the index is laid out.
        self.rows = np.flatnonzero(self.labels >= 0)
        self.rows = self.rows[np.argsort(collection.ids[self.rows, 0])]
        self._sizes = np.bincount(self.labels[self.rows], minlength=len(self.names))
        if np.count_nonzero(self._sizes) < 2:
            raise MngsError(
                f"the labels ({column}) put every image in one class: sort the images into "
                "folders, or name a metadata column with --labels"
            )

    def mask(self, rows: np.ndarray) -> np.ndarray | None:
        mask = np.isin(self._index.collection.rows_of_files, rows)
        return None if mask.all() else mask

    def relevant(
        self, probe: Probe, ranking: str | None, count: int, mask: np.ndarray | None
    ) -> np.ndarray:
        """Flag which of the best `count` images, the query's own aside, have its label."""
        rows = self._index.rank(probe.features, count + 1, ranking=ranking, mask=mask).rows
        return self.labels[rows[rows != probe.row][:count]] == probe.label

    def count_relevant(self, probe: Probe) -> int:
        itself = probe.row is not None and self.labels[probe.row] == probe.label
        return int(self._sizes[probe.label] - itself)


def _measure(
    whole: np.ndarray, head: np.ndarray, relevant: int, k: int, fraction: float
) -> np.ndarray:
    """Return one query's `Scores` but for the count, then its two curves."""
    lengths = np.array([metrics.retrieval_length(share, len(whole)) for share in CURVE])
    hits = np.cumsum(whole)[lengths - 1]
    scores = [
        metrics.average_precision(whole),
        metrics.precision_at(head, 10),
        metrics.precision_at(head, k),
        metrics.recall_at(head, k, relevant),
        metrics.precision_at_fraction(whole, fraction),
        metrics.recall_at_fraction(whole, fraction),
    ]
    return np.concatenate([scores, hits / lengths, hits / max(hits[-1], 1)])


def _summarise(rows: np.ndarray, probes: list[Probe], names: list[str]) -> RankingScores:
    scores, precision, recall = np.split(rows, [-2 * len(CURVE), -len(CURVE)], axis=1)
    labels = np.array([probe.label for probe in probes])

    def mean(some: np.ndarray) -> Scores:
        return Scores(len(some), *some.mean(axis=0).tolist())

    return RankingScores(
        overall=mean(scores),
        classes={names[label]: mean(scores[labels == label]) for label in np.unique(labels)},
        precision_curve=precision.mean(axis=0).round(4).tolist(),
        recall_curve=recall.mean(axis=0).round(4).tolist(),
    )
