"""The images that fit in least, and the labels that are probably wrong, as ranked lists."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.curation.audit import Auditor
from mngs_core.curation.audit.isolation import strangest_views
from mngs_core.errors import UsageError
from mngs_core.search.issues import OUTLIER, QUALITY, WRONG_LABEL
from mngs_core.search.labels import FOLDER

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher

_SUBJECTS = {"color": "colours", "lbp": "texture", "hog": "shapes", "gist": "layout"}


@dataclass(frozen=True)
class Outlier:
    path: str
    id: str
    score: float
    """How many robust standard deviations stranger it is than the collection's median image."""
    cluster: int
    reasons: tuple[str, ...]
    """Its issues of quality, such as ``blank``, or else what is most unusual about it."""


@dataclass(frozen=True)
class WrongLabel:
    path: str
    id: str
    score: float
    """The probability that the label is wrong."""
    label: str
    suggested: str


def find_outliers(index: Searcher, k: int = 20, *, where: str | None = None) -> list[Outlier]:
    """Return the `k` strangest images that pass a filter, strangest first.

    Files with equal bytes count once, and images whose ``outlier`` was dismissed not at all.
    """
    return rank_outliers(index, k, where)[0]


def rank_outliers(index: Searcher, k: int, where: str | None) -> tuple[list[Outlier], int]:
    """Return what `find_outliers` does, and how many images the audit would flag in all."""
    _check_count(k)
    collection, auditor, passing = index.collection, Auditor(index), index.matches(where or "")
    listed, scores = np.zeros(len(collection.live), bool), auditor.outlier_scores
    listed[collection.rows_of_files[passing]] = True
    rows = np.flatnonzero(listed & ~auditor.dismissed(OUTLIER))
    rows = rows[np.lexsort((collection.ids[rows, 0], -scores[rows]))[:k]]
    faults = {name: auditor.faults.flags[name] & ~auditor.dismissed(name) for name in QUALITY}
    views, outliers = strangest_views(index, auditor.near, rows), []
    for row, paths, view in zip(rows, collection.paths_of(rows, passing), views, strict=True):
        reasons = tuple(name for name in QUALITY if faults[name][row])
        reasons = reasons or (f"unusual {_SUBJECTS.get(view, 'subject')}",)
        id, cluster = collection.id_of(int(row)), int(collection.clusters[row])
        outliers.append(Outlier(paths[0], id, float(scores[row]), cluster, reasons))
    return outliers, len(np.unique(collection.rows_of_files[auditor.flags(OUTLIER) & passing]))


def find_wrong_labels(
    index: Searcher, column: str = FOLDER, k: int | None = 20, *, where: str | None = None
) -> list[WrongLabel]:
    """Return up to `k` files whose labels are probably wrong, the clearest first; None for all."""
    if k is not None:
        _check_count(k)
    collection, auditor = index.collection, Auditor(index, labels=column)
    numbers, names, _ = auditor.labels
    if len(names) < 2:
        raise UsageError(f"wrong labels need two labels or more, and {column!r} gives {len(names)}")
    files = np.flatnonzero(index.matches(where or "") & auditor.flags(WRONG_LABEL))
    probability, suggested = auditor.doubts
    return [
        WrongLabel(
            collection.path_of(file),
            collection.id_of(collection.rows_of_files[file]),
            float(probability[file]),
            names[numbers[file]],
            names[suggested[file]],
        )
        for file in files[np.argsort(-probability[files], kind="stable")[:k]]
    ]


def _check_count(k: int) -> None:
    if k < 1:
        raise UsageError(f"k must be a whole number of 1 or more, not {k!r}")
