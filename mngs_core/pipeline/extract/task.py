"""One task of the extract stage: read some files, and store their features and properties."""

import functools
import secrets
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mngs_core.encoding.features import FeatureExtractor
from mngs_core.errors import ImageError, MissingExtraError, MngsError
from mngs_core.images import sources
from mngs_core.images.decode import Decoded, add_measures
from mngs_core.images.formats import refusal
from mngs_core.images.isolation import IsolatedDecoder
from mngs_core.images.properties import SIGNATURES, property_schema
from mngs_core.images.sources.names import is_undecided
from mngs_core.pipeline.extract.reuse import PrecomputedFeatures, PreviousFeatures
from mngs_core.pipeline.scan.change_detection import OUTCOME
from mngs_core.pipeline.scan.listing import describe_error
from mngs_core.store.bundle import Bundle, Record
from mngs_core.store.files import FILES
from mngs_core.store.manifest import Segment, View
from mngs_core.store.packing import Packing
from mngs_core.store.properties import to_table
from mngs_core.store.runs import Workspace
from mngs_core.store.segments import IMAGE_INFO, content_id, write_segment

SHARD_FILES = 512
BATCH_FILES = 32
BATCH_BYTES = 32 << 20

_threads = threading.local()


@dataclass(frozen=True)
class ExtractConfig:
    """What the shards of one task have in common."""

    workspace: Workspace
    views: tuple[View, ...]
    packing: Packing
    rooted: bool
    known: Bundle
    """The ``complete`` and the ``lacking`` ids, as two rows of integers sorted by the first,
    and the ``patch_level`` of the decoder that their features came from."""
    previous: PreviousFeatures
    threads: int
    """How many cores a model may use."""
    bulk: bool
    """Whether there is enough work for a GPU."""

    def extractor(self, wanted: tuple[View, ...]) -> FeatureExtractor:
        return FeatureExtractor(wanted, root=self.rooted, threads=self.threads, bulk=self.bulk)


class ShardCheckpoint(Record):
    """The checkpoint of a finished shard, by which a later run resumes."""

    views: tuple[View, ...]
    packing: Packing
    signatures: dict[str, str]
    """Those of the properties."""
    outcomes: Bundle
    """The tables ``files`` and ``properties``."""
    segment: Segment | None


def extract_files(config: ExtractConfig, root: str, entries: pa.Table) -> int:
    """Store a shard for every `SHARD_FILES` of these files. Returns how many got features."""
    decoder().start()
    stream, decoded = sources.read(root, entries), 0
    # Storing is mostly waiting, so it goes on beside the next shard's work.
    with ThreadPoolExecutor(1) as aside:
        storing = None
        for start in range(0, len(entries), SHARD_FILES):
            contents, outcomes = _extract_shard(config, entries.slice(start, SHARD_FILES), stream)
            decoded += storing.result() if storing else 0
            storing = aside.submit(_store_shard, config, contents, outcomes)
        return decoded + (storing.result() if storing else 0)


def decoder() -> IsolatedDecoder:
    """This thread's decoding process, which lasts from task to task."""
    if not hasattr(_threads, "decoder"):
        _threads.decoder = IsolatedDecoder()
    return _threads.decoder


class _NotAnImage(ImageError):
    """A file without an extension turned out to be something else. It is skipped, not failed."""


class _Waiting(NamedTuple):
    number: int
    data: bytes
    row: np.ndarray | None
    """None if the features are stored already, and only the properties are wanted."""
    left: tuple[View, ...]
    """The views that are still 0 in the row."""
    is_reused: bool
    """Whether any of its features may come from an earlier version."""


class _Contents:
    """The new contents of one shard, decoded and described a batch at a time."""

    def __init__(self, config: ExtractConfig, entries: pa.Table) -> None:
        self._config = config
        self._given = PrecomputedFeatures(
            config.workspace.storage, config.views, config.packing, config.previous, entries
        )
        self._waiting: dict[bytes, _Waiting] = {}
        self._waiting_bytes = 0
        self.errors: dict[bytes, MngsError] = {}
        self.info: dict[bytes, tuple[object, ...]] = {}
        self.properties: dict[bytes, dict[str, Any]] = {}
        self._packed: list[np.ndarray] = []
        self._thumbnails: list[bytes] = []

    def offer(
        self, number: int, id: bytes, data: bytes, *, has_features: bool
    ) -> bytes | MngsError:
        """Return the id, or why this file cannot have features."""
        if id in self._waiting or id in self.properties or id in self.errors:
            return id
        try:
            row, left = (None, ()) if has_features else self._given.row(number, id)
            is_reused = has_features or bool(self._config.previous.views)
            self._waiting[id] = _Waiting(number, data, row, left, is_reused)
        except MngsError as error:
            return error
        self._waiting_bytes += len(data)
        if len(self._waiting) >= BATCH_FILES or self._waiting_bytes >= BATCH_BYTES:
            self.decode()
        return id

    def store(self) -> Segment | None:
        if not self.info:
            return None
        info = pa.table(list(zip(*self.info.values(), strict=True)), schema=IMAGE_INFO)
        write = functools.partial(self._config.workspace.write, "segments")
        packed = np.concatenate(self._packed)
        return write_segment(write, info, self._config.packing, packed, self._thumbnails)

    def decode(self) -> None:
        waiting, self._waiting, self._waiting_bytes = self._waiting, {}, 0
        for left in dict.fromkeys(one.left for one in waiting.values()):
            batch = {id: one for id, one in waiting.items() if one.left == left}
            self._describe(self._config.extractor(left), batch)
        if self._waiting:
            self.decode()

    def _start_over(self, id: bytes, one: _Waiting) -> None:
        """Have all views computed for an image whose pixels the decoder now gives otherwise."""
        try:
            self._waiting[id] = _Waiting(
                one.number, one.data, *self._given.row(one.number, b""), False
            )
        except MngsError as error:
            self.errors[id] = error

    def _describe(self, extractor: FeatureExtractor, batch: dict[bytes, _Waiting]) -> None:
        images, rows = [], []
        [patch_level] = _known_ids(self._config)["patch_level"]
        results = decoder().decode_many(
            [one.data for one in batch.values()], extractor.preprocessors
        )
        add_measures([result for result in results if isinstance(result, Decoded)])
        for id, result in zip(batch, results, strict=True):
            row = batch[id].row
            if isinstance(result, ImageError) and row is None:
                self.properties[id] = {}  # all unreadable; the image itself stays indexed
            elif isinstance(result, MngsError):
                self.errors[id] = result
            elif batch[id].is_reused and result.properties["patch_level"] > patch_level:
                self._start_over(id, batch[id])
            elif row is None:
                self.properties[id] = result.properties
            else:
                images.append(result)
                rows.append(row)
                self.properties[id] = result.properties
                self.info[id] = (id, result.width, result.height, result.format, result.captured)
                self._thumbnails.append(result.thumbnail)
        if images:
            computed = extractor.describe(images, self._config.views)
            # One of the two is 0 in every column, and bits are quicker than float16 sums.
            computed.view(np.uint16)[:] |= np.stack(rows).view(np.uint16)
            self._packed.append(self._config.packing.pack(computed))


def _extract_shard(
    config: ExtractConfig, entries: pa.Table, stream: Iterator[bytes | Exception]
) -> tuple[_Contents, pa.Table]:
    contents, known = _Contents(config, entries), _known_ids(config)
    results: list[bytes | Exception] = []
    places = zip(entries["path"].to_pylist(), entries["container"].to_pylist(), strict=True)
    for number, (place, data) in enumerate(zip(places, stream, strict=False)):
        if isinstance(data, Exception):
            results.append(data)
            continue
        if is_undecided(*place) and (reason := refusal(data)):
            results.append(_NotAnImage(reason))
            continue
        results.append(id := content_id(data))
        if not _is_among(known["complete"], id):
            has_features = _is_among(known["lacking"], id)
            results[-1] = contents.offer(number, id, data, has_features=has_features)
    contents.decode()
    rows = [
        _outcome(contents.errors.get(one, one) if isinstance(one, bytes) else one)
        for one in results
    ]
    outcomes = entries.select(["address", "size", "stamp"])
    for name, column in zip(OUTCOME, zip(*rows, strict=True), strict=True):
        outcomes = outcomes.append_column(name, pa.array(column, FILES.field(name).type))
    return contents, outcomes


def _store_shard(config: ExtractConfig, contents: _Contents, outcomes: pa.Table) -> int:
    workspace = config.workspace
    tables = {"files": outcomes, "properties": to_table(property_schema(), contents.properties)}
    with ThreadPoolExecutor(1) as aside:
        writing = aside.submit(workspace.scratch, tables, durable=True)
        shard = ShardCheckpoint(
            views=config.views,
            packing=config.packing,
            signatures=SIGNATURES,
            segment=contents.store(),
            outcomes=writing.result(),
        )
    workspace.save_checkpoint("shards", secrets.token_hex(8), shard)
    return len(contents.info)


def _outcome(result: bytes | Exception) -> tuple[bytes | None, str, str | None, bool]:
    """A file's id, status and reason, and whether another try might end differently."""
    if isinstance(result, bytes):
        return result, "indexed", None, False
    status = "skipped" if isinstance(result, MissingExtraError | _NotAnImage) else "failed"
    return None, status, describe_error(result), not isinstance(result, ImageError)


def _is_among(ids: np.ndarray, id: bytes) -> bool:
    first, second = np.frombuffer(id, np.uint64)
    return second in ids[1, ids[0].searchsorted(first) : ids[0].searchsorted(first, "right")]


def _known_ids(config: ExtractConfig) -> dict[str, np.ndarray]:
    """Kept from task to task: on S3 it would otherwise be fetched for each."""
    if getattr(_threads, "known_from", None) != config.known.folder:
        _threads.known = config.known.arrays(config.workspace.storage)
        _threads.known_from = config.known.folder
    return _threads.known
