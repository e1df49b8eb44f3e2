"""The S3 client for sources and indexes. Credentials come from the environment alone."""

from __future__ import annotations

import errno
import functools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from mngs_core.errors import MissingExtraError, MngsError, TransientError, UsageError

if TYPE_CHECKING:
    from obstore.store import S3Store

SCHEME = "s3://"
RETRY_SECONDS = 30
_UNADDRESSABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|(^|/)\.{0,2}/|(^|/)\.{1,2}\Z")
_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)


class AccessDeniedError(MngsError):
    """The credentials are missing, wrong, or do not allow this."""


class NoBucketError(MngsError, FileNotFoundError):
    """The bucket does not exist."""


class OddKeyError(MngsError):
    """A listing met a key that is not addressable."""


def is_s3(location: str) -> bool:
    return location.startswith(SCHEME)


def split(location: str) -> tuple[str, str]:
    """Return the bucket and the key of ``s3://bucket/key``."""
    bucket, _, key = location.removeprefix(SCHEME).partition("/")
    if "@" in bucket or ":" in bucket:
        raise UsageError("an S3 address takes no credentials or port: set the AWS_* variables")
    if not bucket:
        raise UsageError(f"{location} names no bucket")
    if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
        raise UsageError(f"{bucket!r} cannot be the name of a bucket")
    return bucket, key


def is_addressable(key: str) -> bool:
    """Check a key: the client refuses control characters, and empty, "." or ".." parts."""
    return not _UNADDRESSABLE.search(key)


def open_bucket(bucket: str) -> S3Store:
    """Return a client that retries for long enough to outlast a restart of the server."""
    return _client(bucket, frozenset(v for v in os.environ.items() if v[0].startswith("AWS_")))


@functools.lru_cache(64)
def _client(bucket: str, variables: frozenset[tuple[str, str]]) -> S3Store:
    """Make one client for each state of the variables, so that renewed credentials apply."""
    try:
        from obstore.store import S3Store
    except ImportError:
        raise MissingExtraError("S3", "s3") from None
    environment = dict(variables)
    # The client knows no such variable, and would still ask the instance for credentials.
    unsigned = environment.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true" and not any(
        environment.get(name) for name in _CREDENTIALS
    )
    with named_errors(SCHEME + bucket):
        return S3Store(
            bucket,
            config={"skip_signature": True} if unsigned else None,
            client_options={"allow_http": endpoint().startswith("http://"), "timeout": "10m"},
            retry_config={
                "max_retries": 12,
                "retry_timeout": timedelta(seconds=RETRY_SECONDS),
                "backoff": {
                    "init_backoff": timedelta(seconds=0.2),
                    "max_backoff": timedelta(seconds=4),
                    "base": 3,
                },
            },
        )


def endpoint() -> str:
    """Return the server's address, or "" for Amazon's own."""
    return os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")


@contextmanager
def named_errors(location: str) -> Iterator[None]:
    """Turn the client's many-line errors into ours; a missing key stays `FileNotFoundError`."""
    from obstore import exceptions

    denied = f"{location}: access denied; check the AWS_* credentials"
    try:
        yield
    except exceptions.AlreadyExistsError:
        raise FileExistsError(location) from None
    except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError):
        raise AccessDeniedError(denied) from None
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), location) from None
    except exceptions.InvalidPathError as error:
        raise OddKeyError(f"{location}: {str(error).splitlines()[0]}") from None
    except exceptions.BaseError as error:
        # A listing's errors all have one type; only their text tells them apart.
        text = str(error)
        if "<Code>NoSuchBucket</Code>" in text:
            raise NoBucketError(f"{location}: there is no such bucket") from None
        if re.search(r"status code: 40[13]|<Code>(Expired|Invalid)Token</Code>", text):
            raise AccessDeniedError(denied) from None
        if re.search(r"redirect without LOCATION|<Code>AuthorizationHeaderMalformed<", text):
            raise MngsError(f"{location}: set AWS_REGION to the bucket's region") from None
        raise TransientError(f"{location}: {text.splitlines()[0]}") from None
