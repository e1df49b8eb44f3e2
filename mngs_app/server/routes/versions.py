"""The versions, with their changes and the files that they left out."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request

from mngs_app.server.responses import Json, page_of
from mngs_app.server.schemas import Changes, Limit, Number, Offset, Page
from mngs_app.server.service import snapshot_of
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core.errors import CorruptionError
from mngs_core.store import versions
from mngs_core.store.history import LeftOut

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
def list_changes(request: Request, version: Number, offset: Offset = 0, limit: Limit = 100) -> Json:
    """The files that differ from the kept version before this one."""
    snapshot = snapshot_of(request)
    since = _previous(snapshot, version)
    changes = [] if since is None else snapshot.changes(since, version)
    names = ("kind", "path", "origin")
    return page_of(
        changes, offset, limit, lambda change: dict(zip(names, change, strict=True)), since=since
    )


@router.get("/api/versions/{version}/left-out", response_model=Page[LeftOut])
def list_left_out(
    request: Request, version: Number, offset: Offset = 0, limit: Limit = 100
) -> Json:
    """The files that failed, and then those that were skipped, each with its reason."""
    snapshot = snapshot_of(request)
    _previous(snapshot, version)
    return page_of(snapshot.left_out(version), offset, limit)


def _previous(snapshot: IndexSnapshot, version: int) -> int | None:
    """Return the kept version before this one, which must itself be kept."""
    kept = versions.list_versions(snapshot.storage)
    if version not in kept:
        raise HTTPException(404, f"version {version} does not exist, or has been pruned")
    return max((number for number in kept if number < version), default=None)
