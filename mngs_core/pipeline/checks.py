"""Refuse a run that would lose most of a source, or leave the index empty."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.errors import MngsError
from mngs_core.pipeline.state import Listed
from mngs_core.store.arrow_ops import index_in, texts, to_mask
from mngs_core.store.cleanups import were_cleaned
from mngs_core.store.files import having, source_name

_COLUMNS = ("source", "address", "id", "status")


def check_losses(run: Listed, earlier: pa.Table, files: pa.Table, unread: int = 0) -> None:
    """A source that lost most of its files is more often out of reach than deleted.

    A file is not lost if its bytes turned up under a new name, as any of the `unread` yet may.
    One that `clean` has taken does not count at all.
    """
    if run.request.allow_removal or not run.baseline.base:
        return
    before, now = (having(one.select(_COLUMNS), "indexed") for one in (earlier, files))
    rows = index_in(before["address"], now["address"])
    if (lost := rows < 0).any():
        arrived = np.ones(len(now), bool)
        arrived[rows[~lost]] = False
        lost &= index_in(before["id"], now["id"].filter(arrived)) < 0
    cleaned = np.zeros(len(before), bool)
    cleaned[lost] = were_cleaned(run.storage, before["address"].filter(lost))
    for source in run.baseline.base.sources:
        mine = to_mask(pc.equal(before["source"], source_name(source.location))) & ~cleaned
        count, total = np.count_nonzero(lost & mine), np.count_nonzero(mine)
        gone = source.location in run.vanished
        unknown = gone and not run.baseline.files_whole
        if source.location not in run.request.forget and (2 * (count - unread) > total or unknown):
            what = "has vanished" if gone else "has lost most of its files"
            raise MngsError(
                f"the source {source.location} {what}, so {count:,} of its {total:,} images would "
                "leave the index; nothing was changed. If they have moved, give their new place "
                "as a source; to drop them, pass --allow-removal"
            )


def check_not_empty(run: Listed, files: pa.Table) -> None:
    if len(having(files, "indexed")):
        return
    where = ", ".join(source.location for source in run.sources) or "the sources"
    message = f"no images could be indexed in {where}"
    for status in ("failed", "skipped"):
        if len(rows := having(files, status)):
            first = f"{texts(rows['address'][:1])[0]}: {rows['reason'][0]}"
            raise MngsError(f"{message}: {len(rows):,} {status}, such as {first}")
    raise MngsError(message)
