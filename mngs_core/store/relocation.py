"""Recognise an index that was copied or moved together with its sources."""

import os

from mngs_core import s3
from mngs_core.store.manifest import Manifest


def relative_to_index(location: str, index: str) -> str | None:
    """Return the path from an index to a source, if both are on a disk."""
    return None if s3.is_s3(location) or s3.is_s3(index) else os.path.relpath(location, index)


def relocated_sources(manifest: Manifest, index: str) -> dict[str, str]:
    """Return the new location of each source that now exists at its old path from the index."""
    found = {}
    for source in () if s3.is_s3(index) else manifest.sources:
        if source.relative:
            location = os.path.normpath(os.path.join(index, source.relative))
            root = os.path.normpath(
                os.path.join(location, os.path.relpath(source.root, source.location))
            )
            is_pattern = not os.path.lexists(source.location) and any(c in location for c in "*?[")
            if os.path.realpath(root) != os.path.realpath(source.root) and os.path.exists(
                root if is_pattern else location
            ):
                found[source.location] = location
    return found
