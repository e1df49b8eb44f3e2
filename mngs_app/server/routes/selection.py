"""Selections: their ids, and taking them away."""

import secrets
from typing import Annotated

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import StreamingResponse

from mngs_app.output import format_bytes
from mngs_app.server.downloads import FORMATS
from mngs_app.server.limits import MAX_SELECTED, MAX_ZIP_BYTES, MAX_ZIP_FILES
from mngs_app.server.responses import Json
from mngs_app.server.schemas import (
    JSON_ERRORS,
    WAITING,
    Download,
    Ids,
    IdsQuery,
    Ordered,
)
from mngs_app.server.selection import files_in, ids_of, selected_files
from mngs_app.server.service import service_of, snapshot_of
from mngs_core.errors import UsageError
from mngs_core.index import Index

router = APIRouter(tags=["selection"], responses=WAITING)


@router.get("/api/ids", response_model=Ids)
def list_ids(request: Request, subset: Annotated[IdsQuery, Query()]) -> Json:
    """The ids of all the images that meet the conditions."""
    snapshot = snapshot_of(request)
    collection, files = snapshot.index.collection, np.flatnonzero(files_in(snapshot, subset))
    if (total := _count_images(snapshot.index, files)) > MAX_SELECTED:
        raise UsageError(f"{total:,} images match, and at most {MAX_SELECTED:,} can be selected")
    return Json({"total": total, "ids": ids_of(collection, files)})


@router.post("/api/downloads", response_model=Ordered)
def order_download(request: Request, download: Download) -> Json:
    """Check a download against the limits, and give the address from which it is streamed."""
    snapshot, waiting = snapshot_of(request), service_of(request).downloads
    index, files = snapshot.index, selected_files(snapshot, download.selection)
    size = _bytes(index, files)
    if not len(files):
        raise UsageError("the selection holds no file")
    if download.format == "zip" and (len(files) > MAX_ZIP_FILES or size > MAX_ZIP_BYTES):
        raise UsageError(
            f"a zip holds at most {MAX_ZIP_FILES:,} files and {format_bytes(MAX_ZIP_BYTES)}, and "
            f"these are {len(files):,} and {format_bytes(size)}: download their list instead"
        )
    name, key = f"selection.{download.format}", secrets.token_hex(16)
    waiting.put(key, (snapshot.pin, download.format, files))
    waiting.expire()
    return Json({"url": f"api/downloads/{key}", "name": name, "files": len(files), "bytes": size})


@router.get(
    "/api/downloads/{key}",
    response_class=StreamingResponse,
    responses={200: {"content": {kind: {} for kind, _ in FORMATS.values()}}, **JSON_ERRORS},
)
def get_download(request: Request, key: str) -> StreamingResponse:
    """A download that was ordered in the last five minutes."""
    service = service_of(request)
    service.downloads.expire()
    if not (ordered := service.downloads.get(key)):
        raise HTTPException(404, "this download has expired: ask for it again")
    pin, format, files = ordered
    media_type, pieces = FORMATS[format]
    headers = {"Content-Disposition": f'attachment; filename="selection.{format}"'}
    index = service.watcher.pinned(pin).index
    return StreamingResponse(pieces(index, files), headers=headers, media_type=media_type)


def _count_images(index: Index, files: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(index.collection.rows_of_files[files])))


def _bytes(index: Index, files: np.ndarray) -> int:
    return int(index.column("size").to_numpy()[files].sum())
