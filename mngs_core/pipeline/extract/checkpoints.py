"""Collect the outcomes of finished shards from their checkpoints."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mngs_core.errors import CorruptionError
from mngs_core.images.properties import SIGNATURES, property_schema
from mngs_core.pipeline.extract.task import ShardCheckpoint
from mngs_core.pipeline.scan.baseline import STORED_CONTENTS
from mngs_core.pipeline.scan.change_detection import take_outcomes
from mngs_core.pipeline.state import Scanned
from mngs_core.store.arrow_ops import index_in, to_mask
from mngs_core.store.files import is_status
from mngs_core.store.manifest import Segment
from mngs_core.store.properties import to_table
from mngs_core.store.segments import id_column


class _Loaded(NamedTuple):
    segment: Segment | None
    contents: pa.Table | None
    outcomes: pa.Table
    properties: pa.Table


class FinishedShards:
    """The shards that this run, and the unfinished runs before it, have stored."""

    def __init__(self, run: Scanned, contents: pa.Table) -> None:
        self._run, self._seen = run, set[str]()
        self.contents = contents
        self.segments: list[Segment] = []
        self.properties = to_table(property_schema(), {})
        self._base_ids = contents["id"]
        self.replaces_features = False
        """Whether a newer decoder has given other features to a content of the base."""
        self._lacking = id_column(run.known_ids.array(run.storage, "lacking").T)

    def count_lacking(self, ids: pa.ChunkedArray) -> int:
        """Count the contents among these whose properties the base lacks."""
        return int(np.count_nonzero(index_in(ids, self._lacking) >= 0))

    def fills_in(self, ids: pa.ChunkedArray) -> bool:
        """Whether the shards have properties that the base lacks for any of these contents."""
        read = self.properties["id"]
        return bool(((index_in(read, self._lacking) >= 0) & (index_in(read, ids) >= 0)).any())

    def settle(self, files: pa.Table, *, final: bool) -> pa.Table:
        """Apply the shards that are new since the last call. Only `final` accepts any failure."""
        workspace = self._run.workspace
        keys = [key for key in workspace.checkpoints("shards").values() if key not in self._seen]
        if final:
            keys = [key for key in keys if key.startswith(f"runs/{workspace.run}/")]
        self._seen.update(keys)
        with ThreadPoolExecutor(8) as pool:
            loaded = [found for found in pool.map(self._load, keys) if found]
        if not loaded:
            return files
        tables = [STORED_CONTENTS.empty_table()]
        for shard in loaded:
            if shard.segment and (new := shard.contents) is not None:
                number = len(self._run.baseline.segments) + len(self.segments)
                columns = [*new.columns, np.full(len(new), number), range(len(new))]
                tables.append(pa.table(columns, schema=STORED_CONTENTS))
                self.segments.append(shard.segment)
        self._add_contents(pa.concat_tables(tables))
        outcomes = pa.concat_tables([shard.outcomes for shard in loaded])
        self.properties = pa.concat_tables(
            [self.properties, *(shard.properties for shard in loaded)]
        )
        ids = outcomes["id"]
        complete = (index_in(ids, self._lacking) < 0) | (index_in(ids, self.properties["id"]) >= 0)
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

    def _add_contents(self, new: pa.Table) -> None:
        again = new["id"].filter(index_in(new["id"], self._lacking) >= 0)
        self.replaces_features |= len(again) > 0
        staying = self.contents.filter(index_in(self.contents["id"], again) < 0)
        self.contents = pa.concat_tables([staying, new]).combine_chunks()

    def _load(self, key: str) -> _Loaded | None:
        workspace = self._run.workspace
        shard = workspace.load_checkpoint(key, ShardCheckpoint)
        wanted = self._run.baseline.views, self._run.baseline.packing, SIGNATURES
        if shard is None or (shard.views, shard.packing, shard.signatures) != wanted:
            return None
        try:
            contents = None
            if shard.segment:
                bundle = shard.segment.bundle
                contents = bundle.table(workspace.storage, "contents", ("id", "checksum"))
                for name in () if workspace.skip_verify else bundle.objects:
                    bundle.bytes(workspace.storage, name)
            tables = (
                shard.outcomes.table(workspace.storage, name) for name in ("files", "properties")
            )
            return _Loaded(shard.segment, contents, *tables)
        except CorruptionError:
            return None
