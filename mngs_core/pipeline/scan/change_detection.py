"""Compare the sources with the last version, and leave the files that must be read pending."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.images.formats import NOT_AN_IMAGE, UNSUPPORTED, missing_extra
from mngs_core.images.sources import Listing
from mngs_core.images.sources.entries import without_change
from mngs_core.images.sources.names import container_kind, is_text_table
from mngs_core.pipeline.events import Notice, Observer
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.request import Failure, Request
from mngs_core.pipeline.scan.archives import OVER_LIMIT, list_members
from mngs_core.pipeline.scan.listing import as_files, list_sources
from mngs_core.pipeline.scan.outages import keep_unreachable, missing_mounts
from mngs_core.pipeline.scan.privacy import readers_of
from mngs_core.pipeline.scan.sidecars import join_sidecars, report_unusable
from mngs_core.pipeline.scan.stamps import ignore_unstable_inodes
from mngs_core.pipeline.state import Baseline, Listed
from mngs_core.store.arrow_ops import (
    index_in,
    is_first,
    rows_where,
    same_rows,
    set_where,
    take_or_null,
    to_mask,
)
from mngs_core.store.files import PENDING, having, is_status, source_name
from mngs_core.store.manifest import Source
from mngs_core.store.relocation import relative_to_index

OUTCOME = ("id", "status", "reason", "retry")
_LONGEST_ENDING = 8


def detect_changes(
    request: Request, baseline: Baseline, earlier: pa.Table, stored: pa.Table, executor: Executor
) -> tuple[Listed, pa.Table]:
    """Return the run and its files, given the base's files and its stored contents."""
    # An earlier outcome stands unless its features are lost, or it asked for another try.
    settled = np.where(
        is_status(earlier, "indexed"),
        index_in(earlier["id"], stored["id"]) >= 0,
        ~to_mask(earlier["retry"]) & ~(request.retry_failed & is_status(earlier, "failed")),
    )
    settled &= not request.hashes_all
    listings, vanished = list_sources(request, baseline, executor.observer)
    sources, tables, out_of_reach = [], [], []
    for location, listing in listings.items():
        own = to_mask(pc.equal(earlier["source"], source_name(location)))
        source, rows, failures = _list_files(
            request, baseline, location, listing, rows_where(earlier, own), settled[own], executor
        )
        sources.append(source)
        tables.append(rows)
        out_of_reach += failures
    files = pa.concat_tables([earlier.slice(0, 0), *tables])
    files = (_once_each(files, sources) if len(tables) > 1 else files).combine_chunks()

    # Listing decides anew what is skipped, but for files that had to be opened to tell.
    not_read = to_mask(pc.equal(earlier["reason"], NOT_AN_IMAGE)) | is_unsupported(earlier)
    usable = rows_where(earlier, settled & (not_read | ~is_status(earlier, "skipped")))
    files = take_outcomes(files, usable, "address")
    if vanished:  # a source may have been renamed
        gone = index_in(usable["source"], pa.array(map(source_name, vanished))) >= 0
        files = take_outcomes(files, usable.filter(gone), "path")
    files = with_earlier_ids(files, earlier, stored)
    files = _skip_unsupported(files, executor.observer)
    report_unusable(files, executor.observer)
    if request.limit:
        files = _apply_limit(files, earlier, request.limit)
    return Listed(request, baseline, tuple(sources), tuple(vanished), tuple(out_of_reach)), files


def is_unsupported(files: pa.Table) -> np.ndarray:
    """Whether each file is in a format that is known and not read."""
    return to_mask(pc.starts_with(files["reason"], UNSUPPORTED))


def take_outcomes(files: pa.Table, known: pa.Table, key: str) -> pa.Table:
    """Settle the pending files that `known` has under the same `key`, size and stamp."""
    rows = _pending_in(files, known, key)
    if not (same := same_rows(files, known, rows, ("size", "stamp"))).any():
        return files
    outcomes = take_or_null(known.select(OUTCOME), rows)
    return set_where(files, same, {name: outcomes[name] for name in OUTCOME})


def with_earlier_ids(files: pa.Table, earlier: pa.Table, stored: pa.Table) -> pa.Table:
    """Give their ids back to the pending files that have kept their size and modification time.

    They are read to be hashed or for their properties, and are not expected to need new features.
    """
    rows = _pending_in(files, earlier, "address")
    if not (len(stored) and (rows >= 0).any()):
        return files
    earlier = earlier.take(rows[rows >= 0])
    with_features = without_change(earlier.filter(index_in(earlier["id"], stored["id"]) >= 0))
    ids = take_outcomes(without_change(files), with_features, "address")["id"]
    return files.set_column(files.schema.get_field_index("id"), "id", ids)


def _pending_in(files: pa.Table, known: pa.Table, key: str) -> np.ndarray:
    """Return the row of `known` with each pending file's `key`; -1 for none or another file."""
    pending, rows = is_status(files, PENDING), np.full(len(files), -1)
    rows[pending] = index_in(rows_where(files.select([key]), pending)[key], known[key])
    return rows


def _list_files(
    request: Request,
    baseline: Baseline,
    location: str,
    listing: Listing,
    earlier: pa.Table,
    settled: np.ndarray,
    executor: Executor,
) -> tuple[Source, pa.Table, list[Failure]]:
    """Return one source, its rows with those of its archives, and what is out of reach."""
    base, protected = baseline.base, earlier.slice(0, 0) if request.allow_removal else earlier
    before = next((one for one in base.sources if one.location == location), None) if base else None
    unmounted = missing_mounts(before, listing, protected) if before else {}
    mounts = sorted(mount.hex() for mount in {*listing.mounts, *unmounted})
    source = Source(
        location=location,
        root=listing.root,
        mounts=tuple(mounts),
        readers=readers_of(listing.root, request.index, listing.permissions),
        relative=relative_to_index(location, request.index),
    )
    unreachable = dict(listing.unreachable) | unmounted
    entries = ignore_unstable_inodes(listing.entries, earlier)
    files = as_files(entries.filter(~is_status(entries, "container")), source)
    if len(archives := having(entries, "container")):
        reusable = settled & bool(base and base.exclude == baseline.exclude)
        members, unread = list_members(
            source, archives, earlier, reusable, baseline.exclude, request.limit, executor
        )
        files, unreachable = pa.concat_tables([files, members]), unreachable | unread
    failures: list[Failure] = []
    if unreachable:
        files, failures = keep_unreachable(source, files, protected, unreachable)
    if not _is_table(source):
        files = join_sidecars(source.root, files, earlier, settled)
    return source, files, failures


def _is_table(source: Source) -> bool:
    """Whether the source is a table, whose own columns are its files' metadata."""
    name = source.location
    return name != source.root and (is_text_table(name) or container_kind(name) == "parquet")


def _once_each(files: pa.Table, sources: list[Source]) -> pa.Table:
    """Where sources overlap, keep one row for a file: not a skipped one, and one with metadata.

    What a file list says outranks what sidecars say.
    """
    roots = [f"{source.root.rstrip('/')}/" for source in sources]
    is_nested = any(after.startswith(root) for root, after in pairwise(sorted(roots)))
    if not is_nested and all(source.location == source.root for source in sources):
        return files
    tables = pa.array([source_name(one.location) for one in sources if _is_table(one)], pa.string())
    is_bare = to_mask(files["metadata"].is_null())
    is_listed = (index_in(files["source"], tables) >= 0) & ~is_bare
    demerit = 4 * is_status(files, "skipped") + 2 * is_bare + ~is_listed
    order = np.argsort(demerit, kind="stable")
    return files.take(np.sort(order[is_first(files["address"].take(order))]))


def _skip_unsupported(files: pa.Table, observer: Observer) -> pa.Table:
    """Skip, unread, the formats whose extra is not installed."""
    waiting = is_status(files, PENDING) & to_mask(files["id"].is_null())
    if not waiting.any():
        return files
    paths = rows_where(files.select(["path"]), waiting)["path"]
    # A pattern is slow, so it sees only the distinct ends of the names.
    ends = pc.binary_slice(paths, -_LONGEST_ENDING).combine_chunks().dictionary_encode()
    endings = pc.struct_field(pc.extract_regex(ends.dictionary, r"(?P<end>\.[A-Za-z0-9]+)$"), "end")
    reasons: dict[str, list[bytes]] = {}
    for ending in endings.drop_null().unique().to_pylist():
        if error := missing_extra(ending.decode()):
            reasons.setdefault(str(error), []).append(ending)
    for reason, group in reasons.items():
        these = waiting.copy()
        these[waiting] = (index_in(endings, pa.array(group, endings.type)) >= 0)[ends.indices]
        files = set_where(files, these, {"status": "skipped", "reason": reason, "retry": True})
        observer(Notice(f"{np.count_nonzero(these):,} files skipped: {reason}"))
    return files


def _apply_limit(files: pa.Table, earlier: pa.Table, limit: int) -> pa.Table:
    """Skip the new files that would take the index past `limit` images."""
    waiting = is_status(files, PENDING)
    new = waiting & (index_in(files["address"], having(earlier, "indexed")["address"]) < 0)
    taken = np.count_nonzero(is_status(files, "indexed") | (waiting & ~new))
    return set_where(files, new & (taken + np.cumsum(new) > limit), OVER_LIMIT)
