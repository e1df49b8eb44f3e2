"""Access control: the checks that every request passes before it is routed."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable

from fastapi import Request, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mngs_app.server.limits import MAX_BODY_BYTES, MAX_UPLOAD_BYTES
from mngs_app.server.responses import problem

TOO_LARGE = f"an upload may have at most {MAX_UPLOAD_BYTES // 10**6} MB"

# These reveal nothing about the images. The page must load before it can ask for the token.
_PUBLIC = re.compile(r"/|/healthz|/openapi\.json|/page/.*")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+?)\.?)(?::\d*)?")
_HEADERS = {
    b"content-security-policy": b"default-src 'self'; img-src 'self' blob:; base-uri 'none'; "
    b"form-action 'self'; frame-ancestors 'none'",
    b"cross-origin-resource-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"no-referrer",
    b"cache-control": b"private, no-cache",
}


class Access:
    """The host names that the server answers to, its token, and whether it takes marks."""

    def __init__(
        self, token: str | None = None, hosts: Iterable[str] = (), read_only: bool = False
    ) -> None:
        self.token, self.read_only = token, read_only
        own = [socket.gethostname()] if token else []
        self._hosts = {_host_name(host) for host in ("localhost", *own, *hosts)} - {None}
        # The cookie is not the token, and its name differs too: cookies do not tell ports apart.
        digest = hmac.new((token or "").encode(), b"mngs session", "sha256").hexdigest()
        self.cookie_name, self.cookie_value = f"mngs-{digest[:8]}", digest[8:]

    def allows_host(self, host: str) -> bool:
        """Check the Host header. With DNS rebinding, another site's page could read responses."""
        name = _host_name(host)
        try:
            return ipaddress.ip_address(name or "").is_loopback or self.token is not None
        except ValueError:
            return name in self._hosts

    def is_foreign(self, request: Request) -> bool:
        """Tell whether another site's page made the request, other than by a link."""
        headers = request.headers
        if site := headers.get("sec-fetch-site"):
            is_link = (request.method, headers.get("sec-fetch-dest")) == ("GET", "document")
            return site in ("cross-site", "same-site") and not is_link
        # Over plain HTTP to another machine, a browser tells only the origin.
        if (origin := headers.get("origin")) is None:
            return False
        asked, host = origin.partition("://")[2].lower(), headers.get("host", "").lower()
        # A proxy may pass the request on under another of the server's names.
        is_proxied = _host_name(asked) in self._hosts - {"localhost", "127.0.0.1", _host_name(host)}
        return asked != host and not is_proxied

    def is_authorized(self, request: Request) -> bool:
        if self.token is None:
            return True
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return hmac.compare_digest(given.strip().encode(), self.token.encode())
        cookie = request.cookies.get(self.cookie_name, "")
        return hmac.compare_digest(cookie.encode(), self.cookie_value.encode())


class AccessMiddleware:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = list((_HEADERS | dict(message["headers"])).items())
            await send(message)

        return await (self._refusal(Request(scope)) or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> Response | None:
        headers = request.headers
        if not self._access.allows_host(host := headers.get("host", "")):
            return problem(400, f"unknown host {host[:100]!r}: name it with --allow-host")
        if _PUBLIC.fullmatch(request.scope["path"]):
            return None
        if self._access.is_foreign(request):
            return problem(403, "pages of other sites may not use this server")
        if not self._access.is_authorized(request):
            message = "this server needs its token, as `Authorization: Bearer TOKEN`"
            return problem(401, message, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return problem(413, TOO_LARGE)
        return None


def _host_name(host: str) -> str | None:
    match = _HOST.fullmatch(host.strip().lower())
    return match[1] or match[2] if match else None
