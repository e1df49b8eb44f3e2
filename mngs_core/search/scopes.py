"""The part of a collection that a search may return, remembered for the latest filters."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from mngs_core.errors import UsageError
from mngs_core.search.collection import Collection
from mngs_core.search.shortlist import Selection, Shortlist

if TYPE_CHECKING:
    from mngs_core.search.fields import Fields

REMEMBERED = 32


@dataclass(frozen=True, eq=False)
class Scope:
    files: np.ndarray | None
    """A flag for each file; ``None`` for all of them."""
    selection: Selection


class Scopes:
    def __init__(self, collection: Collection, shortlist: Shortlist, everything: Selection) -> None:
        self._collection, self._shortlist = collection, shortlist
        self._everything = Scope(None, everything)
        self._remembered = lru_cache(REMEMBERED)(self._filter)

    @cached_property
    def fields(self) -> "Fields":
        from mngs_core.search.fields import Fields

        return Fields(self._collection)

    def scope(self, where: str | None, mask: np.ndarray | None) -> Scope:
        if where is not None and not isinstance(where, str):
            raise UsageError(
                f'where takes text such as "folder = beach", not {type(where).__name__}'
            )
        scope = self._remembered(where) if where and not where.isspace() else self._everything
        if mask is None:
            return scope
        mask, count = np.asarray(mask), len(self._collection.rows_of_files)
        if mask.dtype != bool or mask.shape != (count,):
            raise UsageError(f"a mask holds one boolean for each of the {count} files")
        return self._of_files(mask if scope.files is None else mask & scope.files)

    def _filter(self, where: str) -> Scope:
        from mngs_core.search.filters import matching_files

        return self._of_files(matching_files(self.fields, where))

    def _of_files(self, files: np.ndarray) -> Scope:
        allowed = np.zeros(len(self._collection.live), bool)
        allowed[self._collection.rows_of_files[files]] = True
        return Scope(files, self._shortlist.select(allowed))
