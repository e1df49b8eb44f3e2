"""The results that the stages hand on. They name stored objects, and never hold their arrays.

Each result extends the one before it:

    RunState -scan-> Scanned -extract-> Extracted -fuse...merge-> Modelled -encode-> Encoded

`publish` returns `Finished`, as do `scan` and `extract` when nothing has changed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from mngs_core.encoding.features import packing_for
from mngs_core.models.mngs.tree import ClusterTree
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.request import Failure, Request
from mngs_core.settings import Settings
from mngs_core.store.bundle import Bundle
from mngs_core.store.manifest import (
    Counts,
    Manifest,
    Model,
    Part,
    PropertyTable,
    Segment,
    Source,
    Tuning,
    View,
)
from mngs_core.store.packing import Packing
from mngs_core.store.runs import Workspace
from mngs_core.store.storage import open_storage
from mngs_core.store.storage.base import Storage


@dataclass(frozen=True)
class Baseline:
    """The version that a run builds on, and how much of it the run can use."""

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
    properties: tuple[PropertyTable, ...] = ()
    """The base's property tables that are whole."""
    files_whole: bool = False
    damaged: bool = False

    @property
    def model_is_current(self) -> bool:
        """Whether the base's model is whole, and was fitted with the wanted settings."""
        return bool(self.base and self.parts and self.base.settings == self.settings)

    @property
    def packing(self) -> Packing:
        """The base's packing lasts as long as its views, so that its segments can stay."""
        if self.base and self.base.views == self.views:
            return self.base.packing
        return packing_for(self.views, exact=self.settings.paper)

    @property
    def width(self) -> int:
        return sum(view.width for view in self.views)


@dataclass(frozen=True)
class FileSummary:
    """What became of the files that a run saw."""

    counts: Counts
    unsupported: dict[str, int]
    failed: tuple[Failure, ...]
    out_of_reach: tuple[Failure, ...]
    extracted: int
    """Images that were decoded."""


@dataclass(frozen=True)
class RunState:
    request: Request
    seconds: dict[str, float] = field(default_factory=dict, kw_only=True)

    @property
    def storage(self) -> Storage:
        return open_storage(self.request.index)


@dataclass(frozen=True)
class Listed(RunState):
    """The sources have been listed, and nothing has been written."""

    baseline: Baseline
    sources: tuple[Source, ...]
    vanished: tuple[str, ...]
    """Sources that are gone. Whether they were renamed shows once all files are read."""
    out_of_reach: tuple[Failure, ...]

    @property
    def settings(self) -> Settings:
        return self.baseline.settings


@dataclass(frozen=True)
class Scanned(Listed):
    workspace: Workspace
    listing: Bundle
    """The ``files`` table, in which the unread files are pending."""
    known_ids: Bundle
    """The ids whose features are stored: ``complete``, or ``lacking`` properties."""


@dataclass(frozen=True)
class Extracted(Scanned):
    tables: Bundle
    """The next version's ``files``, and its ``contents`` with their places in `segments`."""
    segments: tuple[Segment, ...]
    properties: tuple[PropertyTable, ...]
    summary: FileSummary
    kept_model: Model | None
    """The base's model, unless a new one has to be fitted."""
    may_hold_removed: bool = field(kw_only=True)
    """Whether any of the `segments` can have a content that no file has."""
    distillation: Bundle | None = field(default=None, kw_only=True)
    superseded: tuple[Segment, ...] = field(default=(), kw_only=True)
    """The shards' segments, if they have been written again with the `light` view."""

    @property
    def refit(self) -> bool:
        return self.kept_model is None


@dataclass(frozen=True)
class Modelled(Extracted):
    model: Model
    backend: ModelBackend | None = field(default=None, kw_only=True)
    """The fit that is under way, if the model is new."""

    @property
    def fitted(self) -> int:
        """The size of the fit set."""
        return int(self.model.facts["fitted"])

    def with_artifacts(self, pieces: Mapping[str, Mapping[str, Any]], **facts: float) -> Self:
        """Store more fitted arrays with the model."""
        stored = {name: self.workspace.write("models", items) for name, items in pieces.items()}
        update = {"pieces": self.model.pieces | stored, "facts": self.model.facts | facts}
        return replace(self, model=self.model.model_copy(update=update))


@dataclass(frozen=True)
class Encoded(Modelled):
    parts: tuple[Part, ...]
    tuning: Tuning


@dataclass(frozen=True)
class Finished(RunState):
    """The remaining stages pass this on unchanged."""

    manifest: Manifest
    summary: FileSummary
    published: bool = False
    refitted: bool = False


class ModelBackend(Protocol):
    """How MNGS or LRNTF is fitted. An instance names the blocks that its `fuse` stored."""

    @staticmethod
    def view_names(chosen: tuple[str, ...]) -> tuple[str, ...]:
        """Return the views to store, given those that the user chose."""

    @staticmethod
    def scratch_bytes(settings: Settings, n_fitted: int, width: int) -> int:
        """Return the size of the blocks that `fuse` stores."""

    @classmethod
    def fuse(cls, run: Modelled, executor: Executor) -> Self:
        """Compare the fit set with itself, block by block."""

    def factorize(self, run: Modelled, executor: Executor) -> Modelled:
        """Add the fit set's codes to the model."""

    def mix(self, run: Modelled) -> Modelled:
        """Add the components to the model."""

    def merge(self, run: Modelled) -> tuple[np.ndarray, ClusterTree | None]:
        """Return each component's cluster, and the tree that these are a cut of, if any."""

    @staticmethod
    def restrict(run: Modelled, kept: np.ndarray) -> Modelled:
        """Cut the fitted arrays down to the `kept` rows, which `model.fit_set` already is."""
