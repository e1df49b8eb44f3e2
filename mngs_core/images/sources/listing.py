"""Finding out what kind of source a location is, and listing it."""

import errno
import os
import posixpath
import stat
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from mngs_core import s3
from mngs_core.errors import TransientError
from mngs_core.images.formats import NOT_AN_IMAGE
from mngs_core.images.sources import folder
from mngs_core.images.sources.entries import IMAGE, FileStat, Listing, loose_row, to_table
from mngs_core.images.sources.locations import names_a_file, root_of, split_glob
from mngs_core.images.sources.names import container_kind, is_text_table
from mngs_core.images.sources.s3 import listing as bucket
from mngs_core.images.sources.selection import UNMATCHED, FileSelection
from mngs_core.images.sources.sidecars.joining import find_links


def list_source(
    location: str, *, exclude: Sequence[str] = (), ignore: Sequence[str] = ()
) -> Listing:
    """List every file of a source, with its status. No image or archive is opened.

    `exclude` holds patterns; `ignore` holds the locations of folders that get no row at all.
    """
    try:
        listing = (_list_s3 if s3.is_s3(location) else _list_local)(location, exclude, ignore)
    except FileNotFoundError, NotADirectoryError:
        listing = None
    except (OSError, TransientError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        return Listing(root_of(location), to_table([]), {b"": reason})
    if listing is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), location)
    return listing


def _unless_empty(listing: Listing) -> Listing | None:
    return listing if listing.entries.num_rows or listing.unreachable else None


def _settle_unmatched(listing: Listing) -> Listing:
    """Of the metadata files that a glob does not match, keep those that describe a match."""
    import pyarrow.compute as pc  # slow to import, and listing a folder does without

    entries = listing.entries
    unmatched = pc.fill_null(pc.equal(entries["reason"], UNMATCHED), False)
    if not pc.any(unmatched).as_py():
        return listing
    images = entries["path"].filter(pc.equal(entries["status"], IMAGE))
    links = find_links(images.to_pylist(), entries["path"].filter(unmatched).to_pylist())
    linked = pa.array({link.path for some in links.values() for link in some}, pa.large_binary())
    reasons = pc.if_else(unmatched, NOT_AN_IMAGE, entries["reason"])
    entries = entries.set_column(entries.schema.get_field_index("reason"), "reason", reasons)
    kept = pc.or_(pc.invert(unmatched), pc.is_in(entries["path"], linked))
    return replace(listing, entries=entries.filter(kept))


def _list_local(location: str, exclude: Sequence[str], ignore: Sequence[str]) -> Listing | None:
    root, glob = split_glob(location, os.path.lexists)
    status = os.stat(root)
    if stat.S_ISDIR(status.st_mode):
        listing = folder.list_folder(root, FileSelection.at_root(root, exclude, glob), ignore)
        return _unless_empty(_settle_unmatched(listing)) if glob else listing
    if glob:
        return None
    listing = _list_file(location, folder.file_stat(status), exclude, status)
    return replace(listing, permissions=frozenset({(status.st_mode, status.st_gid)}))


def _list_s3(location: str, exclude: Sequence[str], ignore: Sequence[str]) -> Listing | None:
    root, glob = split_glob(location, bucket.exists)
    if glob is None and names_a_file(location) and (info := bucket.stat_object(location)):
        return _list_file(location, info, exclude)
    listing = bucket.list_prefix(root, FileSelection.at_root(root, exclude, glob), ignore)
    listing = _settle_unmatched(listing) if glob else listing
    # A prefix exists only through its keys; a bucket may be empty.
    return _unless_empty(listing) if glob or s3.split(root)[1] else listing


def _list_file(
    location: str, info: FileStat, exclude: Sequence[str], status: os.stat_result | None = None
) -> Listing:
    root, name = posixpath.split(location)
    rules = FileSelection.at_root(root, exclude)
    is_regular = status is None or stat.S_ISREG(status.st_mode)
    if is_regular and (is_text_table(name) or container_kind(name) == "parquet"):
        from mngs_core.images.sources.file_list import list_from_table

        if listing := list_from_table(location, info, rules):
            return listing
    verdict = rules.classify(name, info.size)
    assert verdict is not None
    if status is not None:
        verdict = folder.classify_mode(verdict, status)
    return Listing(root, to_table([loose_row(os.fsencode(name), info, verdict)]))
