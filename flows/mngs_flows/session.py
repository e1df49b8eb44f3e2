"""A command's connection to Prefect: to the configured server, or else to one of its own."""

import contextlib
import logging
import os
import secrets
from collections.abc import Iterator

import httpx
from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from mngs_core.errors import MngsError, TransientError
from mngs_core.pipeline.events import Notice, Observer
from mngs_flows.server import LOOPBACK, local_server

DRAIN_TIMEOUT_S = 30


@contextlib.contextmanager
def flow_session(observer: Observer) -> Iterator[None]:
    """For one flow run. Prefect's logs go to the server alone; the terminal is the observer's."""
    logger = logging.getLogger("prefect")
    with contextlib.ExitStack() as stack:
        silence = logging.NullHandler()
        stack.callback(setattr, logger, "propagate", logger.propagate)
        stack.callback(logger.removeHandler, silence)
        logger.addHandler(silence)
        logger.propagate = False
        if not get_current_settings().api.url:
            observer(Notice("Starting a Prefect server for this run"))
            stack.enter_context(own_server(f"mngs:{secrets.token_urlsafe()}"))
        stack.enter_context(reachable_server())
        yield


@contextlib.contextmanager
def own_server(auth: str, *, port: int = 0, lasting: bool = False) -> Iterator[None]:
    """Start a server, and point Prefect's client at it."""
    # Otherwise a proxy named in the environment would be asked for the loopback address.
    for name in ("no_proxy", "NO_PROXY"):
        hosts = os.environ.get(name) or os.environ.get(name.swapcase(), "")
        os.environ[name] = ",".join(filter(None, dict.fromkeys([*hosts.split(","), LOOPBACK])))
    with (
        local_server(get_current_settings().home, auth, port=port, lasting=lasting) as url,
        temporary_settings({"api.url": url, "api.auth_string": auth}),
    ):
        try:
            yield
        finally:
            # Logs and task states are sent in the background, and would miss the server.
            APILogWorker.drain_all(DRAIN_TIMEOUT_S)
            EventsWorker.drain_all(DRAIN_TIMEOUT_S)


@contextlib.contextmanager
def reachable_server() -> Iterator[None]:
    """Check the server first, and report its errors in one line."""
    try:
        with (
            temporary_settings({"client.max_retries": 0}),
            get_client(sync_client=True) as client,
        ):
            client.api_version()
        yield
    except httpx.InvalidURL, httpx.UnsupportedProtocol:
        raise MngsError("PREFECT_API_URL must look like http://127.0.0.1:4200/api") from None
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        hint = "PREFECT_API_AUTH_STRING" if status in (401, 403) else "PREFECT_API_URL"
        raise MngsError(
            f"the Prefect server {server_address()} answered {status}: check {hint}"
        ) from None
    except httpx.TransportError as error:
        raise TransientError(
            f"cannot reach the Prefect server {server_address()}: {error}"
        ) from None


def server_address() -> str:
    """Without the credentials that it may hold."""
    return str(httpx.URL(get_current_settings().api.url or "").copy_with(userinfo=b""))
