"""JSON responses, paging, and errors as one line under ``error``."""

import asyncio
import contextlib
import json
from collections.abc import Callable, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from mngs_app.output import say
from mngs_core import errors

_STATUSES: dict[type | tuple[type, ...], int] = {
    (errors.UsageError, errors.MissingExtraError, errors.ImageError): 400,
    errors.UnknownIdError: 404,
    errors.TransientError: 503,
}
# An id is a hash of the bytes, so its image never changes.
IMMUTABLE = {"Cache-Control": "private, max-age=31536000, immutable"}


class Json(Response):
    """JSON as the command line writes it: a name that is not UTF-8 survives in escapes."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return content if isinstance(content, bytes) else encode(content)


class Jpeg(Response):
    media_type = "image/jpeg"


def encode(content: object) -> bytes:
    return json.dumps(content, default=vars, separators=(",", ":")).encode()


def problem(status: int, message: str, headers: Any = None) -> Json:
    return Json({"error": message}, status, headers)


def page_of[Item](
    items: Sequence[Item],
    offset: int,
    limit: int,
    show: Callable[[Item], object] = lambda item: item,
    **more: object,
) -> Json:
    end = offset + limit
    results = [show(item) for item in items[offset:end]]
    following = end if end < len(items) else None
    return Json({**more, "total": len(items), "next": following, "results": results})


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Json:
        return problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Json:
        first = error.errors()[0]
        name = next((step for step in first["loc"][::-1] if isinstance(step, str)), "request")
        reason = "unknown parameter" if first["type"] == "extra_forbidden" else first["msg"]
        return problem(400, f"{name}: {reason[0].lower()}{reason[1:]}")

    @app.exception_handler(errors.MngsError)
    async def failed(request: Request, error: errors.MngsError) -> Json:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
        if status >= 500:
            say(f"mngs: {error}")
        return problem(status, str(error))


class ShutdownMiddleware:
    """Answers a request that a stopping server cancels, where uvicorn would print a traceback."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            return await self._app(scope, receive, send)
        except asyncio.CancelledError:
            with contextlib.suppress(RuntimeError):  # its answer has begun already
                await problem(503, "the server is stopping")(scope, receive, send)
