"""Open the storage of an index: a local folder or an S3 prefix."""

import os

from mngs_core.s3 import is_s3, split
from mngs_core.store.storage.base import Location, Storage


def locate_index(location: Location) -> str:
    """Return an index's location in a form that means the same to every process."""
    text = os.fspath(location)
    if is_s3(text):
        split(text)
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text))


def open_storage(location: Location, *, cached: bool = False) -> Storage:
    """Open a folder or an ``s3://`` address; `cached` keeps S3 reads on disk."""
    location = locate_index(location)
    if is_s3(location):
        from mngs_core.store.storage.s3 import CachedS3Storage, S3Storage

        return CachedS3Storage(location) if cached else S3Storage(location)
    from mngs_core.store.storage.local import LocalStorage

    return LocalStorage(location)
