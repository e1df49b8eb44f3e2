"""Tables that lie beside the versions. No manifest names them, so each carries its checksums."""

import pyarrow as pa
import pyarrow.parquet as pq

from mngs_core.errors import CorruptionError
from mngs_core.store.bundle import open_parquet
from mngs_core.store.storage.base import Storage


def encode_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def decode_table(storage: Storage, key: str) -> pa.Table:
    data, kind = storage.get(key), key.partition("/")[0]
    try:
        return open_parquet(data).read(use_threads=False)
    except pa.ArrowException, OSError, ValueError:
        raise CorruptionError(
            f"the {kind} in {storage.location}/{key} are damaged, and cannot be computed again: "
            "restore that file from a backup, or delete it to go on without them"
        ) from None
