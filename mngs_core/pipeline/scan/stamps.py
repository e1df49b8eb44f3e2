"""Keep a file's stamp from causing more than one hashing of the same bytes."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.errors import MngsError
from mngs_core.images.sources.entries import INODE_PATTERN
from mngs_core.store.arrow_ops import index_in, same_rows, set_where, take_or_null, to_mask
from mngs_core.store.files import read_files
from mngs_core.store.manifest import Manifest, bundles_in
from mngs_core.store.storage.base import Storage
from mngs_core.store.tables import decode_table, encode_table

STAMPS_KEY = "stamps.parquet"
# What can differ between two listings of a file with the same bytes.
_COLUMNS = ("position", "size", "stamp", "modified", "retry")
# Replacing a file sets its change time, so a new inode number alone is rare. Where more than this
# share of the files has one, the file system makes its numbers up, as FAT, SMB and FUSE may.
MAX_RENUMBERED_SHARE = 0.1


def ignore_unstable_inodes(entries: pa.Table, earlier: pa.Table) -> pa.Table:
    """Give a source's entries their earlier stamps back, if many differ in the inode alone."""
    rows = index_in(entries["path"], pc.coalesce(earlier["container"], earlier["path"]))
    found = take_or_null(earlier.select(("container", "stamp")), rows)
    before, is_member = found["stamp"], found["container"].is_valid()
    if pc.any(is_member).as_py():  # a member's stamp is its container's size and stamp
        before = pc.if_else(is_member, pc.replace_substring_regex(before, r"^\d+:", ""), before)
    renumbered = to_mask(pc.not_equal(entries["stamp"], before))
    same = np.count_nonzero(rows >= 0) - np.count_nonzero(renumbered)
    times = (
        pc.replace_substring_regex(one.filter(renumbered), INODE_PATTERN, "")
        for one in (entries["stamp"], before)
    )
    renumbered[renumbered] = to_mask(pc.equal(*times))
    count = np.count_nonzero(renumbered)
    if count <= max(1, MAX_RENUMBERED_SHARE * (count + same)):
        return entries
    return set_where(entries, renumbered, {"stamp": before})


def save_stamps(storage: Storage, base: Manifest, earlier: pa.Table, files: pa.Table) -> None:
    """Remember the new stamps of files that were read and found equal, without a version.

    `earlier` is what `with_saved_stamps` gave. The object is a cache: it names no file, and its
    loss costs only reading those files again.
    """
    rows = index_in(files["address"], earlier["address"])
    if same_rows(files, earlier, rows, _COLUMNS).all():
        return
    differs = ~same_rows(files, read_files(storage, base, _COLUMNS), rows, _COLUMNS)
    table = files.select(_COLUMNS).append_column("row", [rows]).filter(differs)
    table = table.replace_schema_metadata({"files": _identity(base)})
    with contextlib.suppress(OSError, MngsError):  # the index may be read-only
        storage.replace(STAMPS_KEY, encode_table(table))


def with_saved_stamps(storage: Storage, base: Manifest, stored: pa.Table) -> pa.Table:
    """Return the base's files table with the stamps that later runs have saved for it."""
    try:
        saved = decode_table(storage, STAMPS_KEY)
        if saved.schema.metadata[b"files"].decode() != _identity(base):
            return stored
        rows = index_in(pa.array(np.arange(len(stored))), saved["row"].cast(pa.int64()))
        cells = take_or_null(saved, rows)
        return set_where(stored, rows >= 0, {name: cells[name] for name in _COLUMNS})
    except OSError, MngsError, ValueError, LookupError, TypeError, pa.ArrowException:
        return stored


def _identity(base: Manifest) -> str:
    return " ".join(bundle.folder for bundle in bundles_in(base.files))
