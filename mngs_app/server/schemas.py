"""Request and response models. Their names are keys of the OpenAPI description, so they stay."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from mngs_app.server.jobs import JobProgress
from mngs_app.server.limits import (
    MAX_DECISIONS,
    MAX_K,
    MAX_LOOKUP_IDS,
    MAX_PAGE,
    MAX_SEARCH_OFFSET,
    MAX_SELECTED,
    MAX_SETS,
    MAX_TEXT,
)
from mngs_core.curation.browse import ImageDetails, ImageEntry
from mngs_core.curation.marks import Mark
from mngs_core.curation.marks.writing import KINDS
from mngs_core.search.collection import MIN_ID_DIGITS
from mngs_core.search.query_vector import MAX_EXAMPLES
from mngs_core.search.searcher import Hit

Id = Annotated[str, StringConstraints(pattern=rf"^[0-9a-f]{{{MIN_ID_DIGITS},32}}$")]
Number = Annotated[int, Field(ge=0, lt=2**31)]
Offset = Annotated[int, Query(ge=0, lt=2**31, description="How many to skip")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Text = Annotated[str, Query(max_length=MAX_TEXT)]

WAITING: dict[int | str, dict[str, Any]] = {
    202: {"model": JobProgress, "description": "Still being computed: poll again"}
}
# Errors are JSON whatever the route's own media type is.
JSON_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}}
}


class Problem(BaseModel):
    error: str


class Page[Item](BaseModel):
    total: int
    next: int | None = Field(description="The offset of the next page, if there is one")
    results: list[Item]


class Strict(BaseModel):
    """Unknown names are refused, so that a misspelt filter is not ignored."""

    model_config = ConfigDict(extra="forbid")


class Filtered(BaseModel):
    where: str | None = Field(None, description="A filter", examples=["width > 50"])
    q: str | None = Field(
        None, max_length=MAX_TEXT, description="Words of a file's path or metadata, or a filter"
    )


class Scope(Filtered):
    cluster: Number | None = None
    level: Number | None = Field(None, description="The level of `cluster`")
    component: Number | None = None


class ImagesQuery(Scope):
    id: list[Id] = Field([], max_length=MAX_LOOKUP_IDS, description="Only these, in this order")
    offset: Offset = 0
    limit: Limit = 60


class Subset(Scope, Strict):
    """The files that meet all of these conditions."""

    issue: str | None = Field(None, description="Its open findings in /api/audit")
    labels: str | None = Field(None, description="As for /api/audit")
    duplicates: bool = Field(True, description="As for /api/audit")


class IdsQuery(Subset):
    pin: str | None = None


class Selection(Filtered, Strict):
    """The files of `ids`, `paths` and `sets` that pass `where` and `q`."""

    ids: list[Id] = Field([], max_length=MAX_SELECTED)
    paths: list[str] = Field([], max_length=MAX_SELECTED)
    sets: list[Subset] = Field([], max_length=MAX_SETS)


class Ids(BaseModel):
    total: int
    ids: list[str]


class Download(Strict):
    selection: Selection
    format: Literal["txt", "csv", "zip"]


class Ordered(BaseModel):
    url: str = Field(description="Relative to the page")
    name: str
    files: int
    bytes: int = Field(description="Of the selected files")


class NewMark(Strict):
    kind: Literal[*KINDS, "accept"]  # type: ignore[valid-type]
    value: str | None = None
    selection: Selection


class NewMarks(Strict):
    marks: list[NewMark] = Field(min_length=1, max_length=MAX_DECISIONS)


class Undo(Strict):
    batch: Number


class Written(BaseModel):
    batch: int = Field(description="The number by which to undo it")
    marks_revision: int
    files: int


class MarkList(Page[Mark]):
    marks_revision: int


class Search(Filtered, Strict):
    id: Id | None = Field(None, description="An indexed image, by its id or a prefix of it")
    text: str | None = Field(None, max_length=MAX_TEXT, description="Words, if a view reads them")
    like: list[Id] = Field([], max_length=MAX_EXAMPLES, description="More examples")
    unlike: list[Id] = Field([], max_length=MAX_EXAMPLES, description="Examples to avoid")
    upload: Id | None = Field(None, description="The key that /api/uploads gave")
    weights: str | None = Field(None, description="The views' shares", examples=["color=3"])
    ranking: str | None = Field(None, description="One of those that /api/index lists")
    min_score: float | None = Field(None, ge=-2, le=1, description="The least score of a hit")
    collapse: bool = Field(False, description="Fold edited copies into their best hit")
    marks: bool = Field(False, description="Give each hit its marked `label` and `tags`")
    k: int = Field(10, ge=1, le=MAX_K, description="How many hits")
    offset: int = Field(0, ge=0, le=MAX_SEARCH_OFFSET, description="How many hits to skip")


class Answer(BaseModel):
    query: str
    results: list[Hit]
    next: int | None = Field(description="The offset of the next page, if there may be one")
    truncated: bool = Field(description="More may match, but a search goes no deeper")
    hints: list[str] = Field(description="What the filter may have meant")


class Uploaded(BaseModel):
    upload: str = Field(description="The hash of its bytes")
    name: str
    preview: str


class Picture(ImageEntry):
    """An image, under the path of one of its `file_count` files."""


@dataclass(frozen=True)
class MarkedPicture(Picture):
    label: str | None
    tags: list[str]


class Images(Page[MarkedPicture]):
    files: int = Field(description="More than `total` where files have equal bytes")
    hints: list[str] = Field(description="What the filter may have meant")


@dataclass(frozen=True)
class Details(ImageDetails):
    """An image, with the first of its `file_count` files. Each also has its `verdict`."""

    label: str | None
    tags: list[str]
    dismissed: list[str]
    cluster_name: str


class Choice(BaseModel):
    value: str
    count: int | None = Field(description="Null for an issue that has not been looked for yet")
    where: str = Field(description="The filter that picks it")


class Suggestion(BaseModel):
    kind: Literal["filter", "name", "words", "none"]
    where: str | None
    files: int
    picks: list[Choice] = Field(description="Each also names its `field`")
    problem: str | None


class IssueSummary(BaseModel):
    issue: str
    meaning: str
    total: int
    open: int = Field(description="Neither dismissed nor settled by a mark")
    examples: list[str]


class AuditSummary(BaseModel):
    files: int
    flagged: int
    issues: list[IssueSummary]
    classes: dict[str, int] = Field(description="The files of the largest classes")
    notes: list[str]


@dataclass(frozen=True)
class Finding(Picture):
    label: str | None
    suggested: str | None
    group: int | None
    state: Literal["open", "settled", "dismissed"]
    marked_label: str | None
    tags: list[str]


class Issues(BaseModel):
    issues: list[str] | None


class Component(BaseModel):
    component: int
    size: int
    example: str


class ClusterSummary(BaseModel):
    cluster: int
    size: int
    components: list[Component]
    examples: list[str] = Field(description="Ids of its most typical images")
    name: str
    title: str = Field(description="The name with its evidence")
    named_by: str | None
    matching: int | None
    level: int
    parent: int | None


class Clusters(Page[ClusterSummary]):
    level: int
    levels: list[int] = Field(description="The number of clusters at each level")
    fit: str


class Atlas(BaseModel):
    """Image i lies in the cell (columns[i], lines[i]) of a grid."""

    width: int
    height: int
    total: int = Field(description="More than there are ids, if these are a sample")
    ids: list[str]
    columns: list[int]
    lines: list[int]
    clusters: list[int]
    components: list[int]
    layout: str = Field(description="While it is the same, an image stays in its cell")


class Change(BaseModel):
    kind: str
    path: str
    origin: str | None = Field(description="Where a moved file was")
    id: str
    held: bool = Field(description="Whether the version being served has the image")
    thumbnail: str = Field(description="Its address, relative to the page")


class Changes(Page[Change]):
    since: int | None = Field(description="The kept version before this one")
    counts: dict[str, int]


class Version(BaseModel):
    version: int
    pin: str = Field(description="Send it as `Index-Pin` to stay with this version")
    identity: str = Field(description="The same for all versions of one index")


class About(Version):
    name: str
    newest: Version
    marks_revision: int
    read_only: bool
    images: int = Field(description="The indexed files")
    distinct_images: int = Field(description="Files with equal bytes count once")
    fit: str = Field(description="It changes when a refit numbers the clusters anew")
    levels: list[int] = Field(description="The number of clusters at each level")
    level: int = Field(description="That of the index's own clusters")
    issues: dict[str, str]
    roots: list[str] = Field(description="The folders that the sources' paths start from")
    views: list[str]
    weights: dict[str, float]
    rankings: list[str] = Field(description="The default comes first")
    text: bool = Field(description="Whether it can be searched by words")
    columns: list[str] = Field(description="What a filter can ask about")
    labels: list[str] = Field(description="Those of them that may hold labels")
    limits: dict[str, int]


class Health(BaseModel):
    status: str = Field(description="ok, or the first that holds of failing, stale and incomplete")
    last_success: str | None = Field(description="When an update last succeeded")
    last_failure: str | None = Field(description="When an update or maintenance last failed")
    staleness_seconds: int = Field(description="Since the index was last known to be up to date")
    failing: bool = Field(description="No success has followed the last failure")
    stale: bool = Field(description="The schedule should have brought a success by now")
    unreachable: int = Field(description="Files or folders that the last update could not reach")
    version: int
    current: bool = Field(description="False while the newest version cannot be opened")
