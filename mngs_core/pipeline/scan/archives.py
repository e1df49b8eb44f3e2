"""List the members of archives, opening only those that may have changed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.errors import TransientError
from mngs_core.images import sources
from mngs_core.images.sources.entries import member_stamp
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.scan.listing import as_files, describe_error
from mngs_core.store.arrow_ops import index_in, rows_where, set_where, to_mask
from mngs_core.store.files import PENDING, count_status, having
from mngs_core.store.manifest import Source

OVER_LIMIT = {"status": "skipped", "reason": "beyond the limit", "retry": True}
# An archive's members are listed at about this many bytes a second.
EXPANSION_RATE = 1e9


def list_members(
    source: Source,
    archives: pa.Table,
    earlier: pa.Table,
    reusable: np.ndarray,
    exclude: tuple[str, ...],
    limit: int | None,
    executor: Executor,
) -> tuple[pa.Table, dict[bytes, str]]:
    """Return the archives' members, and the reason for each archive that is out of reach.

    An archive stays closed if it is unchanged and all its `earlier` rows are `reusable`.
    """
    listed = archives.to_pylist()
    stamps = pa.array([member_stamp(one["size"], one["stamp"]) for one in listed], pa.string())
    homes = index_in(earlier["container"], archives["path"])
    current = to_mask(pc.equal(earlier["stamp"], stamps.take(pa.array(homes, mask=homes < 0))))
    closed = np.zeros(len(listed) + 1, bool)  # the last stands for "in no listed archive"
    closed[homes] = True
    closed[homes[~(current & reusable)]] = False
    closed[-1] = False
    tables, unreachable = [rows_where(earlier, closed[homes])], {}
    waiting = [one for one, done in zip(listed, closed, strict=False) if not done]
    if waiting:
        executor.check(None, [[sources.address(source.root, one["path"]) for one in waiting]])
    known = set(having(earlier, "indexed")["container"].unique().to_pylist())
    while waiting:
        # With a limit, archives are opened a few at a time until it is reached.
        count = len(waiting) if limit is None else executor.size
        batch, waiting = waiting[:count], waiting[count:]
        jobs = [(source.root, one, exclude) for one in batch]
        seconds = sum(one["size"] for one in batch) / EXPANSION_RATE
        results = executor.map("scan", _expand, jobs, unit="archives", seconds=seconds)
        for archive, result in zip(batch, results, strict=True):
            if isinstance(result, str):
                unreachable[archive["path"]] = result
            else:
                tables.append(as_files(result, source))
        images = (count_status(rows, PENDING) + count_status(rows, "indexed") for rows in tables)
        if limit is not None and limit <= sum(images):
            spare = [one for one in waiting if one["path"] not in known]
            waiting = [one for one in waiting if one["path"] in known]
            unopened = as_files(pa.Table.from_pylist(spare, sources.ENTRIES), source)
            tables.append(set_where(unopened, np.ones(len(spare), bool), OVER_LIMIT))
    return pa.concat_tables(tables), unreachable


def _expand(root: str, archive: dict[str, object], exclude: tuple[str, ...]) -> pa.Table | str:
    """Return an archive's members, or the transient error that kept it from being read."""
    try:
        return sources.expand(root, archive, exclude=exclude)
    except (OSError, TransientError) as error:
        return describe_error(error)
