"""Tables that readers derive from a version, and keep beside it because they are slow to compute.

No manifest names them. One that is missing or damaged is computed again, and `prune` deletes them
with their version.
"""

import re
from collections.abc import Container
from contextlib import suppress

import pyarrow as pa

from mngs_core.errors import CorruptionError
from mngs_core.store.manifest import Manifest
from mngs_core.store.storage.base import Storage
from mngs_core.store.tables import decode_table, encode_table
from mngs_core.store.versions import list_versions

FOLDER = "derived"


def read_derived(storage: Storage, manifest: Manifest, name: str) -> pa.Table | None:
    """Return the version's table of this name, or None if there is no sound one."""
    try:
        return decode_table(storage, _key(manifest, name))
    except FileNotFoundError, PermissionError, CorruptionError:
        return None


def read_newest_derived(storage: Storage, manifest: Manifest, name: str) -> pa.Table | None:
    """Return the table of this name of this version, or else of the latest before it."""
    if (own := read_derived(storage, manifest, name)) is not None:
        return own
    pattern = re.compile(rf"{FOLDER}/(\d+)/{re.escape(name)}-\d+T\d+\.parquet")
    for key in sorted(storage.listing(FOLDER), reverse=True):
        if (match := pattern.fullmatch(key)) and int(match[1]) < manifest.version:
            with suppress(FileNotFoundError, PermissionError, CorruptionError):
                return decode_table(storage, key)
    return None


def write_derived(storage: Storage, manifest: Manifest, name: str, table: pa.Table) -> None:
    """Store a table, unless its version has been pruned."""
    key = _key(manifest, name)
    storage.replace(key, encode_table(table))
    # Asked after the write, so that a prune at any moment leaves nothing behind.
    if manifest.version not in list_versions(storage):
        storage.delete([key])


def discard_earlier(storage: Storage, manifest: Manifest, kind: str) -> None:
    """Delete the tables of earlier versions whose names start with `kind`."""
    pattern = re.compile(rf"{FOLDER}/(\d+)/{re.escape(kind)}")
    matches = filter(None, map(pattern.match, storage.listing(FOLDER)))
    storage.delete([match.string for match in matches if int(match[1]) < manifest.version])


def is_orphan(key: str, versions: Container[int]) -> bool:
    """Return whether a key in `FOLDER` belongs to a version that is not among these."""
    number = key.split("/")[1]
    return number.isdecimal() and int(number) not in versions


def _key(manifest: Manifest, name: str) -> str:
    # The time tells this version from one of the same number in an index that was copied over it.
    return f"{FOLDER}/{manifest.version:08d}/{name}-{manifest.created:%Y%m%dT%H%M%S%f}.parquet"
