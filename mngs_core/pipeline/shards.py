"""One task of the extract stage: read some files, and store the features of the new ones."""

import functools
import secrets
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mngs_core import views
from mngs_core.errors import ImageError, MissingExtraError, MngsError
from mngs_core.images import sources
from mngs_core.images.decode import Decoded
from mngs_core.images.isolation import IsolatedDecoder
from mngs_core.pipeline.survey import OUTCOME, describe_error
from mngs_core.store.bundle import Bundle, Record
from mngs_core.store.files import FILES
from mngs_core.store.manifest import Segment, View
from mngs_core.store.runs import Workspace
from mngs_core.store.segments import FACTS, FEATURE_TYPE, content_id, write_segment

SHARD_FILES = 512
BATCH_FILES = 32
BATCH_BYTES = 32 << 20

_threads = threading.local()


@dataclass(frozen=True)
class Recipe:
    """What every shard of a run has in common."""

    workspace: Workspace
    views: tuple[View, ...]
    rooted: bool
    known: Bundle
    """The ids that need no decoding, as two rows of integers sorted by the first."""


class Shard(Record):
    """The note of a finished shard, by which a later run resumes."""

    views: tuple[View, ...]
    outcomes: Bundle
    segment: Segment | None


def extract_files(recipe: Recipe, root: str, entries: pa.Table) -> int:
    """Store a shard for every `SHARD_FILES` of these files. Returns how many were decoded."""
    decoder().start()
    stream = sources.read(root, entries)
    return sum(
        _extract_shard(recipe, entries.slice(start, SHARD_FILES), stream)
        for start in range(0, len(entries), SHARD_FILES)
    )


def decoder() -> IsolatedDecoder:
    """This thread's decoding process, which lasts from task to task."""
    if not hasattr(_threads, "decoder"):
        _threads.decoder = IsolatedDecoder()
    return _threads.decoder


def describe(recipe_views: tuple[View, ...], rooted: bool, pictures: list[Decoded]) -> np.ndarray:
    pixels = np.stack([picture.pixels for picture in pictures])
    return views.describe(pixels, [view.name for view in recipe_views], root=rooted)


class _Contents:
    """The new contents of one shard, decoded and described a batch at a time."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._waiting: dict[bytes, bytes] = {}
        self._waiting_bytes = 0
        self.errors: dict[bytes, MngsError] = {}
        self.facts: dict[bytes, tuple[object, ...]] = {}
        self._features: list[np.ndarray] = []
        self._thumbnails: list[bytes] = []

    def offer(self, id: bytes, data: bytes) -> None:
        if id in self._waiting or id in self.facts or id in self.errors:
            return
        self._waiting[id] = data
        self._waiting_bytes += len(data)
        if len(self._waiting) >= BATCH_FILES or self._waiting_bytes >= BATCH_BYTES:
            self._decode()

    def store(self) -> Segment | None:
        self._decode()
        if not self.facts:
            return None
        facts = pa.table(list(zip(*self.facts.values(), strict=True)), schema=FACTS)
        write = functools.partial(self._recipe.workspace.write, "segments")
        features = np.concatenate(self._features, dtype=FEATURE_TYPE)
        return write_segment(write, facts, features, self._thumbnails)

    def _decode(self) -> None:
        pictures = []
        results = decoder().decode_many(list(self._waiting.values()))
        for id, result in zip(self._waiting, results, strict=True):
            if isinstance(result, MngsError):
                self.errors[id] = result
            else:
                pictures.append(result)
                self.facts[id] = (id, result.width, result.height, result.format, result.captured)
                self._thumbnails.append(result.thumbnail)
        self._waiting, self._waiting_bytes = {}, 0
        if pictures:
            self._features.append(describe(self._recipe.views, self._recipe.rooted, pictures))


def _extract_shard(recipe: Recipe, entries: pa.Table, stream: Iterator[bytes | Exception]) -> int:
    workspace, contents = recipe.workspace, _Contents(recipe)
    known = _known_ids(recipe)
    results: list[bytes | Exception] = []
    for _, data in zip(range(len(entries)), stream, strict=False):
        if isinstance(data, Exception):
            results.append(data)
            continue
        results.append(id := content_id(data))
        first, second = np.frombuffer(id, np.uint64)
        alike = slice(known[0].searchsorted(first), known[0].searchsorted(first, "right"))
        if second not in known[1, alike]:
            contents.offer(id, data)
    segment = contents.store()
    rows = [
        _outcome(contents.errors.get(one, one) if isinstance(one, bytes) else one)
        for one in results
    ]
    outcomes = entries.select(["address", "size", "stamp"])
    for name, column in zip(OUTCOME, zip(*rows, strict=True), strict=True):
        outcomes = outcomes.append_column(name, pa.array(column, FILES.field(name).type))
    bundle = workspace.scratch({"files": outcomes}, durable=True)
    shard = Shard(views=recipe.views, outcomes=bundle, segment=segment)
    workspace.record("shards", secrets.token_hex(8), shard)
    return len(contents.facts)


def _outcome(result: bytes | Exception) -> tuple[bytes | None, str, str | None, bool]:
    """A file's id, status and reason, and whether another try might end differently."""
    if isinstance(result, bytes):
        return result, "indexed", None, False
    status = "skipped" if isinstance(result, MissingExtraError) else "failed"
    return None, status, describe_error(result), not isinstance(result, ImageError)


def _known_ids(recipe: Recipe) -> np.ndarray:
    """Kept from task to task: on S3 it would otherwise be fetched for each."""
    if getattr(_threads, "known_from", None) != recipe.known.folder:
        _threads.known = recipe.known.array(recipe.workspace.storage, "ids")
        _threads.known_from = recipe.known.folder
    return _threads.known
