"""Reaching S3, for sources and indexes alike. Credentials come from the environment alone."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from mngs_core.errors import MissingExtraError, MngsError, PassingError, UsageError

if TYPE_CHECKING:
    from obstore.store import S3Store

SCHEME = "s3://"


class AccessDeniedError(MngsError):
    """The credentials are missing, wrong, or do not allow this."""


def is_s3(location: str) -> bool:
    return location.startswith(SCHEME)


def split(location: str) -> tuple[str, str]:
    """The bucket and the key of ``s3://bucket/key``."""
    bucket, _, key = location.removeprefix(SCHEME).partition("/")
    if "@" in bucket or ":" in bucket:
        raise UsageError("an S3 address takes no credentials or port: set the AWS_* variables")
    if not bucket:
        raise UsageError(f"{location} names no bucket")
    return bucket, key


@functools.cache
def open_bucket(bucket: str) -> S3Store:
    """A client that retries for long enough to outlast a restart of the server."""
    try:
        from obstore.store import S3Store
    except ImportError:
        raise MissingExtraError("S3", "s3") from None
    endpoint = os.environ.get("AWS_ENDPOINT_URL", "")
    with named_errors(SCHEME + bucket):
        return S3Store(
            bucket,
            client_options={"allow_http": endpoint.startswith("http://"), "timeout": "10m"},
            retry_config={
                "max_retries": 12,
                "retry_timeout": timedelta(seconds=30),
                "backoff": {
                    "init_backoff": timedelta(seconds=0.2),
                    "max_backoff": timedelta(seconds=4),
                    "base": 3,
                },
            },
        )


@contextmanager
def named_errors(location: str) -> Iterator[None]:
    """Turn the client's many-line errors into ours; a missing key stays `FileNotFoundError`."""
    from obstore import exceptions

    try:
        yield
    except exceptions.AlreadyExistsError:
        raise FileExistsError(location) from None
    except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError):
        raise AccessDeniedError(f"{location}: access denied; check the AWS_* credentials") from None
    except exceptions.BaseError as error:
        raise PassingError(f"{location}: {str(error).splitlines()[0]}") from None
