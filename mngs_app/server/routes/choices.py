"""Help with asking: the values to pick from, and what a search box's text stands for."""

from contextlib import suppress
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Query, Request

from mngs_app.server.audit import OPEN
from mngs_app.server.jobs import JobPending
from mngs_app.server.limits import MAX_TEXT
from mngs_app.server.responses import Json, page_of
from mngs_app.server.schemas import WAITING, Choice, Limit, Offset, Page, Suggestion, Text
from mngs_app.server.served_index import NEED_COPIES
from mngs_app.server.service import snapshot_of
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core.curation.facets import Facet
from mngs_core.curation.typed_text import filter_for, is_filter
from mngs_core.errors import UsageError
from mngs_core.search.filters.fields import fold
from mngs_core.search.issues import ISSUE, ISSUES
from mngs_core.search.query import text_view

PICKS_OF_A_FIELD = 4

router = APIRouter(tags=["choices"], responses=WAITING)


@router.get("/api/facets/{field}", response_model=Page[Choice])
def list_facets(
    request: Request,
    field: Literal["folder", "label", "tag", "date", "issue"],
    contains: Text = "",
    where: str | None = None,
    q: Text = "",
    offset: Offset = 0,
    limit: Limit = 100,
) -> Json:
    """The values that contain a text, counted over the files that pass `where` and `q`."""
    snapshot = snapshot_of(request)
    if field == ISSUE:
        with suppress(JobPending):  # so that the counts are there the next time
            _ = snapshot.audit_so_far() or snapshot.audit(None, duplicates=False)
    found = _choices(snapshot, field, contains, snapshot.filter(where, q))
    return page_of(found, offset, limit, _shown)


@router.get("/api/suggest", response_model=Suggestion)
def suggest(request: Request, q: Annotated[str, Query(max_length=MAX_TEXT)]) -> Json:
    """What a search box's text stands for: a filter, files by their name, or words."""
    snapshot, text = snapshot_of(request), q.strip()
    index = snapshot.index
    answer: dict[str, object] = {
        "kind": "none",
        "where": None,
        "files": 0,
        "picks": [],
        "problem": None,
    }
    if not text:
        return Json(answer)
    answer["picks"] = [
        {"field": field, **_shown(choice)}
        for field in ("folder", "label", "tag", ISSUE)
        for choice in _choices(snapshot, field, text, None)[:PICKS_OF_A_FIELD]
    ]
    where = filter_for(index.collection, index.filter_fields, text)
    kind = "filter" if is_filter(index.filter_fields, text) else "name"
    try:
        files = int(index.matches(where).sum())
    except UsageError as error:
        return Json(answer | {"problem": str(error).removeprefix("where: ")})
    if files or kind == "filter":
        return Json(answer | {"kind": kind, "where": where, "files": files})
    if text_view(index.manifest):
        return Json(answer | {"kind": "words"})
    return Json(answer | {"problem": _why_nothing(snapshot, text)})


def _choices(snapshot: IndexSnapshot, field: str, part: str, where: str | None) -> list[Facet]:
    found = _issues(snapshot, where) if field == ISSUE else snapshot.facets(field, where)
    part = fold(part.strip())
    return [one for one in found if part in fold(one.value)] if part else found


def _issues(snapshot: IndexSnapshot, where: str | None) -> list[Facet]:
    counts, collection = dict.fromkeys(ISSUES, -1), snapshot.index.collection
    if ready := snapshot.audit_so_far():
        (audit, has_copies), marks = ready, collection.marks
        passing = snapshot.index.matches(where or "")
        for issue, listed in audit.issues.items():
            if has_copies or issue not in NEED_COPIES:
                is_open = audit.states(issue, collection, marks) == OPEN
                counts[issue] = int(np.count_nonzero(is_open & passing[listed.files]))
    return [Facet(issue, count, ISSUE) for issue, count in counts.items()]


def _shown(choice: Facet) -> dict[str, object]:
    count = choice.count if choice.count >= 0 else None
    meaning = {"meaning": ISSUES[choice.value]} if choice.field == ISSUE else {}
    return {"value": choice.value, "count": count, "where": choice.where, **meaning}


def _why_nothing(snapshot: IndexSnapshot, text: str) -> str:
    if any(sign in text for sign in "=<>"):  # it was meant as a filter
        try:
            snapshot.index.matches(text)
        except UsageError as error:
            return str(error).removeprefix("where: ")
    return f"no file has {text[:200]!r} in its path, label, tags or metadata"
