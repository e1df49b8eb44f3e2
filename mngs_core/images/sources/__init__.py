"""Listing and reading images where they lie: folders, globs, archives, tables and S3."""

from mngs_core.addresses import address
from mngs_core.images.sources.archives.containers import expand, read, read_loose
from mngs_core.images.sources.entries import ENTRIES, Listing
from mngs_core.images.sources.listing import list_source
from mngs_core.images.sources.locations import locate, root_of
from mngs_core.images.sources.names import is_sequential

__all__ = [
    "ENTRIES",
    "Listing",
    "address",
    "expand",
    "is_sequential",
    "list_source",
    "locate",
    "read",
    "read_loose",
    "root_of",
]
