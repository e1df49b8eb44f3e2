"""The FastAPI application: routes, the page, and middleware."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from mngs_app.server.auth import Access, AccessMiddleware
from mngs_app.server.jobs import JobPending
from mngs_app.server.limits import MAX_BODY_BYTES
from mngs_app.server.metrics import MetricsMiddleware
from mngs_app.server.reloader import VersionGone
from mngs_app.server.responses import Json, ShutdownMiddleware, add_error_handlers
from mngs_app.server.routes import (
    audit,
    choices,
    clusters,
    duplicates,
    images,
    marks,
    review,
    search,
    selection,
    status,
    versions,
)
from mngs_app.server.schemas import Problem
from mngs_app.server.service import Service
from mngs_core import __version__

PAGE = Path(__file__).parents[1] / "page"
ROUTES = (
    search,
    images,
    choices,
    selection,
    marks,
    clusters,
    duplicates,
    review,
    audit,
    versions,
    status,
)


def create_app(location: str, name: str, access: Access) -> FastAPI:
    """Open the index now, and watch for new versions while the application runs."""
    service = Service(location, name, access)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service.watcher.start()
        with service.decoder:
            service.decoder.start()
            yield
        service.watcher.stop()

    app = FastAPI(
        title="mngs",
        summary="Search, browse and clean one index of images",
        version=__version__,
        lifespan=lifespan,
        # FastAPI's pages for these load their scripts from elsewhere.
        docs_url=None,
        redoc_url=None,
        telemetry={"auto_configure": False},
        responses={"4XX": {"model": Problem, "description": "Refused, with the reason"}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    for routes in ROUTES:
        app.include_router(routes.router)
    app.mount("/page", StaticFiles(directory=PAGE))

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    @app.exception_handler(JobPending)
    async def pending(request: Request, job: JobPending) -> Json:
        return Json(job.progress, 202, {"Retry-After": "1"})

    @app.exception_handler(VersionGone)
    async def gone(request: Request, error: VersionGone) -> Json:
        newest = status.name_version(service.watcher.snapshot)
        return Json({"error": "that version is no longer being served", "newest": newest}, 409)

    add_error_handlers(app)
    app.add_middleware(RequestBodyLimitMiddleware, MAX_BODY_BYTES)
    app.add_middleware(ShutdownMiddleware)
    app.add_middleware(AccessMiddleware, access)
    app.add_middleware(MetricsMiddleware, service.registry)
    if access.token:
        _describe_token(app)
    return app


def _describe_token(app: FastAPI) -> None:
    description = app.openapi()
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    description["security"] = [{"token": []}]
    description["paths"]["/healthz"]["get"]["security"] = []
