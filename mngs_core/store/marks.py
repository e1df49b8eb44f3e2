"""The log of marks: numbered, immutable batches that lie beside the versions.

A batch is created only if its number is free, so concurrent writers lose nothing, and their order
depends on no clock. See docs/reference/stored-format.md.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import pyarrow as pa

from mngs_core.errors import CorruptionError, MngsError
from mngs_core.store.files import ID
from mngs_core.store.storage.base import Storage
from mngs_core.store.tables import decode_table, encode_table

FOLDER = "marks"
ROWS = pa.schema({"kind": pa.string(), "id": ID, "path": pa.large_binary(), "value": pa.string()})
LOG = pa.schema([*ROWS, ("batch", pa.int64()), ("time", pa.timestamp("ms", "UTC"))])
# Each run of this many batches is also stored as one object, so that a reader makes few requests.
BATCHES_PER_BLOCK = 100
PARALLEL_READS = 16

_BATCH = re.compile(r"(\d{8,})\.parquet")


def last_batch(storage: Storage) -> int:
    """Return the newest batch's number; 0 if there is none."""
    return max(_numbers(storage.names(FOLDER)), default=0)


def has_batch(storage: Storage, number: int) -> bool:
    try:
        storage.get(_key(number))
    except FileNotFoundError:
        return False
    return True


def append_batch(storage: Storage, rows: pa.Table) -> int:
    """Store rows of the schema `ROWS` as one batch, and return its number."""
    while True:
        number = last_batch(storage) + 1
        stamps = pa.repeat(number, len(rows)), pa.repeat(datetime.now(UTC), len(rows))
        table = pa.table([*rows.columns, *stamps], LOG.names).cast(LOG, safe=False)
        with suppress(FileExistsError):
            storage.create(_key(number), encode_table(table))
            break
    if number % BATCHES_PER_BLOCK == 0:
        # The batch is stored, and a block only saves time.
        with suppress(MngsError, OSError):
            block = read_log(storage, after=number - BATCHES_PER_BLOCK, last=number)
            storage.create(_block_key(number), encode_table(block))
    return number


def read_log(storage: Storage, after: int = 0, last: int | None = None) -> pa.Table:
    """Return the rows of the batches after one number and up to another, oldest first."""
    names = set(storage.names(FOLDER))
    batches: dict[str, list[int]] = {}
    for number in _numbers(names):
        if number > after and (last is None or number <= last):
            end = number + -number % BATCHES_PER_BLOCK
            whole = end - BATCHES_PER_BLOCK >= after and (last is None or end <= last)
            in_block = whole and _block_key(end).removeprefix(f"{FOLDER}/") in names
            batches.setdefault(_block_key(end) if in_block else _key(number), []).append(number)

    def read(key: str) -> list[pa.Table]:
        with suppress(CorruptionError):
            return [decode_table(storage, key).cast(LOG)]
        return [decode_table(storage, _key(number)).cast(LOG) for number in batches[key]]

    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        tables = [table for some in pool.map(read, batches) for table in some]
    return pa.concat_tables([LOG.empty_table(), *tables])


def _numbers(names: set[str] | list[str]) -> list[int]:
    return sorted(int(match[1]) for match in map(_BATCH.fullmatch, names) if match)


def _key(number: int) -> str:
    return f"{FOLDER}/{number:08d}.parquet"


def _block_key(last: int) -> str:
    return f"{FOLDER}/{last - BATCHES_PER_BLOCK + 1:08d}-{last:08d}.parquet"
