"""The versions, with their changes and the files that they left out."""

import os
from typing import Any, Literal

import pyarrow.compute as pc
from fastapi import APIRouter, HTTPException, Request

from mngs_app.server.responses import IMMUTABLE, Jpeg, Json, page_of
from mngs_app.server.schemas import JSON_ERRORS, Changes, Id, Limit, Number, Offset, Page, Text
from mngs_app.server.service import snapshot_of
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core.errors import CorruptionError
from mngs_core.search.filters.fields import fold
from mngs_core.store import versions
from mngs_core.store.history import CHANGE_KINDS, LeftOut

router = APIRouter(tags=["versions"])


@router.get("/api/versions", response_model=Page[dict[str, Any]])
def list_versions(request: Request, offset: Offset = 0, limit: Limit = 20) -> Json:
    """The versions that are kept, newest first, each as `mngs versions --json` gives it."""
    storage = snapshot_of(request).storage

    def show(number: int) -> dict[str, object]:
        try:
            return versions.read_version(storage, number).summary()
        except CorruptionError:
            return {"version": number, "damaged": True}

    return page_of([*reversed(versions.list_versions(storage))], offset, limit, show)


@router.get("/api/versions/{version}/changes", response_model=Changes)
def list_changes(
    request: Request,
    version: Number,
    kind: Literal["removed", "changed", "moved", "added"] | None = None,
    q: Text = "",
    offset: Offset = 0,
    limit: Limit = 100,
) -> Json:
    """The files that differ from the kept version before this one, and have `q` in their path."""
    snapshot, counts = snapshot_of(request), dict.fromkeys(CHANGE_KINDS, 0)
    if (since := _previous(snapshot, version)) is None:
        return page_of([], offset, limit, since=None, counts=counts)
    changes = snapshot.changes(since, version)
    if part := fold(q.strip()):
        changes = changes.filter(pc.match_substring(changes["text"], part))
    counts |= {one["values"]: one["counts"] for one in changes["kind"].value_counts().to_pylist()}
    if kind:
        changes = changes.filter(pc.field("kind") == kind)

    def show(at: int) -> dict[str, object]:
        [change] = changes.slice(at, 1).to_pylist()
        id, holder = change["id"].hex(), since if change["kind"] == "removed" else version
        held = snapshot.index.holds(id)
        return {
            "kind": change["kind"],
            "path": os.fsdecode(change["path"]),
            "origin": change["origin"] and os.fsdecode(change["origin"]),
            "id": id,
            "held": held,
            "thumbnail": f"api/{'' if held else f'versions/{holder}/'}images/{id}/thumbnail",
        }

    return page_of(range(len(changes)), offset, limit, show, since=since, counts=counts)


@router.get(
    "/api/versions/{version}/images/{id}/thumbnail", response_class=Jpeg, responses=JSON_ERRORS
)
def get_earlier_thumbnail(request: Request, version: Number, id: Id) -> Jpeg:
    """The thumbnail of an image that another kept version holds."""
    snapshot = snapshot_of(request, strict=False)
    _previous(snapshot, version)
    with snapshot.opening:
        index = snapshot.other_version(version)
    return Jpeg(index.thumbnail(id), headers=IMMUTABLE)


@router.get("/api/versions/{version}/left-out", response_model=Page[LeftOut])
def list_left_out(
    request: Request, version: Number, q: Text = "", offset: Offset = 0, limit: Limit = 100
) -> Json:
    """The files that failed, and then those that were skipped, each with its reason."""
    snapshot, part = snapshot_of(request), fold(q.strip())
    _previous(snapshot, version)
    files = snapshot.left_out(version)
    if part:
        files = [file for file in files if part in fold(f"{file.path}\n{file.reason}")]
    return page_of(files, offset, limit)


def _previous(snapshot: IndexSnapshot, version: int) -> int | None:
    """Return the kept version before this one, which must itself be kept."""
    kept = versions.list_versions(snapshot.storage)
    if version not in kept:
        raise HTTPException(404, f"version {version} does not exist, or has been pruned")
    return max((number for number in kept if number < version), default=None)
