"""The record of which split each content was given: numbered, immutable batches for each split.

It lies beside the versions, as the marks do, and `prune` leaves it.
"""

import json
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from mngs_core.store.arrow_ops import index_in
from mngs_core.store.segments import id_column
from mngs_core.store.storage.base import Storage, checksum
from mngs_core.store.tables import decode_table, encode_table


def read_assignments(
    storage: Storage, shares: Mapping[str, float], ids: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return the position in `shares` of each id's split, or -1; and the newest batch's number."""
    folder, splits = _folder(shares), np.full(len(ids), -1)
    names = sorted(name for name in storage.names(folder) if name.endswith(".parquet"))
    if not names:
        return splits, 0
    table = pa.concat_tables(decode_table(storage, f"{folder}/{name}") for name in reversed(names))
    rows = index_in(id_column(ids), table["id"])
    splits[rows >= 0] = table["split"].to_numpy()[rows[rows >= 0]]
    return splits, int(names[-1].removesuffix(".parquet"))


def append_assignments(
    storage: Storage, shares: Mapping[str, float], number: int, ids: np.ndarray, splits: np.ndarray
) -> None:
    """Store a batch. `FileExistsError` means that another writer has taken its number."""
    table = pa.table({"id": id_column(ids), "split": splits.astype(np.int8)})
    storage.create(f"{_folder(shares)}/{number:08d}.parquet", encode_table(table))


def _folder(shares: Mapping[str, float]) -> str:
    return f"splits/{checksum(json.dumps(shares).encode()):016x}"
