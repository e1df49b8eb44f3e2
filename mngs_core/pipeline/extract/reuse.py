"""Values that need no computing: the views of an earlier version, and the user's own vectors.

The driver adds them to the unread files as further columns, and a shard reads them back.
"""

import contextlib
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from mngs_core.encoding.features import columns_of
from mngs_core.encoding.user_vectors import Vectors, read_vectors
from mngs_core.errors import CorruptionError, MngsError
from mngs_core.pipeline.state import Listed
from mngs_core.settings import vectors_of
from mngs_core.store.arrow_ops import index_in, take_or_null, texts, to_mask
from mngs_core.store.manifest import Manifest, Segment, View
from mngs_core.store.packing import FEATURE_TYPE, HALF, Packing
from mngs_core.store.parts import PLACE_COLUMNS, read_file_places
from mngs_core.store.segments import SegmentReader, places_of
from mngs_core.store.storage.base import Storage


@dataclass(frozen=True)
class PreviousFeatures:
    """An earlier version whose views were others, as far as one task needs it."""

    views: tuple[View, ...] = ()
    segments: dict[int, Segment] = field(default_factory=dict)
    packing: Packing = field(default_factory=lambda: Packing.of(()))

    def for_entries(self, entries: pa.Table) -> PreviousFeatures:
        numbers = entries["segment"].drop_null().unique().to_pylist() if self.views else ()
        return replace(self, segments={number: self.segments[number] for number in numbers})


def left_to_compute(wanted: tuple[View, ...], earlier: tuple[View, ...]) -> tuple[View, ...]:
    return tuple(view for view in wanted if view not in earlier and not vectors_of(view.name))


def add_earlier(
    storage: Storage, base: Manifest | None, wanted: tuple[View, ...], entries: pa.Table
) -> tuple[pa.Table, PreviousFeatures]:
    if base and base.views != wanted:
        with contextlib.suppress(CorruptionError):
            earlier = read_file_places(storage, base)
            places = take_or_null(earlier, index_in(entries["address"], earlier["address"]))
            for name in PLACE_COLUMNS:
                entries = entries.append_column(name, places[name])
            if set(base.views) & set(wanted):
                segments = dict(enumerate(base.segments))
                return entries, PreviousFeatures(base.views, segments, base.packing)
    return entries, PreviousFeatures()


def add_vectors(run: Listed, entries: pa.Table) -> pa.Table:
    """A column of bytes for each file of vectors."""
    for view in run.baseline.views:
        if file := vectors_of(view.name):
            vectors = read_vectors(file)
            if vectors.values.shape[1] != view.width:
                raise MngsError(f"{file} changed during the run: run it again")
            rows = vectors.find(texts(entries["address"]), texts(entries["path"]))
            if not (run.baseline.base and view in run.baseline.base.views):
                _check_cover(run, entries, vectors, rows < 0)
            kind, data = pa.binary(vectors.values[0].nbytes), pa.py_buffer(vectors.values)
            table = pa.table(
                {"row": pa.Array.from_buffers(kind, len(vectors.values), [None, data])}
            )
            entries = entries.append_column(view.name, take_or_null(table, rows)["row"])
    return entries


def _check_cover(run: Listed, entries: pa.Table, vectors: Vectors, lacking: np.ndarray) -> None:
    """New vectors must fit the collection, and cost no image its place."""
    if lacking.all():
        raise MngsError(
            f"no path in {vectors.file} is one of the images: it has {next(iter(vectors.rows))!r}, "
            f"where {texts(entries['path'][:1])[0]!r} or a full path is expected"
        )
    if "id" in entries.column_names and not run.request.allow_removal:
        ids = entries["id"]
        lost = to_mask(ids.is_valid()) & (index_in(ids, ids.filter(~lacking)) < 0)
        if lost.any():
            raise MngsError(
                f"{np.count_nonzero(lost):,} indexed files have no vector in {vectors.file}, such "
                f"as {texts(entries['address'].filter(lost)[:1])[0]}; nothing was changed. "
                "To drop them, pass --allow-removal"
            )


class PrecomputedFeatures:
    """What is known of one shard's files before they are decoded."""

    def __init__(
        self,
        storage: Storage,
        wanted: tuple[View, ...],
        packing: Packing,
        previous: PreviousFeatures,
        entries: pa.Table,
    ) -> None:
        self._columns, self._entries = columns_of(wanted), entries
        self._width = sum(view.width for view in wanted)
        # Quantized in another way, values would be rounded twice, so they are computed again.
        codes = dict(zip(wanted, packing.codes, strict=True))
        earlier = zip(columns_of(previous.views).items(), previous.packing.codes, strict=True)
        self._shared = {
            view: span
            for (view, span), code in earlier
            if view in codes and code in (HALF, codes[view])
        }
        self._earlier: dict[bytes, np.ndarray] = {}
        if previous.segments:
            known = entries.select(PLACE_COLUMNS).drop_null()
            numbers, places = sorted(previous.segments), places_of(known)
            places["segment"] = np.searchsorted(numbers, places["segment"])
            segments = [previous.segments[number] for number in numbers]
            reader = SegmentReader(storage, segments, previous.packing)
            with contextlib.suppress(CorruptionError):  # they are computed again
                self._earlier = dict(
                    zip(known["id"].to_pylist(), reader.features(places), strict=True)
                )

    def row(self, number: int, id: bytes) -> tuple[np.ndarray, tuple[View, ...]]:
        """A file's features so far, and the views that are left to compute."""
        row, left = np.zeros(self._width, FEATURE_TYPE), []
        for view, span in self._columns.items():
            file = vectors_of(view.name)
            if view in self._shared and id in self._earlier:
                row[span] = self._earlier[id][self._shared[view]]
            elif not file:
                left.append(view)
            elif vector := self._entries[view.name][number].as_py():
                row[span] = np.frombuffer(vector, FEATURE_TYPE)
            else:
                raise MngsError(f"no vector for it in {file}")
        return row, tuple(left)
