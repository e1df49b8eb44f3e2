"""The tasks of background jobs. Each job's process imports this module, so it stays light."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pydantic_core import to_json

from mngs_app.server.audit import Audit
from mngs_app.server.limits import MAX_OUTLIERS
from mngs_core.executor import SerialExecutor
from mngs_core.index import Index

if TYPE_CHECKING:
    from mngs_core.curation.duplicates.groups import Matches
    from mngs_core.curation.outliers import Outlier, WrongLabel

Report = Callable[..., None]


def duplicates(index: Index, report: Report, similar: bool, companions: bool) -> Matches:
    from mngs_core.curation.duplicates.find import find_matches, listed_kinds
    from mngs_core.curation.duplicates.rules import DropRules

    kinds = listed_kinds(similar, companions)
    return find_matches(index, kinds, DropRules(), executor=SerialExecutor(report))


def copies(index: Index, report: Report) -> Matches:
    from mngs_core.curation.audit.copies import stored_matches

    return stored_matches(index, SerialExecutor(report))


def audit(index: Index, report: Report, labels: str | None, duplicates: bool) -> Audit:
    from mngs_core.curation.audit import find_issues

    report("Judging the images and their labels")
    executor = SerialExecutor(report)
    return Audit.of(find_issues(index, duplicates=duplicates, labels=labels, executor=executor))


def outliers(index: Index, report: Report) -> list[Outlier]:
    from mngs_core.curation.outliers import find_outliers

    report("Comparing each image with its neighbours")
    return find_outliers(index, MAX_OUTLIERS)


def wrong_labels(index: Index, report: Report, column: str) -> list[WrongLabel]:
    from mngs_core.curation.outliers import find_wrong_labels

    report("Comparing each label with its neighbours'")
    return find_wrong_labels(index, column, MAX_OUTLIERS)


def layout(index: Index, report: Report) -> bytes:
    """Return the map as JSON: it runs to megabytes, and encoding it would stall the server."""
    report("Placing similar images together")
    return to_json(index.layout())
