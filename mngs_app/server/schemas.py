"""Request and response models. Their names are keys of the OpenAPI description, so they stay."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from mngs_app.server.jobs import JobProgress
from mngs_app.server.limits import MAX_K, MAX_PAGE, MAX_SEARCH_OFFSET, MAX_TEXT
from mngs_core.curation.browse import ImageDetails, ImageEntry
from mngs_core.search.collection import MIN_ID_DIGITS
from mngs_core.search.query_vector import MAX_EXAMPLES
from mngs_core.search.searcher import Hit

Id = Annotated[str, StringConstraints(pattern=rf"^[0-9a-f]{{{MIN_ID_DIGITS},32}}$")]
Number = Annotated[int, Field(ge=0, lt=2**31)]
Offset = Annotated[int, Query(ge=0, lt=2**31, description="How many to skip")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]

WAITING: dict[int | str, dict[str, Any]] = {
    202: {"model": JobProgress, "description": "Still being computed: poll again"}
}


class Problem(BaseModel):
    error: str


class Page[Item](BaseModel):
    total: int
    next: int | None = Field(description="The offset of the next page, if there is one")
    results: list[Item]


class Search(BaseModel):
    """Unknown names are refused, so that a misspelt filter is not ignored."""

    model_config = ConfigDict(extra="forbid")

    id: Id | None = Field(None, description="An indexed image, by its id or a prefix of it")
    text: str | None = Field(None, max_length=MAX_TEXT, description="Words, if a view reads them")
    like: list[Id] = Field([], max_length=MAX_EXAMPLES, description="More examples")
    unlike: list[Id] = Field([], max_length=MAX_EXAMPLES, description="Examples to avoid")
    where: str | None = Field(None, description="A filter", examples=["width > 50"])
    weights: str | None = Field(None, description="The views' shares", examples=["color=3"])
    ranking: str | None = Field(None, description="One of those that /api/index lists")
    min_score: float | None = Field(None, ge=-2, le=1, description="The least score of a hit")
    collapse: bool = Field(False, description="Fold edited copies into their best hit")
    k: int = Field(10, ge=1, le=MAX_K, description="How many hits")
    offset: int = Field(0, ge=0, le=MAX_SEARCH_OFFSET, description="How many hits to skip")


class Answer(BaseModel):
    query: str
    results: list[Hit]


class Picture(ImageEntry):
    """An image, under the path of one of its `file_count` files."""


class Details(ImageDetails):
    """An image, with the first of its `file_count` files."""


class Component(BaseModel):
    component: int
    size: int
    example: str


class ClusterSummary(BaseModel):
    cluster: int
    size: int
    components: list[Component]
    examples: list[str] = Field(description="Ids of its most typical images")


class Atlas(BaseModel):
    """Image i lies in the cell (columns[i], lines[i]) of a grid."""

    width: int
    height: int
    total: int = Field(description="More than there are ids, if these are a sample")
    ids: list[str]
    columns: list[int]
    lines: list[int]
    clusters: list[int]


class Member(BaseModel):
    path: str
    id: str
    kind: str | None = Field(description="How it relates to the file to keep; null for that one")
    score: float | None
    drop: bool = Field(description="Whether it is left off the keep-list by default")
    why: str | None
    width: int
    height: int
    size: int


class DuplicateGroup(BaseModel):
    group: int
    keep: Member
    copy_count: int
    copies: list[Member] = Field(description="The first of them")


class Duplicates(Page[DuplicateGroup]):
    version: int
    marks_revision: int
    copy_count: int


class Verdicts(BaseModel):
    """Where the reviewer differs from the suggestion. Paths in no group are ignored."""

    model_config = ConfigDict(extra="forbid")

    keep: list[str] = Field([], description="Copies to keep")
    drop: list[str] = Field([], description="Files that were suggested for keeping")


class Change(BaseModel):
    kind: str
    path: str
    origin: str | None = Field(description="Where a moved file was")


class Changes(Page[Change]):
    since: int | None = Field(description="The kept version before this one")


class About(BaseModel):
    name: str
    version: int
    images: int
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
