"""Find the contents that lack a property. Their files are read again, but get no new views."""

import numpy as np
import pyarrow as pa

from mngs_core.images.frame import PATCH_LEVEL
from mngs_core.images.properties import SIGNATURES, patch_level_of
from mngs_core.pipeline.state import Baseline
from mngs_core.store.arrow_ops import index_in, set_where
from mngs_core.store.files import is_status
from mngs_core.store.manifest import PropertyTable
from mngs_core.store.properties import read_ids
from mngs_core.store.storage.base import Storage


def lacks_any(baseline: Baseline) -> bool:
    """Whether any of the base's contents lacks a property. This reads nothing."""
    complete = sum(table.rows for table in _current_tables(baseline))
    return baseline.base is not None and complete < baseline.base.counts.contents


def is_complete(storage: Storage, baseline: Baseline, ids: pa.ChunkedArray) -> np.ndarray:
    """Return whether the base has every property of each of these contents."""
    return index_in(ids, read_ids(storage, _current_tables(baseline))) >= 0


def with_retries(baseline: Baseline, earlier: pa.Table) -> pa.Table:
    """Give another try to the files that an older decoder failed on or skipped."""
    if any(patch_level_of(table.signatures) == PATCH_LEVEL for table in baseline.properties):
        return earlier
    return set_where(earlier, ~is_status(earlier, "indexed"), {"retry": True})


def oldest_patch_level(baseline: Baseline) -> int:
    """Return the patch level that all the base's features are known to have reached."""
    tables, base = baseline.properties, baseline.base
    if base is None or sum(table.rows for table in tables) < base.counts.contents:
        return 0
    return min(patch_level_of(table.signatures) for table in tables)


def _current_tables(baseline: Baseline) -> list[PropertyTable]:
    return [
        table for table in baseline.properties if table.signatures.items() >= SIGNATURES.items()
    ]
