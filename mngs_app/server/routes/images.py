"""Browsing: lists of images, and each one's details and pixels."""

import secrets
from typing import Annotated

import numpy as np
from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response

from mngs_app.server.limits import MAX_PREVIEW_SIDE, MAX_THUMBNAILS
from mngs_app.server.responses import IMMUTABLE, Jpeg, Json, page_of
from mngs_app.server.schemas import JSON_ERRORS, WAITING, Details, Id, Images, ImagesQuery
from mngs_app.server.selection import files_in
from mngs_app.server.service import service_of, snapshot_of
from mngs_core.curation import browse
from mngs_core.curation.browse import marked
from mngs_core.search.marks import DISMISS

router = APIRouter(tags=["images"])


class Form(Response):
    media_type = "multipart/form-data"


@router.get("/api/images", response_model=Images, responses=WAITING)
def list_images(request: Request, asked: Annotated[ImagesQuery, Query()]) -> Json:
    """The images that pass a filter: shuffled, or in a cluster the most typical first."""
    snapshot = snapshot_of(request)
    collection, passing = snapshot.index.collection, files_in(snapshot, asked)
    if asked.id:
        known = dict.fromkeys(map(collection.find_row, asked.id))
        rows = np.array([row for row in known if row is not None], int)
        passing &= np.isin(collection.rows_of_files, rows)
        images = browse.list_images(collection, rows, passing)
    else:
        images = snapshot.images(asked)
    marks = collection.marks
    return page_of(
        images,
        asked.offset,
        asked.limit,
        lambda image: vars(image) | marked(marks, image.id),
        files=int(np.count_nonzero(passing)),
        hints=snapshot.hints(asked.where, asked.q),
    )


@router.get("/api/images/{id}", response_model=Details)
def describe_image(request: Request, id: Id) -> Json:
    """The size, properties, cluster, marks and files of one image."""
    snapshot = snapshot_of(request)
    collection, image = snapshot.index.collection, snapshot.index.details(id)
    marks, name = collection.marks, snapshot.cluster_name(image.cluster)
    positions = collection.files_of(collection.row_of(id)).tolist()
    files = [
        vars(file) | {"verdict": marks.verdicts.get(position)}
        for file, position in zip(image.files, positions, strict=False)
    ]
    more = {"files": files, "dismissed": sorted(marks.of(DISMISS, image.id)), "cluster_name": name}
    return Json(vars(image) | marked(marks, image.id) | more)


@router.get("/api/images/{id}/thumbnail", response_class=Jpeg, responses=JSON_ERRORS)
def get_thumbnail(request: Request, id: Id) -> Jpeg:
    """The stored thumbnail, at most 128 pixels a side."""
    return Jpeg(snapshot_of(request, strict=False).index.thumbnail(id), headers=IMMUTABLE)


@router.get("/api/images/{id}/preview", response_class=Jpeg, responses=JSON_ERRORS)
async def get_preview(
    request: Request, id: Id, side: Annotated[int, Query(ge=16, le=MAX_PREVIEW_SIDE)] = 1024
) -> Jpeg:
    """A sharper image from the source file, or the thumbnail if that cannot be read."""
    index = snapshot_of(request, strict=False).index

    def answer() -> Jpeg:
        sharp = index.preview(id, side)
        return Jpeg(sharp, headers=IMMUTABLE) if sharp else Jpeg(index.thumbnail(id))

    return await to_thread.run_sync(answer, limiter=service_of(request).previewing)


@router.get("/api/thumbnails", response_class=Form, responses=JSON_ERRORS)
def get_thumbnails(
    request: Request, id: Annotated[list[Id], Query(min_length=1, max_length=MAX_THUMBNAILS)]
) -> Form:
    """Many thumbnails, as the files of a form under their ids. Unknown ids are left out."""
    index, boundary = snapshot_of(request, strict=False).index, secrets.token_hex(16)
    parts = [
        f'--{boundary}\r\nContent-Disposition: form-data; name="{one}"; filename="{one}.jpg"\r\n'
        "Content-Type: image/jpeg\r\n\r\n".encode()
        + index.thumbnail(one)
        + b"\r\n"
        for one in id
        if index.holds(one)
    ]
    body = b"".join([*parts, f"--{boundary}--\r\n".encode()])
    return Form(body, media_type=f"{Form.media_type}; boundary={boundary}")
