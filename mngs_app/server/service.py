"""The state that all routes share."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from anyio import CapacityLimiter
from fastapi import HTTPException, Request

from mngs_app.server.auth import Access
from mngs_app.server.limits import MAX_UPLOADS, UPLOAD_TIMEOUT_S
from mngs_app.server.metrics import index_metrics
from mngs_app.server.recent import Recent
from mngs_app.server.reloader import VersionGone, VersionWatcher
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core.images.isolation import IsolatedDecoder
from mngs_core.search.query import Features

PIN = "pin"
_WAITING_DOWNLOADS, _DOWNLOAD_WAIT_S = 32, 300.0


class Upload(NamedTuple):
    key: str
    """The hash of its bytes."""
    name: str
    features: Features
    preview: bytes


class Service:
    def __init__(self, location: str, name: str, access: Access) -> None:
        self.name, self.access = name, access
        self.watcher = VersionWatcher(location, access.read_only)
        self.uploads = Recent[Upload](MAX_UPLOADS)
        # Each is a pin, a format and the files.
        self.downloads = Recent[tuple[str, str, np.ndarray]](_WAITING_DOWNLOADS, _DOWNLOAD_WAIT_S)
        self.registry = index_metrics(self.watcher)
        self.decoder = IsolatedDecoder(UPLOAD_TIMEOUT_S)
        # Each kind of work has threads of its own, so that slow decoding holds up no search.
        self.searching = CapacityLimiter(4)
        self.uploading = CapacityLimiter(2)
        self.previewing = CapacityLimiter(2)


def service_of(request: Request) -> Service:
    return request.app.state.service


def snapshot_of(request: Request, strict: bool = True) -> IndexSnapshot:
    """Return the version that the request is pinned to, or else the newest.

    What is the same in every version need not be `strict`, and falls back on the newest.
    """
    watcher = service_of(request).watcher
    if pin := request.headers.get("index-pin") or request.query_params.get(PIN):
        with suppress(*(() if strict else (VersionGone,))):
            return watcher.pinned(pin)
    return watcher.snapshot


def require_writable(request: Request) -> None:
    if service_of(request).access.read_only:
        raise HTTPException(403, "this server is read-only, so it takes no marks")
