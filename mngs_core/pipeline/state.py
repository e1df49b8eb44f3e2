"""The handle that the stages pass along: names of stored things, never their arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from mngs_core.pipeline.request import Failure, Request
from mngs_core.settings import Settings
from mngs_core.store.bundle import Bundle
from mngs_core.store.manifest import Counts, Manifest, Model, Part, Segment, Source, Tuning, View
from mngs_core.store.runs import Workspace
from mngs_core.store.storage import open_storage
from mngs_core.store.storage.base import Storage


@dataclass(frozen=True)
class Baseline:
    """What a run starts from, and how much of that it can use."""

    version: int
    """The number to publish under."""
    base: Manifest | None
    settings: Settings
    views: tuple[View, ...]
    exclude: tuple[str, ...]
    segments: tuple[Segment, ...] = ()
    """The base's segments that are whole and hold the wanted views."""
    parts: tuple[Part, ...] = ()
    """The base's parts, unless anything that they rest on is lost."""
    files_whole: bool = False
    damaged: bool = False

    @property
    def model_is_current(self) -> bool:
        """Whether the base's model is whole, and was fitted with the wanted settings."""
        return bool(self.base and self.parts and self.base.settings == self.settings)

    @property
    def width(self) -> int:
        return sum(view.width for view in self.views)


@dataclass(frozen=True, repr=False)
class RunState:
    """Each stage returns a copy with its own fields set. Once `finished`, the rest do nothing."""

    request: Request
    seconds: dict[str, float] = field(default_factory=dict)
    finished: bool = False

    # scan
    baseline: Baseline = field(default=None)  # type: ignore[assignment]
    workspace: Workspace = field(default=None)  # type: ignore[assignment]
    sources: tuple[Source, ...] = ()
    vanished: tuple[str, ...] = ()
    out_of_reach: tuple[Failure, ...] = ()
    scratch: dict[str, Bundle] = field(default_factory=dict)

    # extract
    segments: tuple[Segment, ...] = ()
    counts: Counts = field(default=None)  # type: ignore[assignment]
    failed: tuple[Failure, ...] = ()
    extracted: int = 0
    refit: bool = False

    # fuse, factorize, mix, merge
    model: Model = field(default=None)  # type: ignore[assignment]
    blocks: dict[str, tuple[Bundle, ...]] = field(default_factory=dict)

    # encode
    parts: tuple[Part, ...] = ()
    tuning: Tuning = field(default=None)  # type: ignore[assignment]

    # publish
    published: Manifest | None = None

    def __repr__(self) -> str:
        return f"Run({self.request.index!r})"

    @property
    def storage(self) -> Storage:
        return open_storage(self.request.index)

    @property
    def settings(self) -> Settings:
        return self.baseline.settings

    @property
    def fitted(self) -> int:
        """The size of the fit set."""
        return int(self.model.facts["fitted"])

    def with_artifacts(self, pieces: Mapping[str, Mapping[str, Any]], **facts: float) -> Self:
        """Store more pieces of the model."""
        stored = {name: self.workspace.write("models", items) for name, items in pieces.items()}
        update = {"pieces": self.model.pieces | stored, "facts": self.model.facts | facts}
        return replace(self, model=self.model.model_copy(update=update))
