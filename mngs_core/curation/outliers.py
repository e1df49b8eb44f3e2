"""The images that fit in least, and the labels that an image's neighbours contradict."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.search.labels import FOLDER, marked_labels

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher

_BLOCK = 256
# Not the very nearest, or a strange image and its copy would make each other look usual.
_MEASURED = slice(3, None, 4)
# A label is doubted when another leads it by this share of the neighbours.
_MIN_LEAD = 0.5
# In robust standard deviations. An image more isolated than this gets no suggested label.
_MAX_ISOLATION = 2.5


@dataclass(frozen=True)
class Outlier:
    path: str
    id: str
    score: float
    """How many robust standard deviations stranger it is than the collection's median image."""
    cluster: int


@dataclass(frozen=True)
class WrongLabel:
    path: str
    id: str
    score: float
    """The suggested label's share of the neighbours' votes, less that of the file's own."""
    label: str
    suggested: str


def find_outliers(index: "Searcher", k: int = 20) -> list[Outlier]:
    """Return the `k` strangest images, strangest first; files with equal bytes count once."""
    _check_count(k)
    collection = index.collection
    rows = np.flatnonzero(collection.live)
    # The mixture finds rare images. The graph finds isolated ones, even if the model fits them.
    rarity = -collection.contents["log_density"].to_numpy()[rows]
    scores = _robust_z(_robust_z(rarity) / 2 + _robust_z(_isolation(index, rows)))
    return [
        Outlier(
            collection.path_of(collection.files_of(rows[at])[0]),
            collection.id_of(rows[at]),
            float(scores[at]),
            int(collection.clusters[rows[at]]),
        )
        for at in np.lexsort((collection.ids[rows, 0], -scores))[:k]
    ]


def find_wrong_labels(index: "Searcher", column: str = FOLDER, k: int = 20) -> list[WrongLabel]:
    """Return up to `k` files whose neighbours mostly have one other label, the clearest first."""
    _check_count(k)
    collection = index.collection
    labels, names = marked_labels(collection, column)
    if len(names) < 2:
        raise UsageError(f"wrong labels need two labels or more, and {column!r} gives {len(names)}")
    files = np.flatnonzero(labels >= 0)
    files = files[np.argsort(collection.rows_of_files[files], kind="stable")]
    rows = collection.rows_of_files[files]
    label_of_row = np.full(len(collection.live) + 1, -1)
    label_of_row[rows] = labels[files]
    scores, suggested = np.empty(len(files)), np.empty(len(files), np.int64)
    for block, neighbours in _neighbours(index, rows):
        votes = label_of_row[neighbours]
        support = (votes[:, :, None] == votes[:, None, :]).sum(axis=2) * (votes >= 0)
        suggested[block] = votes[np.arange(len(votes)), support.argmax(axis=1)]
        lead = support.max(axis=1) - (votes == labels[files[block], None]).sum(axis=1)
        # Neighbours without a label abstain, but one or two votes alone prove little.
        scores[block] = lead / np.maximum((votes >= 0).sum(axis=1), votes.shape[1] / 2)
    # An outlier's neighbours are merely the least unlike it, and their labels say nothing.
    isolation = _robust_z(_isolation(index, rows))
    scores[isolation > _MAX_ISOLATION] = 0
    return [
        WrongLabel(
            collection.path_of(files[at]),
            collection.id_of(rows[at]),
            float(scores[at]),
            names[labels[files[at]]],
            names[suggested[at]],
        )
        for at in np.lexsort((isolation, -scores))[:k]
        if scores[at] >= _MIN_LEAD
    ]


def _neighbours(index: "Searcher", rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield blocks of these ascending rows, with their neighbours' rows; -1 for a removed one."""
    graph, live = index.ranker.graph, np.flatnonzero(index.collection.live)
    by_key = live[np.argsort(graph.keys[live])]
    keys = graph.keys[by_key]
    for start in range(0, len(rows), _BLOCK):
        wanted = graph.neighbours(rows[block := slice(start, start + _BLOCK)])
        at = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        known = (keys[at] == wanted) & (by_key[at] != rows[block, None])
        yield block, np.where(known, by_key[at], -1)


def _isolation(index: "Searcher", rows: np.ndarray) -> np.ndarray:
    """Return the mean distance from each row to some of its neighbours, over the weighted views.

    The int8 codes will not do: what makes an image strange is what PCA leaves out.
    """
    from mngs_core.search.ann.kernels import add_distances

    features, fusion = index.ranker.features, index.ranker.fusion
    factors = fusion.weights / fusion.constants[:, 0]
    totals, counts = np.zeros(len(rows)), np.zeros(len(rows))
    for block, neighbours in _neighbours(index, rows):
        own, _held = features.locate(rows[block])
        for others in neighbours.T[_MEASURED]:
            theirs, _also_held = features.locate(np.where(others < 0, rows[block], others))
            add_distances(own, theirs, fusion.bounds, factors, totals[block])
            counts[block] += others >= 0
    usual = totals.sum() / max(counts.sum(), 1)
    return np.divide(totals, counts, out=np.full(len(rows), usual), where=counts > 0)


def _robust_z(values: np.ndarray) -> np.ndarray:
    offsets = values - np.median(values)
    return offsets / (1.4826 * np.median(np.abs(offsets)) or 1)


def _check_count(k: int) -> None:
    if k < 1:
        raise UsageError(f"k must be a whole number of 1 or more, not {k!r}")
