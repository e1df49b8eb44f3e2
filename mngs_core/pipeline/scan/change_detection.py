"""Listing the sources, and deciding from the last version which files need to be read."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.errors import MngsError, TransientError, UsageError
from mngs_core.images import sources
from mngs_core.images.formats import missing_extra
from mngs_core.images.sources.entries import FileStat, loose_row, member_stamp, to_table
from mngs_core.pipeline.events import Notice
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.request import Failure, Request
from mngs_core.pipeline.state import Baseline
from mngs_core.store import files as table
from mngs_core.store.arrow_ops import (
    index_in,
    is_first,
    same_rows,
    set_where,
    take_or_null,
    to_mask,
)
from mngs_core.store.files import FILES, is_status
from mngs_core.store.manifest import Source

# The status of a file until `extract` has read it.
PENDING = "image"
OUTCOME = ("id", "status", "reason", "retry")
OVER_LIMIT = {"status": "skipped", "reason": "beyond the limit", "retry": True}
# Listing an archive's members runs at about this many bytes a second.
EXPANSION_RATE = 1e9


@dataclass(frozen=True)
class ScanResult:
    files: pa.Table
    sources: tuple[Source, ...]
    vanished: tuple[str, ...]
    """Sources that are gone. Whether that was a rename shows once all files are read."""
    out_of_reach: tuple[Failure, ...]


class ChangeDetector:
    def __init__(
        self,
        request: Request,
        baseline: Baseline,
        earlier: pa.Table,
        stored_contents: pa.Table,
        executor: Executor,
    ) -> None:
        self._request, self._baseline, self._executor = request, baseline, executor
        self._earlier = earlier
        self._remembered = (
            {one.location: one for one in baseline.base.sources} if baseline.base else {}
        )
        self._out_of_reach: list[Failure] = []
        # An earlier verdict stands unless its features are lost or it asked for another try.
        self._settled = np.where(
            is_status(earlier, "indexed"),
            index_in(earlier["id"], stored_contents["id"]) >= 0,
            ~to_mask(earlier["retry"]) & ~(request.retry_failed & is_status(earlier, "failed")),
        )

    def survey(self) -> ScanResult:
        listings, vanished = self._list()
        room = self._request.limit
        found, tables = [], []
        for location, listing in listings.items():
            source, rows = self._account(location, listing, room)
            found.append(source)
            tables.append(rows)
        files = pa.concat_tables([self._earlier.slice(0, 0), *tables])
        files = _once_each(files) if len(tables) > 1 else files
        files = self._skip_unsupported(self._carry_over(files.combine_chunks(), vanished))
        if self._request.limit:
            waiting = is_status(files, PENDING)
            fresh = waiting & (index_in(files["address"], self._indexed_before()) < 0)
            taken = np.count_nonzero(is_status(files, "indexed") | (waiting & ~fresh))
            beyond = fresh & (taken + np.cumsum(fresh) > self._request.limit)
            files = set_where(files, beyond, OVER_LIMIT)
        return ScanResult(files, tuple(found), tuple(vanished), tuple(self._out_of_reach))

    def _list(self) -> tuple[dict[str, sources.Listing], list[str]]:
        request, remembered = self._request, self._remembered
        for location in request.forget:
            if location not in remembered:
                raise UsageError(
                    f"{location} is not a source of this index: {', '.join(remembered)}"
                )
        locations = [
            one
            for one in dict.fromkeys([*remembered, *request.sources])
            if one not in request.forget
        ]
        if not locations:
            raise UsageError(f"name a source of images: {request.index} remembers none")
        listings, vanished = {}, []
        for location in locations:
            try:
                if request.only_these and location not in request.sources:
                    raise FileNotFoundError
                listings[location] = sources.list_source(
                    location, exclude=self._baseline.exclude, ignore=[request.index]
                )
            except FileNotFoundError:
                if location not in remembered:
                    raise MngsError(f"the source {location} does not exist") from None
                vanished.append(location)
        named = [listings.get(one) for one in request.sources if one not in remembered]
        if named and len(named) == len(request.sources) and not any(map(_holds_images, named)):
            raise MngsError(f"no images found in {', '.join(request.sources)}")
        return listings, vanished

    def _account(
        self, location: str, listing: sources.Listing, room: int | None
    ) -> tuple[Source, pa.Table]:
        """A source's rows: what was listed, its archives' members, and what is out of reach."""
        mine = to_mask(pc.equal(self._earlier["source"], table.source_name(location)))
        earlier, settled = self._earlier.filter(mine), self._settled[mine]
        unreachable = dict(listing.unreachable)
        mounts = set(listing.mounts)
        for text in self._remembered[location].mounts if location in self._remembered else ():
            mount = bytes.fromhex(text)
            gone = mount not in mounts and not _under(listing.entries, [mount]).any()
            if gone and not self._request.allow_removal and _under(earlier, [mount]).any():
                unreachable[mount] = "the drive that was mounted here is gone"
                mounts.add(mount)
        source = Source(
            location=location, root=listing.root, mounts=tuple(sorted(one.hex() for one in mounts))
        )
        is_container = is_status(listing.entries, "container")
        rows = [_as_files(listing.entries.filter(~is_container), source)]
        containers = listing.entries.filter(is_container)
        if len(containers):
            rows += self._members(source, containers, earlier, settled, room, unreachable)
        files = pa.concat_tables(rows)
        if unreachable:
            files = self._keep_unreachable(source, files, earlier, unreachable)
        return source, files

    def _members(
        self,
        source: Source,
        containers: pa.Table,
        earlier: pa.Table,
        settled: np.ndarray,
        room: int | None,
        unreachable: dict[bytes, str],
    ) -> list[pa.Table]:
        """Only archives that changed, or hold unfinished business, are opened."""
        listed = containers.to_pylist()
        stamps = pa.array([member_stamp(one["size"], one["stamp"]) for one in listed], pa.string())
        homes = index_in(earlier["container"], containers["path"])
        current = to_mask(pc.equal(earlier["stamp"], stamps.take(pa.array(homes, mask=homes < 0))))
        closed = np.zeros(len(listed) + 1, bool)  # the last stands for "in no listed archive"
        if self._baseline.base and self._baseline.base.exclude == self._baseline.exclude:
            closed[homes] = True
            closed[homes[~(current & settled)]] = False
            closed[-1] = False
        tables = [earlier.filter(closed[homes])]
        waiting = [one for one, done in zip(listed, closed, strict=False) if not done]
        if waiting:
            self._executor.check(None, [source.root])
        known = set(earlier.filter(is_status(earlier, "indexed"))["container"].unique().to_pylist())
        while waiting:
            # With a limit, archives are opened a few at a time until it is reached.
            count = len(waiting) if room is None else self._executor.size
            batch, waiting = waiting[:count], waiting[count:]
            jobs = [(source.root, one, self._baseline.exclude) for one in batch]
            seconds = sum(one["size"] for one in batch) / EXPANSION_RATE
            results = self._executor.map("scan", _expand, jobs, unit="archives", seconds=seconds)
            for container, result in zip(batch, results, strict=True):
                if isinstance(result, str):
                    unreachable[container["path"]] = result
                else:
                    tables.append(_as_files(result, source))
            if room is not None and room <= sum(map(_count_images, tables)):
                spare = [one for one in waiting if one["path"] not in known]
                waiting = [one for one in waiting if one["path"] in known]
                unopened = _as_files(pa.Table.from_pylist(spare, sources.ENTRIES), source)
                tables.append(set_where(unopened, np.ones(len(spare), bool), OVER_LIMIT))
        return tables

    def _keep_unreachable(
        self, source: Source, files: pa.Table, earlier: pa.Table, unreachable: dict[bytes, str]
    ) -> pa.Table:
        """An outage is not a deletion: what lay under these paths stays as it was."""
        paths = list(unreachable)
        files = files.filter(index_in(files["path"], pa.array(paths, pa.large_binary())) < 0)
        kept = earlier.filter(
            _under(earlier, paths) & (index_in(earlier["path"], files["path"]) < 0)
        )
        if self._request.allow_removal:
            kept = kept.slice(0, 0)
        holding = _ancestors(kept.filter(is_status(kept, "indexed")))
        failures = []
        for path, reason in unreachable.items():
            if path in holding:
                self._out_of_reach.append(Failure(sources.address(source.root, path), reason))
            else:
                failures.append(loose_row(path, FileStat(), ("failed", reason)))
        failed = _as_files(to_table(failures), source)
        failed = set_where(failed, np.ones(len(failed), bool), {"retry": True})
        kept = kept.filter(index_in(kept["path"], failed["path"]) < 0)
        return pa.concat_tables([files, kept, failed])

    def _carry_over(self, files: pa.Table, vanished: list[str]) -> pa.Table:
        """Give unchanged files their earlier outcome, also under a renamed root."""
        earlier = self._earlier
        usable = self._settled & ~is_status(earlier, "skipped")
        files = take_outcomes(files, earlier.filter(usable), "address")
        if vanished:
            names = pa.array([table.source_name(location) for location in vanished])
            gone = usable & (index_in(earlier["source"], names) >= 0)
            files = take_outcomes(files, earlier.filter(gone), "path")
        return files

    def _skip_unsupported(self, files: pa.Table) -> pa.Table:
        """Set aside, unread, the formats whose extra is not installed."""
        waiting = is_status(files, PENDING)
        if not waiting.any():
            return files
        endings = pc.extract_regex(files["path"], r"(?P<end>\.[A-Za-z0-9]+)$")
        endings = pc.struct_field(endings, "end")
        reasons: dict[str, list[bytes]] = {}
        for ending in endings.filter(waiting).drop_null().unique().to_pylist():
            if error := missing_extra(ending.decode()):
                reasons.setdefault(str(error), []).append(ending)
        for reason, group in reasons.items():
            these = waiting & (index_in(endings, pa.array(group, endings.type)) >= 0)
            files = set_where(files, these, {"status": "skipped", "reason": reason, "retry": True})
            self._executor.observer(Notice(f"{np.count_nonzero(these):,} files skipped: {reason}"))
        return files

    def _indexed_before(self) -> pa.ChunkedArray:
        return self._earlier["address"].filter(is_status(self._earlier, "indexed"))


def take_outcomes(files: pa.Table, known: pa.Table, key: str) -> pa.Table:
    """Settle the pending files that `known` has under the same `key`, size and stamp."""
    if not len(known):
        return files
    rows = index_in(files[key], known[key])
    same = is_status(files, PENDING) & same_rows(files, known, rows, ("size", "stamp"))
    outcomes = take_or_null(known.select(OUTCOME), rows)
    return set_where(files, same, {name: outcomes[name] for name in OUTCOME})


def _expand(root: str, container: dict[str, object], exclude: tuple[str, ...]) -> pa.Table | str:
    """An archive's members, or why it cannot be read for now."""
    try:
        return sources.expand(root, container, exclude=exclude)
    except (OSError, TransientError) as error:
        return describe_error(error)


def describe_error(error: Exception) -> str:
    text = (isinstance(error, OSError) and error.strerror) or str(error) or type(error).__name__
    return table.source_name(text)


def _as_files(entries: pa.Table, source: Source) -> pa.Table:
    count = len(entries)
    columns = {
        **{name: entries[name] for name in entries.column_names},
        "source": pa.repeat(table.source_name(source.location), count),
        "retry": pa.repeat(False, count),
        "id": pa.nulls(count, table.ID),
    }
    return table.with_addresses(pa.table(columns).select(FILES.names).cast(FILES), [source])


def _once_each(files: pa.Table) -> pa.Table:
    """Where sources overlap, a file counts once: for the first that wants it, metadata first."""
    merit = 2 * is_status(files, "skipped") + to_mask(files["metadata"].is_null())
    order = np.argsort(merit, kind="stable")
    return files.take(np.sort(order[is_first(files["address"].take(order))]))


def _under(rows: pa.Table, folders: list[bytes]) -> np.ndarray:
    """Whether each path is one of these, or lies under one. The empty path is the root."""
    if b"" in folders:
        return np.ones(len(rows), bool)
    exact, prefixes = set(folders), {folder + b"/" for folder in folders}
    lengths = sorted({len(prefix) for prefix in prefixes})
    return np.array(
        [
            path in exact or any(path[:length] in prefixes for length in lengths)
            for path in rows["path"].to_pylist()
        ],
        bool,
    )


def _ancestors(rows: pa.Table) -> set[bytes]:
    """These paths, and every folder above them."""
    found: set[bytes] = set()
    for path in rows["path"].to_pylist():
        while path not in found:
            found.add(path)
            path = path.rpartition(b"/")[0]
    return found


def _count_images(rows: pa.Table) -> int:
    return int(np.count_nonzero(is_status(rows, PENDING) | is_status(rows, "indexed")))


def _holds_images(listing: sources.Listing | None) -> bool:
    return listing is not None and (
        bool(listing.unreachable) or not is_status(listing.entries, "skipped").all()
    )
