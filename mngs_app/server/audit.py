"""The audit as a list of work: the findings stay in place, and the marks say which are open."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.search.collection import Collection
from mngs_core.search.issues import DUPLICATE, LABEL_CONFLICT, WRONG_LABEL
from mngs_core.search.marks import DISMISS, DROP, LABEL, REVIEWED, Marks

if TYPE_CHECKING:
    from mngs_core.curation.audit import Findings

STATES = ("open", "settled", "dismissed")
OPEN, SETTLED, DISMISSED = range(3)
# What answers a finding, besides marking the file drop.
_SETTLED_BY = {WRONG_LABEL: LABEL, LABEL_CONFLICT: LABEL, DUPLICATE: REVIEWED}


@dataclass(frozen=True, eq=False)
class Listed:
    """The files that have one issue, the worst first."""

    files: np.ndarray
    labels: list[str | None]
    suggested: list[str | None]
    groups: np.ndarray


@dataclass(frozen=True, eq=False)
class Audit:
    """What the server keeps of `Findings`. It grows with the findings, not with the files."""

    issues: dict[str, Listed]
    flagged: int
    classes: dict[str, int]
    notes: list[str]

    @classmethod
    def of(cls, findings: Findings) -> Audit:
        def listed(files: np.ndarray) -> Listed:
            labels, suggested = findings.label[files], findings.suggested_label[files]
            return Listed(
                files, labels.tolist(), suggested.tolist(), findings.duplicate_group[files]
            )

        issues = {issue: listed(findings.worst(issue)) for issue in findings.issues}
        return cls(issues, int(findings.flagged.sum()), findings.classes, findings.summary()[1:])

    def states(self, issue: str, collection: Collection, marks: Marks) -> np.ndarray:
        """Return each listed file's position in `STATES`."""
        files = self.issues[issue].files
        rows = collection.rows_of_files[files]
        settled = np.isin(files, [file for file, one in marks.verdicts.items() if one == DROP])
        if kind := _SETTLED_BY.get(issue):
            settled |= np.isin(rows, list(marks.by_row(kind)))
        dismissed = [row for row, names in marks.by_row(DISMISS).items() if issue in names]
        return np.select([np.isin(rows, dismissed), settled], [DISMISSED, SETTLED], OPEN)
