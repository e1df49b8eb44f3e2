"""A Prefect server on loopback, as a child process that ends with its parent, however that ends."""

import contextlib
import fcntl
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from mngs_core.child import LOST, Channel, Child
from mngs_core.errors import MngsError

LOOPBACK = "127.0.0.1"
STOP_TIMEOUT_S = 20
LEASES_ON_DISK = "prefect.server.concurrency.lease_storage.filesystem"


@contextlib.contextmanager
def local_server(home: Path, auth: str, *, port: int = 0, lasting: bool = False) -> Iterator[str]:
    """Yield the address of the API. A `lasting` server also has schedules and the web pages.

    Runs are recorded in Prefect's own database under `home`, for any later server to show.
    """
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise MngsError(
            f"cannot start a Prefect server on port {port}: {os.strerror(error.errno or 0)}; "
            "choose another --port, or set PREFECT_API_URL to a server that runs already"
        ) from None
    origin = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
    settings = {
        "PREFECT_SERVER_API_AUTH_STRING": auth,
        # In memory, the slot of a run that was killed with its server would stay taken for ever.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": LEASES_ON_DISK,
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_ENABLED": str(lasting),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        # Saves seconds at the start, and no flow here uses a block.
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    }
    done = threading.Event()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with listener, tempfile.TemporaryFile("w+", errors="replace") as log:
        server = Child(
            _serve,
            grace_s=STOP_TIMEOUT_S,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            env=os.environ | settings,
        )
        try:
            try:
                server.send((listener.fileno(), lasting, home))
                listener.close()
                # No time-out: a first start builds the database, which is slow on a busy machine.
                server.receive()
            except LOST:
                status = server.describe_exit()
                log.seek(0)
                lines = [line for line in log.read().splitlines() if "Error" in line]
                cause = lines[-1] if lines else status
                raise MngsError(f"the Prefect server in {home} did not start: {cause}") from None
            if lasting:
                threading.Thread(target=_end_with_server, args=(server, done), daemon=True).start()
            yield f"{origin}/api"
        finally:
            done.set()
            server.close(kill=False)


def _end_with_server(server: Child, done: threading.Event) -> None:
    """Exit if the server dies: Prefect's runner would wait for ever, and no schedule fire."""
    status = server.describe_exit()
    if not done.is_set():
        print(f"mngs: the Prefect server ended ({status})", file=sys.stderr, flush=True)
        os._exit(1)


def _serve(parent: Channel) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    descriptor, lasting, home = parent.receive()

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            # Two servers that both migrate a new database would ruin it.
            with open(home / "mngs-start.lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                await super().startup(sockets)
            if self.started:
                parent.send("ready")

    app = create_app(ephemeral=not lasting)
    config = uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=2)
    Server(config).run([socket.socket(fileno=descriptor)])
