"""The groups of copies as `mngs duplicates` lists them, and the keep-list."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response

from mngs_app.server.duplicate_schemas import Duplicates, Member, Verdicts
from mngs_app.server.responses import Json, page_of
from mngs_app.server.schemas import WAITING, Limit, Number, Offset, Page
from mngs_app.server.service import snapshot_of
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core.curation.duplicates import Copy, Group, write_keep_list
from mngs_core.curation.duplicates.groups import MARKED_DROP
from mngs_core.errors import UsageError

COPIES_SHOWN = 5
_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}

router = APIRouter(tags=["duplicates"], responses=WAITING)


@router.get("/api/duplicates", response_model=Duplicates)
def list_duplicates(
    request: Request,
    similar: bool = False,
    companions: bool = False,
    offset: Offset = 0,
    limit: Limit = 24,
) -> Json:
    """Groups of copies, largest first, each with the file to keep."""
    snapshot = snapshot_of(request)
    revision = snapshot.index.marks_revision
    groups = snapshot.duplicates(revision, similar, companions)

    def show(number: int) -> dict[str, object]:
        group = groups[number]
        keep: dict[str, object] = {
            "path": group.keep,
            "id": group.keep_id,
            "kind": None,
            "score": None,
        }
        drop = group.keep in snapshot.marked_drop(revision)
        keep |= {"drop": drop, "why": MARKED_DROP if drop else None}
        return {
            "group": number,
            "keep": {**keep, **_sizes(snapshot, group.keep_id)},
            "copy_count": len(group.copies),
            "copies": [_member(snapshot, copy) for copy in group.copies[:COPIES_SHOWN]],
        }

    about = {
        "version": snapshot.index.version,
        "marks_revision": revision,
        "copy_count": sum(len(group.copies) for group in groups),
    }
    return page_of(range(len(groups)), offset, limit, show, **about)


@router.get("/api/duplicates/{group}/copies", response_model=Page[Member])
def list_copies(
    request: Request,
    group: Number,
    similar: bool = False,
    companions: bool = False,
    version: Number | None = None,
    marks_revision: Number | None = None,
    offset: Offset = 0,
    limit: Limit = 60,
) -> Json:
    """All the copies in one group. Groups are numbered anew after each version and mark."""
    snapshot = snapshot_of(request)
    groups = _groups(snapshot, similar, companions, version, marks_revision)
    if group >= len(groups):
        raise HTTPException(404, f"there is no group {group}")
    return page_of(groups[group].copies, offset, limit, lambda copy: _member(snapshot, copy))


@router.post(
    "/api/duplicates/keep-list",
    responses={200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}},
)
def export_keep_list(
    request: Request,
    verdicts: Verdicts,
    similar: bool = False,
    companions: bool = False,
    version: Number | None = None,
    marks_revision: Number | None = None,
    format: Literal["csv", "parquet"] = "csv",
) -> Response:
    """Every file that remains after the review. Nothing is deleted, or changed."""
    snapshot = snapshot_of(request)
    keep, drop = set(verdicts.keep), set(verdicts.drop)
    groups = [
        _review(group, keep, drop)
        for group in _groups(snapshot, similar, companions, version, marks_revision)
    ]
    with tempfile.TemporaryDirectory(prefix="mngs-") as folder:
        path = Path(folder, f"keep-list.{format}")
        write_keep_list(snapshot.index, groups, path)
        headers = {"Content-Disposition": f'attachment; filename="{path.name}"'}
        return Response(path.read_bytes(), headers=headers, media_type=_MEDIA_TYPES[format])


def _groups(
    snapshot: IndexSnapshot,
    similar: bool,
    companions: bool,
    version: int | None,
    marks_revision: int | None,
) -> list[Group]:
    if version not in (None, snapshot.index.version):
        now = f"version {snapshot.index.version} is being served, not {version}"
        raise HTTPException(409, f"{now}: review its duplicates first")
    if marks_revision not in (None, revision := snapshot.index.marks_revision):
        raise HTTPException(409, "the marks have changed: reload the duplicates first")
    return snapshot.duplicates(revision, similar, companions)


def _review(group: Group, keep: set[str], drop: set[str]) -> Group:
    """Return the group with the reviewer's verdicts in place of the suggested ones."""
    copies = [
        replace(copy, drop=copy.path not in keep and (copy.drop or copy.path in drop))
        for copy in group.copies
    ]
    if group.keep not in drop:
        return replace(group, copies=tuple(copies))
    # A link would be left pointing at nothing.
    heir = next((one for one in copies if not one.drop and not os.path.islink(one.path)), None)
    if heir is None:
        raise UsageError(f"to drop {group.keep}, keep a copy of it that is no link")
    former = Copy(group.keep, group.keep_id, heir.kind, heir.score, True, "the reviewer chose so")
    return Group(heir.path, heir.id, (*copies, former))


def _member(snapshot: IndexSnapshot, copy: Copy) -> dict[str, object]:
    return vars(copy) | _sizes(snapshot, copy.id)


def _sizes(snapshot: IndexSnapshot, id: str) -> dict[str, object]:
    collection = snapshot.index.collection
    row = collection.row_of(id)
    sides = {name: collection.contents[name][row].as_py() for name in ("width", "height")}
    return sides | {"size": collection.files["size"][collection.files_of(row)[0]].as_py()}
