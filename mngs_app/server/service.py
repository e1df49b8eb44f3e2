"""The state that all routes share."""

from anyio import CapacityLimiter
from fastapi import Request

from mngs_app.server.auth import Access
from mngs_app.server.limits import UPLOAD_TIMEOUT_S
from mngs_app.server.metrics import index_metrics
from mngs_app.server.reloader import VersionWatcher
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core.images.isolation import IsolatedDecoder


class Service:
    def __init__(self, location: str, name: str, access: Access) -> None:
        self.name, self.access = name, access
        self.watcher = VersionWatcher(location)
        self.registry = index_metrics(self.watcher)
        self.decoder = IsolatedDecoder(UPLOAD_TIMEOUT_S)
        # Each kind of work has threads of its own, so that slow decoding holds up no search.
        self.searching = CapacityLimiter(4)
        self.uploading = CapacityLimiter(2)
        self.previewing = CapacityLimiter(2)


def service_of(request: Request) -> Service:
    return request.app.state.service


def snapshot_of(request: Request) -> IndexSnapshot:
    return service_of(request).watcher.snapshot
