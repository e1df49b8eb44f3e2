"""Find the contents that lack a property. Their files are read again, but get no new views."""

import numpy as np
import pyarrow as pa

from mngs_core.images.properties import SIGNATURES
from mngs_core.pipeline.scan.change_detection import take_outcomes
from mngs_core.pipeline.state import Baseline
from mngs_core.store.arrow_ops import index_in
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


def with_earlier_ids(files: pa.Table, earlier: pa.Table, stored: pa.Table) -> pa.Table:
    """Give their ids back to the files that are pending only for their properties."""
    with_features = earlier.filter(index_in(earlier["id"], stored["id"]) >= 0)
    ids = take_outcomes(files, with_features, "address")["id"]
    return files.set_column(files.schema.get_field_index("id"), "id", ids)


def _current_tables(baseline: Baseline) -> list[PropertyTable]:
    return [
        table for table in baseline.properties if table.signatures.items() >= SIGNATURES.items()
    ]
