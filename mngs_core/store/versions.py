"""List, read and publish the numbered versions of an index."""

import contextlib
import json
import logging
import re
import secrets
from typing import NoReturn

from mngs_core.errors import ConflictError, MngsError
from mngs_core.store.manifest import Manifest, dump_manifest, parse_manifest
from mngs_core.store.storage.base import Stat, Storage

log = logging.getLogger(__name__)

# Tells a scan that meets this folder to leave it out.
MARKER = "mngs-index.json"
# A pruned manifest is replaced, not deleted: were its number free, a writer that started long
# ago could publish under it, behind the newest version, and be lost without a word.
PRUNED = b'{"pruned":true}'

# A copy of the newest manifest. Only that knows the latest sources and settings.
SPARE = "spare.json"

_KEY = re.compile(r"versions/(\d{8,})\.json")


def version_key(number: int) -> str:
    return f"versions/{number:08d}.json"


def list_versions(storage: Storage) -> dict[int, Stat]:
    """Return the versions that have not been pruned, oldest first."""
    found = {
        int(match[1]): stat
        for key, stat in storage.listing("versions").items()
        if (match := _KEY.fullmatch(key))
    }
    newest = max(found, default=0)
    return {n: found[n] for n in sorted(found) if found[n].size != len(PRUNED) or n == newest}


def newest_version(storage: Storage) -> int:
    """Return the highest number in use; 0 before the first version."""
    return max(list_versions(storage), default=0)


def read_version(storage: Storage, number: int | None = None) -> Manifest:
    """Return a version's manifest; by default the newest."""
    wanted = newest_version(storage) if number is None else number
    key = version_key(wanted)
    try:
        data = storage.get(key)
    except FileNotFoundError:
        _raise_absent(storage, wanted)
    if data == PRUNED:
        if number is None and newest_version(storage) != wanted:
            return read_version(storage)
        raise MngsError(f"version {wanted} of {storage.location} has been pruned")
    manifest = parse_manifest(data, f"{storage.location}/{key}")
    if manifest is None or manifest.version != wanted:
        storage.raise_damaged(key, "is damaged")
    return manifest


def publish_version(storage: Storage, manifest: Manifest) -> None:
    """Make a version visible, if its number is still free. All that it names must be durable."""
    data = dump_manifest(manifest)
    try:
        storage.create(version_key(manifest.version), data)
    except FileExistsError:
        raise ConflictError(
            f"another writer published version {manifest.version} of {storage.location} first"
        ) from None
    try:
        storage.replace(SPARE, data)
    except MngsError as error:
        log.warning(
            "version %d is published, but its spare copy is not: %s", manifest.version, error
        )


def read_spare(storage: Storage) -> Manifest | None:
    try:
        return parse_manifest(storage.get(SPARE), f"{storage.location}/{SPARE}")
    except FileNotFoundError:
        return None


def claim_location(storage: Storage) -> None:
    """Mark a location as an index. One that holds anything else is refused."""
    with contextlib.suppress(FileNotFoundError):
        storage.get(MARKER)
        return
    others = [name for name in storage.names() if not name.startswith((".", MARKER, "lost+found"))]
    if others and MARKER not in storage.names() and not list_versions(storage):
        raise MngsError(
            f"{storage.location} is not an index and is not empty (it holds {min(others)}): "
            "give a new or empty folder"
        )
    with contextlib.suppress(FileExistsError):
        marker = {"product": "mngs", "id": secrets.token_hex(8)}
        storage.create(MARKER, f"{json.dumps(marker)}\n".encode())


def read_identity(storage: Storage) -> bytes:
    """Return what tells this index from one that is built later in the same place."""
    try:
        return bytes(storage.get(MARKER))
    except FileNotFoundError:
        return b""


def _raise_absent(storage: Storage, wanted: int) -> NoReturn:
    newest = newest_version(storage)
    if newest:
        raise MngsError(f"{storage.location} has no version {wanted}; its newest is {newest}")
    raise MngsError(
        f"no index at {storage.location}: build one with `mngs index SOURCE --index DIR`"
    )
