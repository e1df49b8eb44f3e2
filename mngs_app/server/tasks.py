"""What the jobs do. Each job's process imports this module, so it stays light."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING

from mngs_app.server.limits import MAX_OUTLIERS
from mngs_core.executor import SerialExecutor
from mngs_core.index import Index

if TYPE_CHECKING:
    from mngs_core.curation.duplicates import Group
    from mngs_core.curation.outliers import Outlier, WrongLabel

Report = Callable[..., None]


def duplicates(index: Index, report: Report, similar: bool, companions: bool) -> "list[Group]":
    from mngs_core.curation.duplicates import find_duplicates

    return find_duplicates(
        index, similar=similar, companions=companions, executor=SerialExecutor(report)
    )


def outliers(index: Index, report: Report) -> "list[Outlier]":
    from mngs_core.curation.outliers import find_outliers

    report("Comparing each picture with its neighbours")
    return find_outliers(index, MAX_OUTLIERS)


def wrong_labels(index: Index, report: Report, column: str) -> "list[WrongLabel]":
    from mngs_core.curation.outliers import find_wrong_labels

    report("Comparing each label with its neighbours'")
    return find_wrong_labels(index, column, MAX_OUTLIERS)


def atlas(index: Index, report: Report) -> bytes:
    """The finished answer: it runs to megabytes, which the server should not stop to write."""
    from mngs_core.curation.layout import compute_layout

    report("Placing alike pictures together")
    collection = index.collection
    drawn = compute_layout(collection)
    answer = {
        "width": drawn.width,
        "height": drawn.height,
        "total": int(collection.live.sum()),
        "ids": [collection.id_of(row) for row in drawn.rows],
        "columns": drawn.cells[:, 0].tolist(),
        "lines": drawn.cells[:, 1].tolist(),
        "clusters": collection.clusters[drawn.rows].tolist(),
    }
    return json.dumps(answer, separators=(",", ":")).encode()
