"""The pictures that fit in least, and the labels that a picture's neighbours contradict.

find_outliers(index, k=20) -> list[Outlier]
find_wrong_labels(index, column="folder", k=20) -> list[WrongLabel]
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.search.collection import Collection
from mngs_core.search.labels import FOLDER, labels_of

if TYPE_CHECKING:
    from mngs_core.search.index import Index

NEIGHBOURS = 10
_PROBES = 8
_BLOCK = 8192


@dataclass(frozen=True)
class Outlier:
    path: str
    id: str
    score: float
    """How many robust standard deviations stranger it is than the collection's median picture."""
    cluster: int


@dataclass(frozen=True)
class WrongLabel:
    path: str
    id: str
    score: float
    """The suggested label's share of the neighbours' votes, less that of the file's own."""
    label: str
    suggested: str


def find_outliers(index: "Index", k: int = 20) -> list[Outlier]:
    """The `k` strangest pictures, strangest first; files with equal bytes count once."""
    _check_count(k)
    collection = index.collection
    rows = np.flatnonzero(collection.live)
    scores = _standard(-collection.contents["log_density"].to_numpy()[rows])
    return [
        Outlier(
            collection.path_of(collection.files_of(rows[at])[0]),
            collection.id_of(rows[at]),
            float(scores[at]),
            int(collection.clusters[rows[at]]),
        )
        for at in np.lexsort((collection.ids[rows, 0], -scores))[:k]
    ]


def find_wrong_labels(index: "Index", column: str = FOLDER, k: int = 20) -> list[WrongLabel]:
    """Up to `k` files whose neighbours mostly have one other label, the clearest first."""
    _check_count(k)
    collection = index.collection
    labels, names = labels_of(collection.files, column)
    if len(names) < 2:
        raise UsageError(f"wrong labels need two labels or more, and {column!r} gives {len(names)}")
    files = np.flatnonzero(labels >= 0)
    rows, first, places = np.unique(collection.rows_of_files[files], True, True)
    votes = labels[files[first]][np.vstack(list(_neighbours(collection, rows)))][places]
    support = np.stack([(votes == vote[:, None]).mean(axis=1) for vote in votes.T], axis=1)
    suggested = np.take_along_axis(votes, support.argmax(axis=1)[:, None], axis=1)[:, 0]
    scores = support.max(axis=1) - (votes == labels[files, None]).mean(axis=1)
    return [
        WrongLabel(
            collection.path_of(files[at]),
            collection.id_of(rows[places[at]]),
            float(scores[at]),
            names[labels[files[at]]],
            names[suggested[at]],
        )
        for at in np.argsort(-scores, kind="stable")[:k]
        if scores[at] >= 0.5
    ]


def _neighbours(collection: Collection, rows: np.ndarray) -> Iterator[np.ndarray]:
    from mngs_core.search.nearby import Cells

    parts, storage = collection.manifest.parts, collection.storage
    points = np.vstack([part.bundle.array(storage, "sketches") for part in parts])[rows]
    steps = np.concatenate([part.bundle.array(storage, "terms")[:, 0] for part in parts])[rows]
    cells = Cells.of(points * steps[:, None])
    for at in range(0, len(rows), _BLOCK):
        k = min(NEIGHBOURS + 1, len(rows))
        yield cells.nearest(cells.points[at : at + _BLOCK, None], k, _PROBES)[0][:, k > 1 :]


def _standard(values: np.ndarray) -> np.ndarray:
    offsets = values - np.median(values)
    return offsets / (1.4826 * np.median(np.abs(offsets)) or 1)


def _check_count(k: int) -> None:
    if k < 1:
        raise UsageError(f"k must be a whole number of 1 or more, not {k!r}")
