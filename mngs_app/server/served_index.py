"""An index as the server opens it."""

from functools import lru_cache

import numpy as np

from mngs_app.server import tasks
from mngs_app.server.jobs import Jobs, refuse_writes
from mngs_core.index import Index
from mngs_core.search.issues import DUPLICATE, LABEL_CONFLICT, IssueFinder
from mngs_core.search.marks import DISMISS, DISTINCT, DROP, KEEP, LABEL
from mngs_core.store.storage import open_storage
from mngs_core.store.versions import read_version

NEED_COPIES = (DUPLICATE, LABEL_CONFLICT)
_JUDGED_BY = (LABEL, DISMISS, DISTINCT, KEEP, DROP)


class ServedIndex(Index):
    """The newest version. A filter never searches for copies inside a request: a job does."""

    def __init__(self, location: str, read_only: bool = False) -> None:
        storage = open_storage(location, cached=True)
        if read_only:
            refuse_writes(storage)
        super().__init__(storage, read_version(storage))
        self.jobs = Jobs(self.location, self.version, read_only)
        # A finder remembers what it found, which holds until a mark of these kinds is made.
        self._finders = lru_cache(1)(lambda _revision: Index._issue_finder(self))

    def require_copies(self) -> None:
        """Raise `JobPending` until the audit has its copies."""
        from mngs_core.curation.audit.copies import has_stored_matches, remember_matches

        if self.jobs.has_started(tasks.copies) or not has_stored_matches(self):
            remember_matches(self, self.jobs.result(tasks.copies))

    def _issue_finder(self) -> IssueFinder:
        find = self._finders(self.collection.marks.revision_of(*_JUDGED_BY))

        def flags(issue: str) -> np.ndarray:
            if issue in NEED_COPIES:
                self.require_copies()
            return find(issue)

        return flags
