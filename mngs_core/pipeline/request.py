"""What a user asks of a run, and what the run reports."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from mngs_core.catalog import Dataset, Gate
from mngs_core.errors import UsageError
from mngs_core.images.sources import locate
from mngs_core.settings import Settings, explain
from mngs_core.store.storage import locate_index

MAX_WORKERS = 1024


class Request(BaseModel):
    """Plain values only, with every path absolute: it is also a flow's parameter."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    index: str
    sources: tuple[str, ...] = ()
    """These join the sources that the index remembers."""
    only_these: bool = False
    """Remembered sources that are not named count as vanished."""
    forget: tuple[str, ...] = ()
    exclude: tuple[str, ...] | None = None
    """These join the remembered patterns. An empty list or pattern clears those first."""
    limit: Annotated[int, Field(ge=1)] | None = None
    settings: dict[str, Any] = {}
    """Only those that are to change; the index remembers the others."""
    refit: bool = False
    repair: bool = False
    """Read every stored object, and rebuild what is damaged. It implies `rehash`."""
    rehash: bool = False
    """Hash every file and read every sidecar, though the file system shows no change."""
    retry_failed: bool = False
    allow_removal: bool = False
    gate: Gate | None = None
    labels: str | None = None
    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] | None = None
    scheduler: str | None = None

    @field_validator("index", mode="before")
    @classmethod
    def _locate_index(cls, index: Any) -> str:
        return locate_index(index)

    @field_validator("sources", "forget", mode="before")
    @classmethod
    def _locate_sources(cls, sources: Any) -> tuple[str, ...]:
        return tuple(dict.fromkeys(locate(source) for source in sources))

    @model_validator(mode="after")
    def _check(self) -> Self:
        Settings().changed(self.settings)
        if self.workers and self.scheduler:
            raise ValueError("give workers or a scheduler, not both")
        if self.scheduler and "@" in self.scheduler:
            raise ValueError("a scheduler's address takes no credentials: configure Dask's TLS")
        if self.index in self.sources:
            raise ValueError("the index cannot be its own source: give it a folder of its own")
        return self

    @property
    def hashes_all(self) -> bool:
        return self.rehash or self.repair

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """A request, or a `UsageError` that names the value at fault."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise UsageError(explain(error)) from None

    @classmethod
    def for_dataset(cls, dataset: Dataset, **changes: Any) -> Self:
        """The run that a catalogue entry describes. Its list of sources is the whole truth."""
        shared = ("index", "sources", "exclude", "limit", "gate", "labels")
        values = {name: getattr(dataset, name) for name in shared}
        settings = {**dataset.settings, **changes.pop("settings", {})}
        return cls.checked(**{**values, "only_these": True, "settings": settings, **changes})


@dataclass(frozen=True)
class Failure:
    path: str
    reason: str


@dataclass(frozen=True)
class Report:
    """``seen == images + skipped + len(failed) - kept``."""

    version: int
    published: bool
    """False if nothing had changed; `version` is then the one that was current already."""
    seen: int
    images: int
    added: int
    changed: int
    moved: int
    removed: int
    extracted: int
    """Images decoded in this run."""
    skipped: int
    unsupported: dict[str, int]
    """How many files there are in each format that is known and not read, such as PDF."""
    failed: tuple[Failure, ...]
    kept: int
    """Failures that are out of reach for now, whose earlier entries stay in the index."""
    refitted: bool
    model: dict[str, int | float]
    recall: float
    seconds: dict[str, float]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)
