"""Keep the entries of files that are out of reach: an outage is not a deletion."""

import numpy as np
import pyarrow as pa

from mngs_core.images.sources import Listing, address
from mngs_core.images.sources.entries import FileStat, loose_row, to_table
from mngs_core.pipeline.request import Failure
from mngs_core.pipeline.scan.listing import as_files
from mngs_core.store.arrow_ops import index_in, set_where
from mngs_core.store.files import having
from mngs_core.store.manifest import Source


def missing_mounts(before: Source, listing: Listing, earlier: pa.Table) -> dict[bytes, str]:
    """Return the mount points that held files and are now empty folders, each with a reason."""
    return {
        mount: "the drive that was mounted here is gone"
        for mount in map(bytes.fromhex, before.mounts)
        if mount not in listing.mounts
        and not _under(listing.entries, [mount]).any()
        and _under(earlier, [mount]).any()
    }


def keep_unreachable(
    source: Source, files: pa.Table, earlier: pa.Table, unreachable: dict[bytes, str]
) -> tuple[pa.Table, list[Failure]]:
    """Add the `earlier` rows under the unreachable paths, and return the paths that hold images.

    Any other unreachable path gets a failed row, which the next run tries again.
    """
    paths = list(unreachable)
    files = files.filter(index_in(files["path"], pa.array(paths, pa.large_binary())) < 0)
    kept = earlier.filter(_under(earlier, paths) & (index_in(earlier["path"], files["path"]) < 0))
    holding = _ancestors(having(kept, "indexed"))
    out_of_reach, failures = [], []
    for path, reason in unreachable.items():
        if path in holding:
            out_of_reach.append(Failure(address(source.root, path), reason))
        else:
            failures.append(loose_row(path, FileStat(), ("failed", reason)))
    failed = as_files(to_table(failures), source)
    failed = set_where(failed, np.ones(len(failed), bool), {"retry": True})
    kept = kept.filter(index_in(kept["path"], failed["path"]) < 0)
    return pa.concat_tables([files, kept, failed]), out_of_reach


def _under(rows: pa.Table, folders: list[bytes]) -> np.ndarray:
    """Return whether each path is one of these, or lies under one. The empty path is the root."""
    if b"" in folders:
        return np.ones(len(rows), bool)
    exact, prefixes = set(folders), {folder + b"/" for folder in folders}
    lengths = sorted({len(prefix) for prefix in prefixes})
    paths = rows["path"].to_pylist()
    return np.array([p in exact or any(p[:n] in prefixes for n in lengths) for p in paths], bool)


def _ancestors(rows: pa.Table) -> set[bytes]:
    """Return these paths, and every folder above them."""
    found: set[bytes] = set()
    for path in rows["path"].to_pylist():
        while path not in found:
            found.add(path)
            path = path.rpartition(b"/")[0]
    return found
