"""The S3 client for sources and indexes. Credentials come from the environment alone."""

import contextlib
import errno
import functools
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from mngs_core.errors import MissingExtraError, MngsError, TransientError, UsageError

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import S3Store


SCHEME = "s3://"
# Long enough to outlast a restart of the server.
RETRY_SECONDS = 30
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.2, 4
AMAZON = "https://s3.amazonaws.com"
_UNADDRESSABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|(^|/)\.{0,2}/|(^|/)\.{1,2}\Z")
_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)
_STATUS = re.compile(r"status code: (\d{3})")
_ANSWER = re.compile(r"<Code>(\w+)</Code>(?:.*?<Message>([^<]{1,300}))?", re.DOTALL)
# Time-outs, conflicts, throttling, and a range of an object that has been replaced meanwhile.
_TRANSIENT_4XX = (408, 409, 412, 416, 429)
_TRANSIENT_CODES = ("RequestTimeout", "IncompleteBody")


class AccessDeniedError(MngsError):
    """The credentials are missing, wrong, or do not allow this."""


class ArchivedError(MngsError):
    """The object is in an archive tier, such as Glacier, and must be restored to be read."""


class RefusedError(MngsError):
    """The server will never accept this request."""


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


def open_bucket(name: str) -> Bucket:
    """Return a bucket's client, a new one whenever the variables change."""
    return _bucket(name, frozenset(v for v in os.environ.items() if v[0].startswith("AWS_")))


class Bucket:
    """One bucket. A variable with its `suffix`, as in ``AWS_REGION__MY_BUCKET``, is its alone."""

    def __init__(self, name: str, variables: frozenset[tuple[str, str]]) -> None:
        self.name, self.suffix = name, "__" + re.sub(r"\W", "_", name).upper()
        self._variables = dict(variables)
        self.endpoint = self._setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        self.region = self._setting("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"
        self.requester_pays = self._is_set("AWS_REQUEST_PAYER")
        self._keys = self._own_keys()
        # The client knows no such variable, and would still ask the instance for credentials.
        has_none = self._is_set("AWS_EC2_METADATA_DISABLED") and not self._setting(*_CREDENTIALS)
        self.unsigned = has_none or self._is_set("AWS_SKIP_SIGNATURE")
        # The client would repeat any 5xx, even "not implemented", so `request` does the retrying.
        self._store = self._connect(self.region, retries=0)

    def request[Result](self, location: str, send: Callable[[S3Store], Result]) -> Result:
        """Return ``send(client)``, which must be idempotent: it is repeated on transient errors.

        Errors name `location`. A missing key raises `FileNotFoundError`.
        """
        deadline, pause = time.monotonic() + RETRY_SECONDS, FIRST_PAUSE_S
        while True:
            region = self.region
            try:
                with self._named_errors(location):
                    return send(self._store)
            except RefusedError:
                if not self._has_left(region):
                    raise
            except TransientError:
                if time.monotonic() + pause > deadline:
                    raise
                time.sleep(pause)
                pause = min(3 * pause, LONGEST_PAUSE_S)

    def pages(self, prefix: str, page_size: int) -> Iterator[Sequence[ObjectMeta]]:
        """Yield the objects under a prefix. Past the first page, only the client can retry."""
        location, region = f"{SCHEME}{self.name}/{prefix}", self.region
        try:
            with self._named_errors(location):
                store = self._connect(region, retries=12)
                yield from store.list(prefix or None, chunk_size=page_size)
        except RefusedError:
            if not self._has_left(region):
                raise
            yield from self.pages(prefix, page_size)

    def list_any_keys(self, prefix: str) -> Iterator[dict[str, Any]]:
        """Yield the entries under a prefix through botocore: slower, but it accepts every key."""
        import botocore.session
        from botocore import UNSIGNED, config, exceptions

        session = botocore.session.Session()
        for name in ("config_file", "credentials_file"):  # as the other client, ignore ~/.aws
            session.set_config_variable(name, os.devnull)
        if self._keys:
            session.set_credentials(*self._keys.values())
        options = config.Config(signature_version=UNSIGNED if self.unsigned else "s3v4")
        asked = {"Bucket": self.name, "Prefix": prefix and f"{prefix}/"}
        asked |= {"RequestPayer": "requester"} if self.requester_pays else {}
        try:
            client = session.create_client(
                "s3", self.region, endpoint_url=self.endpoint or None, config=options
            )
            for page in client.get_paginator("list_objects_v2").paginate(**asked):
                yield from page.get("Contents", ())
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            raise TransientError(f"{SCHEME}{self.name}/{prefix}: {error}") from None

    def _setting(self, *names: str) -> str:
        """Return the first that is set of these variables, this bucket's own before the shared."""
        keys = [name + suffix for suffix in (self.suffix, "") for name in names]
        return next(filter(None, map(self._variables.get, keys)), "")

    def _is_set(self, name: str) -> bool:
        return self._setting(name).lower() in ("1", "true", "on", "yes", "y", "requester")

    def _own_keys(self) -> dict[str, str | None]:
        """Return this bucket's own credentials, which are never mixed with the shared ones."""
        names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        id, secret, token = (self._variables.get(name + self.suffix) or None for name in names)
        if bool(id) != bool(secret):
            raise UsageError(f"set both {names[0]}{self.suffix} and {names[1]}{self.suffix}")
        return {"access_key_id": id, "secret_access_key": secret, "token": token} if id else {}

    def _connect(self, region: str, retries: int) -> S3Store:
        try:
            from obstore.store import S3Store
        except ImportError:
            raise MissingExtraError("S3", "s3") from None
        if self.endpoint and not re.fullmatch(r"https?://[^\s/]\S*", self.endpoint):
            raise UsageError("AWS_ENDPOINT_URL must look like https://host:port")
        config: Any = {
            "region": region,
            "skip_signature": self.unsigned,
            "request_payer": self.requester_pays,
            **({"aws_endpoint_url_s3": self.endpoint} if self.endpoint else {}),
        }
        keys: Any = self._keys | {"expires_at": None}
        with self._named_errors(SCHEME + self.name, otherwise=UsageError):
            return S3Store(
                self.name,
                config=config,
                credential_provider=(lambda: keys) if self._keys else None,
                client_options={"allow_http": self.endpoint.startswith("http:"), "timeout": "10m"},
                retry_config={
                    "max_retries": retries,
                    "retry_timeout": timedelta(seconds=RETRY_SECONDS),
                    "backoff": {
                        "init_backoff": timedelta(seconds=FIRST_PAUSE_S),
                        "max_backoff": timedelta(seconds=LONGEST_PAUSE_S),
                        "base": 3,
                    },
                },
            )

    def _has_left(self, region: str) -> bool:
        """Move to the region that the server names, and return whether it differs from this one."""
        if self._named_region not in (None, self.region):
            self._store = self._connect(str(self._named_region), retries=0)
            self.region = str(self._named_region)
        return self.region != region

    @functools.cached_property
    def _named_region(self) -> str | None:
        """S3 tells a bucket's region to anyone, in a header of even a refusal or a redirect."""
        from urllib import error, request

        head = request.Request(f"{self.endpoint.rstrip('/') or AMAZON}/{self.name}", method="HEAD")
        try:
            with request.urlopen(head, timeout=RETRY_SECONDS) as answer:
                named = answer.headers.get("x-amz-bucket-region", "")
        except error.HTTPError as refusal:
            named = refusal.headers.get("x-amz-bucket-region", "")
        except OSError:
            return None
        return named if re.fullmatch(r"[a-z0-9-]+", named) else None

    @contextlib.contextmanager
    def _named_errors(
        self, location: str, otherwise: type[MngsError] = TransientError
    ) -> Iterator[None]:
        """Turn the client's many-line errors into ours."""
        from obstore import exceptions

        try:
            yield
        except exceptions.AlreadyExistsError:
            raise FileExistsError(location) from None
        except exceptions.InvalidPathError as error:
            raise OddKeyError(f"{location}: {str(error).splitlines()[0]}") from None
        except (exceptions.BaseError, FileNotFoundError) as error:
            raise self._translate(location, error, otherwise) from None

    def _translate(self, location: str, error: Exception, otherwise: type[MngsError]) -> Exception:
        """Only an error's text holds the status and the server's code."""
        text = str(error)
        status = int(found[1]) if (found := _STATUS.search(text)) else 0
        code, message = found.groups("") if (found := _ANSWER.search(text)) else ("", "")
        if code == "NoSuchBucket":
            return NoBucketError(f"{location}: there is no such bucket")
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), location)
        if code == "InvalidObjectState":
            return ArchivedError(f"{location} is archived, and must be restored to be read")
        if status in (401, 403) or code in ("ExpiredToken", "InvalidToken"):
            return AccessDeniedError(
                f"{location}: access denied{f' ({code})' if code else ''}; check the AWS_* "
                f"credentials, or set AWS_SKIP_SIGNATURE{self.suffix}=true if the bucket is "
                f"public, or AWS_REQUEST_PAYER{self.suffix}=true if its readers pay"
            )
        if "redirect without LOCATION" in text or code == "AuthorizationHeaderMalformed":
            return RefusedError(f"{location}: set AWS_REGION{self.suffix} to the bucket's region")
        is_permanent = status == 501 or (400 <= status < 500 and status not in _TRANSIENT_4XX)
        if is_permanent and code not in _TRANSIENT_CODES:
            answer = " ".join(f"{status} {code} {message}".split())
            return RefusedError(f"{location}: the server refused the request: {answer}")
        return otherwise(f"{location}: {text.splitlines()[0]}")


_bucket = functools.lru_cache(64)(Bucket)
