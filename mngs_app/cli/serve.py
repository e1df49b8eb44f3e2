"""`mngs serve`."""

import ipaddress
import os
import re
import socket
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import PurePosixPath

from mngs_app.cli import options
from mngs_app.output import say, show_json
from mngs_core.errors import MngsError, UsageError

TOKEN, ALLOWED_HOSTS = "MNGS_TOKEN", "MNGS_ALLOWED_HOSTS"
DRAIN_S = 10
# Longer than a proxy keeps an idle connection, so that it never sends into a closing one.
KEEP_ALIVE_S = 75


def serve(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_serve)
    options.add_index(parser)
    add = parser.add_argument
    add(
        "--port",
        type=port_number,
        default=8000,
        metavar="P",
        help="default: 8000; 0 takes a free one",
    )
    add("--host", default="127.0.0.1", metavar="H", help=f"any but loopback needs ${TOKEN}")
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help=f"a name under which clients reach the server; may be repeated (${ALLOWED_HOSTS})",
    )
    add("--read-only", action="store_true", help="refuse marks, and write nothing to the index")


def _serve(arguments: Namespace) -> None:
    token = _token()
    with _listen(arguments.host, arguments.port, token) as listener:
        import uvicorn
        from threadpoolctl import threadpool_limits

        from mngs_app.server.app import create_app
        from mngs_app.server.auth import Access

        names = [*arguments.allow_host, *os.environ.get(ALLOWED_HOSTS, "").split(",")]
        dataset, location = options.named_dataset(arguments), options.index_location(arguments)
        name = arguments.index if dataset else _name(location)
        access = Access(token, [arguments.host, *names], arguments.read_only)
        app = create_app(location, name, access)
        config = uvicorn.Config(
            app,
            ws="none",
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_S,
            timeout_graceful_shutdown=DRAIN_S,
        )
        index, url = app.state.service.watcher.index, _url(listener)
        # A search's products are too small to share out, and idle BLAS threads spin.
        with threadpool_limits(1, "blas"), suppress(KeyboardInterrupt):
            say(f"Serving version {index.version}, with {len(index):,} images, at {url}")
            if arguments.json:
                show_json({"url": url, "version": index.version})
                sys.stdout.flush()
            uvicorn.Server(config).run([listener])


def _token() -> str | None:
    token = os.environ.get(TOKEN, "").strip()
    if token and not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"${TOKEN} must be ASCII without spaces, since it travels in a header")
    return token or None


def _listen(host: str, port: int, token: str | None) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda one: one[0] != socket.AF_INET)
        if not (token or ipaddress.ip_address(address[0]).is_loopback):
            raise UsageError(
                f"--host {host} lets other machines see the images: set ${TOKEN} to a secret, "
                "such as the output of `openssl rand -hex 16`"
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = re.sub(r"^\[.*?\] | \(while .*", "", str(error))
        raise MngsError(f"cannot listen on {host}, port {port}: {cause}") from None
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _name(location: str) -> str:
    """Return ``photos`` for photos.index, and for photos/index."""
    from mngs_core.store.storage import locate_index

    path = PurePosixPath(locate_index(location))
    return (path.parent if path.name == "index" else path).name.removesuffix(".index") or path.name


def port_number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 2**16):
        raise ArgumentTypeError(f"give a port from 0 to 65535, not {text!r}")
    return int(text)
