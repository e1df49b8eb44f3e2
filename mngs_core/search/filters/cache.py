"""The files and rows that pass a filter, cached for the latest filters."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.search.ann.ivf import IVFIndex, RowFilter
from mngs_core.search.collection import Collection
from mngs_core.search.issues import IssueFinder

if TYPE_CHECKING:
    from mngs_core.search.filters.fields import Fields

CACHED_FILTERS = 32
# Other filters are spared the look for new marks, which on S3 is a request.
_MAY_NAME_MARKS = re.compile("label|tag|issue", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class FilterResult:
    files: np.ndarray | None
    """A flag for each file; ``None`` for all of them."""
    row_filter: RowFilter


class FilterCache:
    def __init__(
        self,
        collection: Collection,
        ivf: IVFIndex,
        everything: RowFilter,
        issue_finder: Callable[[], IssueFinder],
    ) -> None:
        self._collection, self._ivf, self._issue_finder = collection, ivf, issue_finder
        self._everything = FilterResult(None, everything)
        self._cached = lru_cache(CACHED_FILTERS)(self._filter)

    @cached_property
    def fields(self) -> Fields:
        from mngs_core.search.filters.fields import Fields

        return Fields(self._collection, self._issue_finder)

    def apply(self, where: str | None, mask: np.ndarray | None) -> FilterResult:
        if where is not None and not isinstance(where, str):
            raise UsageError(
                f'where takes text such as "folder = beach", not {type(where).__name__}'
            )
        result = self._everything
        if where and not where.isspace():
            revision = self._collection.marks.revision if _MAY_NAME_MARKS.search(where) else 0
            result = self._cached(where, revision)
        if mask is None:
            return result
        mask, count = np.asarray(mask), len(self._collection.rows_of_files)
        if mask.dtype != bool or mask.shape != (count,):
            raise UsageError(f"a mask holds one boolean for each of the {count} files")
        return self._of_files(mask if result.files is None else mask & result.files)

    def _filter(self, where: str, _marks_revision: int) -> FilterResult:
        from mngs_core.search.filters.evaluate import matching_files

        return self._of_files(matching_files(self.fields, where))

    def _of_files(self, files: np.ndarray) -> FilterResult:
        allowed = np.zeros(len(self._collection.live), bool)
        allowed[self._collection.rows_of_files[files]] = True
        return FilterResult(files, self._ivf.select(allowed))
