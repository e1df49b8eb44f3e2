"""A manifest defines one version of an index. See docs/reference/stored-format.md."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from pydantic import Field, ValidationError

from mngs_core.errors import MngsError
from mngs_core.settings import Settings
from mngs_core.store.bundle import Bundle, Record
from mngs_core.store.packing import Packing
from mngs_core.store.storage.base import Bytes, checksum

FORMAT = 2

Readers = Literal["all", "group", "owner"]


class View(Record):
    name: str
    width: int
    signature: str
    """Everything that decides the view's values. Features of two signatures never mix."""


class Source(Record):
    location: str
    root: str
    """What the paths of its files are relative to."""
    mounts: tuple[str, ...] = ()
    """Folders under it that were other drives, as hexadecimal paths."""
    readers: Readers = "all"
    """Who may read every file in it."""
    relative: str | None = None
    """Its path from the index, by which it is found again in a copy of both."""


class Segment(Record):
    """The features and thumbnails of some contents, independent of the model."""

    bundle: Bundle
    rows: int


class PropertyTable(Record):
    """The properties of some contents."""

    bundle: Bundle
    rows: int
    signatures: dict[str, str]
    """What decided the values of each of its properties."""


class Part(Record):
    """The codes, clusters and IVF lists of some contents."""

    bundle: Bundle
    rows: int
    segments: tuple[Segment, ...]
    """The segments that the ``segment`` column of its table indexes."""
    graph: Bundle | None = None
    """Each row's nearest contents. Only a part that a run is still assembling has none."""


class Model(Record):
    fit_set: tuple[Bundle, ...]
    """The ids and features that the model was fitted on, in blocks."""
    pieces: dict[str, Bundle]
    """The fitted artifacts of each stage."""
    facts: dict[str, int | float]
    """The sizes that were chosen, and the objective that was reached."""
    population: int
    """How many contents the index held when it was fitted."""
    drift: int = 0
    """How many have come or gone since."""


class Files(Record):
    """Every file that was seen: a base table, and the rows that have changed since."""

    base: Bundle
    delta: Bundle | None = None


class Effort(Record):
    """The IVF search parameters."""

    scanned: int
    """PCA codes that are compared with the query."""
    scored: int
    """Candidates scored exactly, for ten hits."""
    scanned_with_graph: int | None = None
    """The codes that are enough if the candidates' neighbours are compared too, where that pays."""


class Tuning(Record):
    effort: Effort
    recall: float
    """The share of the exact top ten that is found, on held-out validation queries."""
    probes: Bundle


class Counts(Record):
    images: int
    contents: int
    skipped: int
    failed: int
    added: int = 0
    changed: int = 0
    moved: int = 0
    removed: int = 0


class Manifest(Record):
    format: int = FORMAT
    version: int
    created: datetime
    restores: int | None = None
    """The version that this one repeats, if it is a rollback."""
    settings: Settings
    views: tuple[View, ...]
    """The columns of every segment's features, in order."""
    packing: Packing = Field(
        default_factory=lambda fields: Packing.of(view.width for view in fields["views"])
    )
    """How those columns are stored. A manifest that does not say has float16."""
    sources: tuple[Source, ...]
    exclude: tuple[str, ...]
    counts: Counts
    files: Files
    model: Model
    parts: tuple[Part, ...]
    tuning: Tuning
    properties: tuple[PropertyTable, ...] = ()
    distillation: Bundle | None = None
    """What the teacher said of a sample, and the regression that gives the `light` view."""

    @property
    def segments(self) -> list[Segment]:
        return [segment for part in self.parts for segment in part.segments]

    @property
    def width(self) -> int:
        return sum(view.width for view in self.views)

    def summary(self) -> dict[str, object]:
        """Return a summary of the version, as plain values."""
        return {
            "version": self.version,
            "created": self.created.isoformat(timespec="seconds"),
            "restores": self.restores,
            **self.counts.model_dump(),
            "recall": self.tuning.recall,
            "model": self.model.facts,
            "sources": [source.location for source in self.sources],
            "exclude": self.exclude,
            "settings": self.settings.model_dump(),
        }

    def bundles(self) -> Iterator[Bundle]:
        """Return every bundle that this version needs."""
        return bundles_in(self)


def bundles_in(value: object) -> Iterator[Bundle]:
    """Yield the bundles named anywhere inside a record."""
    if isinstance(value, Bundle):
        yield value
    elif isinstance(value, Record):
        yield from bundles_in(value.__dict__)
    elif isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from bundles_in(item)


def dump_manifest(manifest: Manifest) -> bytes:
    body = manifest.model_dump(mode="json")
    return json.dumps({**body, "checksum": _digest(body)}, separators=(",", ":")).encode()


def parse_manifest(data: Bytes, name: str) -> Manifest | None:
    """Return the manifest in `data`, or ``None`` if it is damaged. A newer format is refused."""
    try:
        body = json.loads(bytes(data))
        written_as = int(body["format"])
    except ValueError, KeyError, TypeError:
        return None
    if written_as > FORMAT:
        raise MngsError(
            f"{name} has format {written_as}, newer than the format {FORMAT} "
            "that this mngs reads: upgrade mngs"
        )
    if body.pop("checksum", None) != _digest(body):
        return None
    try:
        return Manifest.model_validate(body)
    except ValidationError:
        raise MngsError(f"{name} holds settings unknown to this mngs: upgrade mngs") from None


def _digest(body: dict[str, object]) -> str:
    return f"{checksum(json.dumps(body, sort_keys=True).encode()):016x}"
