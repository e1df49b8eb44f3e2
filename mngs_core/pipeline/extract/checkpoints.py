"""Collect the outcomes of finished shards from their checkpoints."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mngs_core.errors import CorruptionError
from mngs_core.images.properties import SIGNATURES
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.extract.task import SHARD_FILES, ShardCheckpoint
from mngs_core.pipeline.scan.baseline import STORED_CONTENTS
from mngs_core.pipeline.scan.change_detection import take_outcomes
from mngs_core.pipeline.state import Scanned
from mngs_core.store.arrow_ops import index_in, rows_where, to_mask
from mngs_core.store.bundle import Bundle
from mngs_core.store.files import is_status
from mngs_core.store.manifest import PropertyTable, Segment, View
from mngs_core.store.packing import Packing
from mngs_core.store.properties import MAX_TABLE_ROWS, read_ids
from mngs_core.store.runs import Workspace
from mngs_core.store.segments import id_column, read_contents

# Their properties fill one table.
SHARDS_PER_TASK = MAX_TABLE_ROWS // SHARD_FILES


class _Collected(NamedTuple):
    """Some shards as one, so that the client reads few objects."""

    segments: list[Segment]
    tables: Bundle | None
    """Their ``files`` and ``properties``, and the ``contents`` of their segments, if any."""
    n_properties: int


class FinishedShards:
    """The shards that this run, and the unfinished runs before it, have stored."""

    def __init__(self, run: Scanned, executor: Executor, contents: pa.Table) -> None:
        self._run, self._executor, self._seen = run, executor, set[str]()
        self.contents = contents
        self.segments: list[Segment] = []
        self.properties: list[PropertyTable] = []
        self._base_ids = contents["id"]
        self.replaces_features = False
        """Whether a newer decoder has given other features to a content of the base."""
        self._lacking = id_column(run.known_ids.array(run.storage, "lacking").T)

    def count_lacking(self, ids: pa.ChunkedArray) -> int:
        """Count the contents among these whose properties the base lacks."""
        return int(np.count_nonzero(index_in(ids, self._lacking) >= 0))

    def fills_in(self, ids: pa.ChunkedArray) -> bool:
        """Whether the shards have properties that the base lacks for any of these contents."""
        return bool((index_in(self._lacking.filter(self._are_filled()), ids) >= 0).any())

    def settle(self, files: pa.Table, *, final: bool) -> pa.Table:
        """Apply the shards that are new since the last call. Only `final` accepts any failure."""
        workspace = self._run.workspace
        keys = [key for key in workspace.checkpoints("shards").values() if key not in self._seen]
        if final:
            keys = [key for key in keys if key.startswith(f"runs/{workspace.run}/")]
        self._seen.update(keys)
        layout = self._run.baseline.views, self._run.baseline.packing
        jobs = [(workspace, some, *layout) for some in batched(keys, SHARDS_PER_TASK, strict=False)]
        collected = self._executor.map("extract", _collect, jobs, unit=None)
        if not (bundles := [one.tables for one in collected if one.tables]):
            return files
        self._add(collected)
        outcomes = pa.concat_tables(one.table(workspace.storage, "files") for one in bundles)
        ids = outcomes["id"]
        complete = index_in(ids, self._lacking.filter(~self._are_filled())) < 0
        usable = complete & (index_in(ids, self.contents["id"]) >= 0)
        lasting = ~is_status(outcomes, "indexed") & ~to_mask(outcomes["retry"])
        request = self._run.request
        if request.hashes_all and not final:  # an earlier run's hash proves nothing now
            usable &= index_in(ids, self._base_ids) < 0
        usable |= lasting & (final or not (request.retry_failed or request.hashes_all))
        # The newest outcome of a file counts, but a success beats a transient failure.
        order = np.flatnonzero(usable)[::-1]
        if final:
            order = np.concatenate([order, np.flatnonzero(to_mask(outcomes["retry"]))])
        return take_outcomes(files, outcomes.take(order), "address")

    def _are_filled(self) -> np.ndarray:
        """Return whether the shards have the properties of each content that lacks them."""
        tables = self.properties if len(self._lacking) else []
        return index_in(self._lacking, read_ids(self._run.storage, tables)) >= 0

    def _add(self, collected: list[_Collected]) -> None:
        pieces = [STORED_CONTENTS.empty_table()]
        for segments, bundle, rows in collected:
            if bundle:
                self.properties += [PropertyTable(bundle=bundle, rows=rows, signatures=SIGNATURES)]
            if bundle and segments:
                numbers = np.arange(len(segments), dtype=np.int32)
                numbers += len(self._run.baseline.segments) + len(self.segments)
                column = np.repeat(numbers, [segment.rows for segment in segments])
                table = bundle.table(self._run.storage, "contents")
                place = table.schema.get_field_index("segment")
                pieces.append(table.set_column(place, "segment", [column]))
                self.segments += segments
        new = pa.concat_tables(pieces)
        again = new["id"].filter(index_in(new["id"], self._lacking) >= 0)
        self.replaces_features |= len(again) > 0
        staying = rows_where(self.contents, index_in(self.contents["id"], again) < 0)
        self.contents = pa.concat_tables([staying, new]).combine_chunks()


def _collect(
    workspace: Workspace, keys: Sequence[str], views: tuple[View, ...], packing: Packing
) -> _Collected:
    """Join the tables of the shards that are whole, and were made as this run would make them."""
    storage = workspace.storage

    def load(key: str) -> tuple[Segment | None, dict[str, pa.Table]] | None:
        shard, wanted = (
            workspace.load_checkpoint(key, ShardCheckpoint),
            (views, packing, SIGNATURES),
        )
        if shard is None or (shard.views, shard.packing, shard.signatures) != wanted:
            return None
        try:
            tables = {name: shard.outcomes.table(storage, name) for name in ("files", "properties")}
            if shard.segment:
                tables["contents"] = read_contents(storage, shard.segment, 0, ("id", "checksum"))
                for name in () if workspace.skip_verify else shard.segment.bundle.objects:
                    shard.segment.bundle.bytes(storage, name)
        except CorruptionError:
            return None
        return shard.segment, tables

    with ThreadPoolExecutor(8) as pool:
        loaded = list(filter(None, pool.map(load, keys)))
    joined = {
        name: pa.concat_tables(pieces)
        for name in ("files", "properties", "contents")
        if (pieces := [tables[name] for _, tables in loaded if name in tables])
    }
    segments = [segment for segment, _ in loaded if segment]
    n_properties = len(joined.get("properties", ()))
    return _Collected(segments, workspace.scratch(joined) if loaded else None, n_properties)
