"""The keep-list: every file that remains once the copies are left out."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.curation.duplicates.groups import Group

if TYPE_CHECKING:
    from mngs_core.search.searcher import Searcher

COLUMNS = ("path", "id", "shard", "member")


def write_keep_list(
    index: "Searcher",
    groups: Sequence[Group],
    path: str | os.PathLike[str],
    *,
    against: "Searcher | None" = None,
) -> int:
    """Write the files that are no group's copy to a .csv or .parquet file, and count them.

    With `against`, those are its files: the ones that `index` does not hold.
    """
    from mngs_core.curation.atomic_write import check_output
    from mngs_core.curation.export import file_blocks, write_table

    check_output(path, index)
    listed = index if against is None else against
    copies = [os.fsencode(copy.path) for group in groups for copy in group.copies]
    dropped = pc.is_in(listed.collection.addresses, pa.array(copies, pa.large_binary()))
    mask = ~np.asarray(dropped)
    write_table(path, listed, (block.select(COLUMNS) for block, _ in file_blocks(listed, mask)))
    return int(mask.sum())
