"""The index's description, sessions, health and metrics."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from mngs_app.server import limits
from mngs_app.server.responses import Json
from mngs_app.server.schemas import About, Health
from mngs_app.server.service import service_of
from mngs_core.search.query import text_view

router = APIRouter(tags=["status"])


@router.get("/api/index", response_model=About)
def describe_index(request: Request) -> Json:
    """The version being served, and what a search of it may use."""
    service = service_of(request)
    snapshot = service.watcher.snapshot
    index = snapshot.index
    about = {
        "name": service.name,
        "version": index.version,
        "images": len(index),
        "roots": sorted({source.root for source in index.manifest.sources}),
        "views": index.views,
        "weights": index.weights,
        "rankings": index.rankings,
        "text": text_view(index.manifest) is not None,
        "columns": index.fields(),
        "labels": snapshot.label_columns,
        "limits": {
            "upload_bytes": limits.MAX_UPLOAD_BYTES,
            "k": limits.MAX_K,
            "offset": limits.MAX_SEARCH_OFFSET,
            "thumbnails": limits.MAX_THUMBNAILS,
        },
    }
    return Json(about)


@router.post("/api/session", status_code=204)
async def open_session(request: Request) -> Response:
    """Trade the token for a cookie: a page's images cannot send a header."""
    access, response = service_of(request).access, Response(status_code=204)
    response.set_cookie(
        access.cookie_name,
        access.cookie_value,
        httponly=True,
        samesite="strict",
        secure=request.headers.get("origin", "").startswith("https:"),
    )
    return response


@router.get("/healthz", response_model=Health)
async def check_health(request: Request) -> Json:
    """Answers 200 whenever searches do, and tells how updates fare. It needs no token."""
    watcher = service_of(request).watcher
    return Json({**watcher.health(), "version": watcher.index.version, "current": watcher.current})


@router.get("/metrics", responses={200: {"content": {"text/plain": {}}}})
def get_metrics(request: Request) -> Response:
    """Requests, their times and the version, in Prometheus's text format."""
    return Response(generate_latest(service_of(request).registry), media_type=CONTENT_TYPE_LATEST)
