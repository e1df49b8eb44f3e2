"""Browsing: the images, their clusters and their map."""

import secrets
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response

from mngs_app.server import tasks
from mngs_app.server.limits import MAX_PAGE, MAX_PREVIEW_SIDE, MAX_THUMBNAILS
from mngs_app.server.responses import Json, page_of
from mngs_app.server.schemas import (
    WAITING,
    Atlas,
    ClusterSummary,
    Details,
    Id,
    Limit,
    Number,
    Offset,
    Page,
    Picture,
)
from mngs_app.server.service import service_of, snapshot_of
from mngs_core.curation.clusters import Cluster

# An id is a hash of the bytes, so its image never changes.
IMMUTABLE = {"Cache-Control": "private, max-age=31536000, immutable"}

router = APIRouter(tags=["images"])


class Jpeg(Response):
    media_type = "image/jpeg"


class Form(Response):
    media_type = "multipart/form-data"


# Errors are JSON whatever the route's own media type is.
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}}
}


@router.get("/api/images", response_model=Page[Picture])
def list_images(
    request: Request,
    where: str | None = None,
    cluster: Number | None = None,
    component: Number | None = None,
    offset: Offset = 0,
    limit: Limit = 60,
) -> Json:
    """The images that pass a filter: shuffled, or in a cluster the most typical first."""
    return page_of(snapshot_of(request).images(where, cluster, component), offset, limit)


@router.get("/api/images/{id}", response_model=Details)
def describe_image(request: Request, id: Id) -> Json:
    """The size, cluster and files of one image."""
    return Json(snapshot_of(request).index.details(id))


@router.get("/api/images/{id}/thumbnail", response_class=Jpeg, responses=_ERRORS)
def get_thumbnail(request: Request, id: Id) -> Jpeg:
    """The stored thumbnail, at most 128 pixels a side."""
    return Jpeg(snapshot_of(request).index.thumbnail(id), headers=IMMUTABLE)


@router.get("/api/images/{id}/preview", response_class=Jpeg, responses=_ERRORS)
async def get_preview(
    request: Request, id: Id, side: Annotated[int, Query(ge=16, le=MAX_PREVIEW_SIDE)] = 1024
) -> Jpeg:
    """A sharper image from the source file, or the thumbnail if that cannot be read."""
    index = snapshot_of(request).index

    def answer() -> Jpeg:
        sharp = index.preview(id, side)
        return Jpeg(sharp, headers=IMMUTABLE) if sharp else Jpeg(index.thumbnail(id))

    return await to_thread.run_sync(answer, limiter=service_of(request).previewing)


@router.get("/api/thumbnails", response_class=Form, responses=_ERRORS)
def get_thumbnails(
    request: Request, id: Annotated[list[Id], Query(min_length=1, max_length=MAX_THUMBNAILS)]
) -> Form:
    """Many thumbnails, as the files of a form under their ids. Unknown ids are left out."""
    index, boundary = snapshot_of(request).index, secrets.token_hex(16)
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


@router.get("/api/clusters", response_model=Page[ClusterSummary])
def list_clusters(request: Request, offset: Offset = 0, limit: Limit = MAX_PAGE) -> Json:
    """The clusters, each with the Gaussian components that were merged into it."""
    snapshot = snapshot_of(request)

    def show(cluster: Cluster) -> dict[str, object]:
        components = [
            {"component": number, "size": size, "example": snapshot.component_examples()[number]}
            for number, size in cluster.components.items()
        ]
        examples = [example.id for example in cluster.examples]
        return {**vars(cluster), "components": components, "examples": examples}

    return page_of(snapshot.clusters, offset, limit, show)


@router.get("/api/map", response_model=Atlas, responses=WAITING)
def get_map(request: Request) -> Json:
    """A grid cell for each image, near similar images."""
    return Json(snapshot_of(request).jobs.result(tasks.layout))
