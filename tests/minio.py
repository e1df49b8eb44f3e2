"""A real S3 server on loopback. Import the `minio` fixture, or use `Minio` directly."""

import http.client
import json
import os
import secrets
import shutil
import subprocess
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import botocore.session
import pytest

from mngs_core import s3
from tests.servers import free_port


class Minio:
    """One MinIO process. Its port, keys and objects outlast `stop` and `restart`."""

    def __init__(self, folder, region="us-east-1"):
        self.folder, self.region = Path(folder), region
        self.port = free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.access_key, self.secret_key = "test" + secrets.token_hex(4), secrets.token_hex(16)
        self._process = None

    @property
    def environment(self):
        """The variables that point a client at this server and at no other."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": self.region,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self):
        """Return once the server answers signed requests."""
        (self.folder / "data").mkdir(parents=True, exist_ok=True)
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.access_key,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_SITE_REGION": self.region,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"]
        log = self.folder / "minio.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=output, stderr=output
            )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                direct.open(f"{self.endpoint}/minio/health/cluster", timeout=5).close()
            except OSError:
                time.sleep(0.05)
            else:
                return self
        self.stop()
        raise RuntimeError(f"MinIO did not start:\n{log.read_text()[-2000:]}")

    def stop(self):
        """End the server at once, as a crash would."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def filesystem(self):
        """Arrow's S3 client: another implementation than the one under test."""
        from pyarrow.fs import S3FileSystem

        return S3FileSystem(
            access_key=self.access_key,
            secret_key=self.secret_key,
            endpoint_override=self.endpoint,
            region=self.region,
            allow_bucket_creation=True,
        )

    def new_bucket(self, *, public=False):
        """Create an empty bucket, and return it as ``s3://name``."""
        name = "b" + secrets.token_hex(6)
        self.filesystem().create_dir(name)
        if public:
            client = botocore.session.Session().create_client(
                "s3",
                self.region,
                endpoint_url=self.endpoint,
                aws_access_key_id=self.access_key,
                aws_secret_access_key=self.secret_key,
            )
            rule = {
                "Effect": "Allow",
                "Principal": "*",
                "Action": ["s3:GetObject", "s3:ListBucket"],
                "Resource": [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"],
            }
            policy = {"Version": "2012-10-17", "Statement": [rule]}
            client.put_bucket_policy(Bucket=name, Policy=json.dumps(policy))
        return f"s3://{name}"

    def upload(self, files):
        """Store each ``{"s3://bucket/key": bytes}``."""
        from obstore.store import S3Store

        stores = {}
        for location, data in files.items():
            bucket, _, key = location.removeprefix("s3://").partition("/")
            if bucket not in stores:
                stores[bucket] = S3Store(
                    bucket,
                    endpoint=self.endpoint,
                    region=self.region,
                    access_key_id=self.access_key,
                    secret_access_key=self.secret_key,
                    client_options={"allow_http": True},
                )
            stores[bucket].put(key, data, use_multipart=False)


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    """A running server, with the AWS_* variables set for this process and its children."""
    if shutil.which("minio") is None:
        pytest.skip("minio is not on PATH (conda-forge has it as minio-server)")
    pytest.importorskip("obstore")
    server = Minio(tmp_path_factory.mktemp("minio"))
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in server.environment.items():
            patch.setenv(name, value)
        with server:
            yield server


class Relay(ThreadingHTTPServer):
    """Stands before the server, to count requests, delay them or answer in its place."""

    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.upstream, self.requests, self.delay = port, [], 0
        self.waiting, self.most_waiting = set(), 0
        self.answers = lambda request: None
        """Returns the status and the S3 error code with which to answer a request, if any."""

    def take(self):
        """The kinds of the requests since the last call."""
        kinds = ["LIST" if "list-type" in path else method for method, path in self.requests]
        self.requests.clear()
        return kinds


class _Forward(BaseHTTPRequestHandler):
    def do_GET(self):
        relay = self.server
        relay.requests.append((self.command, self.path))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if answer := relay.answers(self):
            status, code = answer
            error = f"<Error><Code>{code}</Code><Message>Mocked.</Message></Error>"
            return self._answer(status, [("ETag", '"0"')], error.encode())
        relay.waiting.add(self)
        relay.most_waiting = max(relay.most_waiting, len(relay.waiting))
        time.sleep(relay.delay)
        relay.waiting.remove(self)
        upstream = http.client.HTTPConnection("127.0.0.1", relay.upstream)
        upstream.request(self.command, self.path, body or None, dict(self.headers))
        response = upstream.getresponse()
        self._answer(response.status, response.getheaders(), response.read())
        return upstream.close()

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def _answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def relay(minio, monkeypatch):
    with Relay(minio.port) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{relay.server_port}")
        monkeypatch.setattr(s3, "RETRY_SECONDS", 0.1)
        yield relay
        relay.shutdown()
