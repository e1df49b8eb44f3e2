"""The index's description, sessions, health and metrics."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from mngs_app.server import limits
from mngs_app.server.responses import Json
from mngs_app.server.schemas import About, Health
from mngs_app.server.service import service_of, snapshot_of
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core.search.issues import ISSUES
from mngs_core.search.query import text_view
from mngs_core.search.query_vector import MAX_EXAMPLES

router = APIRouter(tags=["status"])


@router.get("/api/index", response_model=About)
def describe_index(request: Request) -> Json:
    """The version being served, and what a search of it may use."""
    service, snapshot = service_of(request), snapshot_of(request)
    index = snapshot.index
    about = {
        "name": service.name,
        **name_version(snapshot),
        "newest": name_version(service.watcher.snapshot),
        "marks_revision": index.marks_revision,
        "read_only": service.access.read_only,
        "images": len(index),
        "distinct_images": index.manifest.counts.contents,
        "fit": snapshot.fit,
        "levels": index.cluster_levels(),
        "level": index.cluster_level,
        "issues": ISSUES,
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
            "hits": limits.MAX_SEARCH_OFFSET,
            "examples": MAX_EXAMPLES,
            "selection_ids": limits.MAX_SELECTED,
            "marked_files": limits.MAX_SELECTED,
            "zip_files": limits.MAX_ZIP_FILES,
            "zip_bytes": limits.MAX_ZIP_BYTES,
            "lookup_ids": limits.MAX_LOOKUP_IDS,
        },
    }
    return Json(about)


def name_version(snapshot: IndexSnapshot) -> dict[str, object]:
    return {"version": snapshot.index.version, "pin": snapshot.pin, "identity": snapshot.identity}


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
