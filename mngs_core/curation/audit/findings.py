"""The audit of one version: every issue as a flag for each file."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.curation.audit.copies import Copies, group_copies, identical_matches, stored_matches
from mngs_core.curation.audit.isolation import outlier_scores
from mngs_core.curation.audit.labels import (
    Doubts,
    Labels,
    describe_balance,
    doubt_labels,
    in_conflict,
    read_labels,
)
from mngs_core.curation.audit.neighbours import Neighbourhood
from mngs_core.curation.audit.quality import Faults, find_faults
from mngs_core.curation.duplicates.groups import Group
from mngs_core.executor import SerialExecutor
from mngs_core.search.issues import (
    BLANK,
    DUPLICATE,
    ISSUES,
    LABEL_CONFLICT,
    MEASURED,
    OUTLIER,
    QUALITY,
    WRONG_LABEL,
)
from mngs_core.search.marks import DISMISS

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher

log = logging.getLogger(__name__)

# In robust standard deviations: the score from which an image is an outlier.
MIN_OUTLIER_SCORE = 3.5
# Blank images are each other's neighbours, so distances never show them. They score at least this.
BLANK_SCORE = 10.0
# A label is flagged if it is more likely wrong than right.
MIN_DOUBT = 0.5


@dataclass(frozen=True, eq=False)
class Findings:
    """Every array has one value for each of the index's `paths()`."""

    issues: dict[str, np.ndarray]
    """The flags of each of `ISSUES`, without those that were dismissed."""
    severity: dict[str, np.ndarray]
    """For each issue, values by which its worst files are the highest."""
    dismissed: dict[str, int]
    """How many findings of each issue were dismissed."""
    duplicate_group: np.ndarray
    """A position in `groups`, or -1."""
    groups: list[Group]
    outlier_score: np.ndarray
    label: np.ndarray
    """The label that was judged, or None."""
    suggested_label: np.ndarray
    """The likelier label of a file that has a ``wrong_label``, and otherwise None."""
    classes: dict[str, int]
    """The number of files with each label, the largest class first."""
    audited: np.ndarray
    """Whether the file passed the filter. One that did not has no flags."""
    edited_copies: bool
    """Whether they were searched for."""
    unmeasured: int
    """How many files have no measures of quality until the next `mngs index`."""

    @property
    def flagged(self) -> np.ndarray:
        """Whether each file has any issue."""
        return np.logical_or.reduce(list(self.issues.values()))

    def worst(self, issue: str) -> np.ndarray:
        """Return the positions of the files that have an issue, the worst first."""
        files = np.flatnonzero(self.issues[issue])
        return files[np.argsort(-self.severity[issue][files], kind="stable")]

    def issues_of(self, file: int) -> list[str]:
        return [name for name, flags in self.issues.items() if flags[file]]

    def remark(self, issue: str, file: int) -> str:
        """Return what a listing of this issue should say of a file's label."""
        if issue == WRONG_LABEL:
            return f"{self.label[file]} → {self.suggested_label[file]}"
        return f"labelled {self.label[file]}" if issue == LABEL_CONFLICT else ""

    def summary(self) -> list[str]:
        """Return sentences on the totals, the balance of the classes, and what was left out."""
        count, dismissed = np.count_nonzero(self.audited), sum(self.dismissed.values())
        lines = [f"Files with an issue: {np.count_nonzero(self.flagged):,} of {count:,}."]
        if dismissed:
            lines.append(f"Findings that were dismissed, and are not shown: {dismissed:,}.")
        lines.append(describe_balance(self.classes, int(count)))
        if not self.edited_copies:
            lines.append("Edited copies were not searched for, only identical files.")
        if self.unmeasured:
            lines.append(
                f"Files not yet measured for {', '.join(MEASURED)}: {self.unmeasured:,}. "
                "Run `mngs index` once to measure them."
            )
        return lines


def find_issues(
    index: Searcher,
    *,
    duplicates: bool = True,
    labels: str | None = None,
    where: str | None = None,
    executor: SerialExecutor | None = None,
) -> Findings:
    """Audit a version, under its marks as they are now.

    Parameters
    ----------
    duplicates : whether to search for edited copies. Identical files are found either way.
    labels : ``"folder"`` or a column of the metadata. By default it is the column ``label``, or
        else the folders, where they are classes.
    where : only files that pass this filter are flagged, but all are used to judge them.
    executor : runs the search for copies, the first time that a version needs it.
    """
    audited = index.matches(where) if where else np.ones(len(index), bool)
    return Auditor(index, duplicates=duplicates, labels=labels, executor=executor).findings(audited)


class Auditor:
    """Finds each issue when it is first asked for, so that none pays for another."""

    def __init__(
        self,
        index: Searcher,
        *,
        duplicates: bool = True,
        labels: str | None = None,
        executor: SerialExecutor | None = None,
    ) -> None:
        self._index, self._collection = index, index.collection
        self._duplicates, self._column, self._executor = duplicates, labels, executor
        self.near = Neighbourhood(index)

    def flags(self, issue: str) -> np.ndarray:
        """Return whether each file has an issue that was not dismissed."""
        return self._judge(issue)[0] & ~self.dismissed(issue)[self._collection.rows_of_files]

    def flags_for_filter(self, issue: str) -> np.ndarray:
        """Return `flags`, with a warning if they cannot be complete."""
        if issue in MEASURED and (count := np.count_nonzero(self._unmeasured)):
            log.warning("%s files are not measured for %r yet: run `mngs index`", count, issue)
        return self.flags(issue)

    def dismissed(self, issue: str) -> np.ndarray:
        """Return whether an issue was dismissed for each row."""
        flags = np.zeros(len(self._collection.live), bool)
        flags[[row for row, names in self._dismissals.items() if issue in names]] = True
        return flags

    def findings(self, audited: np.ndarray) -> Findings:
        numbers, names, _ = self.labels
        rows, issues, severity, dismissed = self._collection.rows_of_files, {}, {}, {}
        for issue in ISSUES:
            found, severity[issue] = self._judge(issue)
            issues[issue] = found & audited & ~self.dismissed(issue)[rows]
            dismissed[issue] = int(np.count_nonzero(found & audited) - issues[issue].sum())
        texts = np.array([*names, None], object)
        sizes = np.bincount(numbers[audited] + 1, minlength=len(texts))[1:]
        largest_first = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        return Findings(
            issues=issues,
            severity=severity,
            dismissed=dismissed,
            duplicate_group=self._copies.group_of,
            groups=self._copies.groups,
            outlier_score=self.outlier_scores[rows],
            label=texts[numbers],
            suggested_label=texts[np.where(issues[WRONG_LABEL], self.doubts.suggested, -1)],
            classes={names[number]: int(sizes[number]) for number in largest_first},
            audited=audited,
            edited_copies=self._duplicates,
            unmeasured=int(np.count_nonzero(self._unmeasured & audited)),
        )

    @cached_property
    def faults(self) -> Faults:
        return find_faults(self._collection)

    @cached_property
    def outlier_scores(self) -> np.ndarray:
        """The score of each row."""
        scores = outlier_scores(self._index, self.near)
        blank = self.faults.flags[BLANK] & ~self.dismissed(BLANK)
        return np.where(blank, np.maximum(scores, BLANK_SCORE), scores)

    @cached_property
    def labels(self) -> Labels:
        return read_labels(self._collection, self._column)

    @cached_property
    def doubts(self) -> Doubts:
        doubts = doubt_labels(self._collection, self.near, self.labels)
        if (doubts.probability > MIN_DOUBT).any():
            # An outlier's neighbours are merely the least unlike it, and their labels say nothing.
            scores = self.outlier_scores[self._collection.rows_of_files]
            doubts.probability[scores >= MIN_OUTLIER_SCORE] = 0
        return doubts

    def _judge(self, issue: str) -> tuple[np.ndarray, np.ndarray]:
        """Return each file's flag, dismissed or not, and its severity."""
        rows = self._collection.rows_of_files
        if issue in QUALITY:
            return self.faults.flags[issue][rows], self.faults.severity[issue][rows]
        if issue == OUTLIER:
            return self.outlier_scores[rows] >= MIN_OUTLIER_SCORE, self.outlier_scores[rows]
        if issue == DUPLICATE:
            return self._copies.is_copy, -self._copies.group_of
        if issue == LABEL_CONFLICT:
            return in_conflict(self.labels.numbers, self._copies.group_of), -self._copies.group_of
        return self.doubts.probability > MIN_DOUBT, self.doubts.probability

    @cached_property
    def _copies(self) -> Copies:
        if self._duplicates:
            return group_copies(self._collection, stored_matches(self._index, self._executor))
        return group_copies(self._collection, identical_matches(self._collection))

    @cached_property
    def _dismissals(self) -> dict[int, set[str]]:
        return self._collection.marks.by_row(DISMISS)

    @property
    def _unmeasured(self) -> np.ndarray:
        return ~self.faults.measured[self._collection.rows_of_files]
