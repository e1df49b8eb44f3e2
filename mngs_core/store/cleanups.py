"""What an index remembers of each `clean`: where its quarantine is, and which files it took.

The quarantine has the full journal. Here paths are only digests, so that no name of a removed
image stays in the index.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mngs_core.store.segments import content_id
from mngs_core.store.storage.base import Storage

FOLDER = "cleanups"


class Cleanup(NamedTuple):
    quarantine: str
    made_parent: bool
    """Whether the folder above the quarantine was made for it."""
    digests: list[str]


def record_cleanup(storage: Storage, quarantine: str, paths: Iterable[str]) -> None:
    digests = [_digest(os.fsencode(path)) for path in paths]
    record = Cleanup(quarantine, not os.path.lexists(os.path.dirname(quarantine)), digests)
    storage.create(_key(quarantine), json.dumps(record._asdict()).encode())


def forget_cleanup(storage: Storage, quarantine: str) -> None:
    storage.delete([_key(quarantine)])


def read_cleanups(storage: Storage) -> list[Cleanup]:
    """Return the records. One that is damaged only makes the next update more careful."""
    records = []
    for name in storage.names(FOLDER):
        if name.endswith(".json"):
            with suppress(ValueError, TypeError, FileNotFoundError):
                records.append(Cleanup(**json.loads(bytes(storage.get(f"{FOLDER}/{name}")))))
    return records


def were_cleaned(storage: Storage, addresses: pa.ChunkedArray) -> np.ndarray:
    """Return which of these files a `clean` has taken away."""
    records = read_cleanups(storage) if len(addresses) else []
    if not (digests := {digest for record in records for digest in record.digests}):
        return np.zeros(len(addresses), bool)
    return np.array([_digest(address) in digests for address in addresses.to_pylist()], bool)


def _digest(path: bytes) -> str:
    return content_id(path)[:8].hex()


def _key(quarantine: str) -> str:
    return f"{FOLDER}/{os.path.basename(quarantine)}.json"
