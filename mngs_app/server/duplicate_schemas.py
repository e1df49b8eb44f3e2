"""The models of duplicate groups and their review. As in `schemas`, their names stay."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from mngs_app.server.schemas import Page, Strict


class GroupedFile(BaseModel):
    path: str
    id: str
    kind: str | None = Field(description="How it relates to the best file; null for that one")
    score: float | None
    why: str | None
    width: int
    height: int
    size: int


class Member(GroupedFile):
    drop: bool = Field(description="Whether it is left off the keep-list by default")


class DuplicateGroup(BaseModel):
    group: int
    keep: Member
    copy_count: int
    copies: list[Member] = Field(description="The first of them")


class Duplicates(Page[DuplicateGroup]):
    version: int
    marks_revision: int
    copy_count: int


class Verdicts(Strict):
    """Where the reviewer differs from the suggestion. Paths in no group are ignored."""

    keep: list[str] = Field([], description="Copies to keep")
    drop: list[str] = Field([], description="Files that were suggested for keeping")


class ReviewedFile(GroupedFile):
    keep: bool = Field(description="False if `mngs clean` drops it")
    format: str


class ReviewedGroup(BaseModel):
    id: str = Field(description="One of its images, by which to name it")
    state: Literal["open", "reviewed", "distinct"]
    file_count: int
    image_count: int
    kept: int
    dropped_bytes: int


class ListedGroup(ReviewedGroup):
    files: list[ReviewedFile] = Field(description="The first of them")


class ReviewPage(Page[ListedGroup]):
    marks_revision: int
    groups: int
    open: int
    copies: int
    related: int = Field(description="Similar images and companions, which are no copies")
    dropped: int
    dropped_bytes: int


class ComparedFile(ReviewedFile):
    label: str | None
    tags: list[str]
    verdict: str | None
    modified: str | None
    metadata: dict[str, Any]
    properties: dict[str, Any]
    best_because: list[str] = Field(description="What speaks for the best file, against this one")


class ComparedGroup(ReviewedGroup):
    before: str | None = Field(description="The id of the group that is listed before it")
    after: str | None


class ComparedFiles(Page[ComparedFile]):
    group: ComparedGroup


class GroupDecision(Strict):
    decision: Literal["keep", "drop", "reviewed", "keep_all", "distinct", "reopen"]
    path: str | None = Field(None, description="The file to keep or drop")


class CleaningPlan(BaseModel):
    files: int = Field(description="Those that would be moved, with their sidecars")
    bytes: int
    unmoved: int = Field(description="Dropped files that cannot be moved")
    command: str
