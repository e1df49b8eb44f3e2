import http.client
import io
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mngs_core import s3
from mngs_core.errors import MngsError, TransientError
from mngs_core.images.sources import expand, list_source
from mngs_core.images.sources.s3 import reader as objects
from tests.images.sources.trees import Scan, noise, tar_bytes, under, write, zip_bytes
from tests.minio import minio  # noqa: F401

pytestmark = pytest.mark.full


class Relay(ThreadingHTTPServer):
    """Stands before the server, to count requests, delay them or break them off."""

    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.upstream, self.requests, self.delay = port, [], 0
        self.waiting, self.most_waiting = set(), 0
        self.refuses = lambda path: False

    def take(self):
        """The kinds of the requests since the last call."""
        kinds = ["LIST" if "list-type" in path else method for method, path in self.requests]
        self.requests.clear()
        return kinds


class _Forward(BaseHTTPRequestHandler):
    def do_GET(self):
        relay = self.server
        relay.requests.append((self.command, self.path))
        if relay.refuses(self.path):
            return self.send_error(503)
        relay.waiting.add(self)
        relay.most_waiting = max(relay.most_waiting, len(relay.waiting))
        time.sleep(relay.delay)
        relay.waiting.remove(self)
        upstream = http.client.HTTPConnection("127.0.0.1", relay.upstream)
        upstream.request(self.command, self.path, headers=dict(self.headers))
        response = upstream.getresponse()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.read())
        return upstream.close()

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(minio):  # noqa: F811
    return minio


@pytest.fixture
def bucket(server):
    return server.new_bucket()


@pytest.fixture
def relay(server, monkeypatch):
    with Relay(server.port) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{relay.server_port}")
        monkeypatch.setattr(s3, "RETRY_SECONDS", 0.1)
        yield relay
        relay.shutdown()


def parquet_bytes(columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, row_group_size=20)
    return buffer.getvalue()


MEMBERS = {f"{i}.jpg": noise(i, 50_000) for i in range(200)}
FEW = dict(list(MEMBERS.items())[:3])
TREE = {
    "a.JPG": b"a",
    "empty.png": b"",
    "d/a b+%20#?é😀.jpg": b"b",
    "old [1]/c.jpg": b"c",
    "notes.txt": b"n",
    "@eaDir/x/t.jpg": b"t",
    "private/p.jpg": b"p",
    "other.index/mngs-index.json": b"{}",
    "other.index/t/x.jpg": b"x",
    "own/x.jpg": b"x",
    "s.tar": tar_bytes(FEW | {"0.cls": b"1"}),
    "s.tgz": tar_bytes(FEW, "w:gz"),
    "s.zip": zip_bytes(FEW),
    "cut.zip": zip_bytes(FEW)[:70_000],
    "tiny.zip": b"PK",
    "s.parquet": parquet_bytes({"image": list(FEW.values())}),
    "test_batch.bin": bytes(3073 * 2),
    "d/m.csv": b"path,n\n../a.JPG,1\nmissing.jpg,2\n",
    "m.parquet": parquet_bytes({"path": ["a.JPG"], "n": [1]}),
}


def test_a_bucket_gives_what_a_folder_gives(server, bucket, tmp_path):
    server.filesystem().create_dir(f"{bucket.removeprefix('s3://')}/photos/d")
    server.upload(under(f"{bucket}/photos", TREE) | {f"{bucket}/photos2/z.jpg": b"z"})
    write(tmp_path, TREE)
    sources = ["", "**/*.jpg", "s.*", "old [1]", "old [1]/*", "a.JPG", "s.parquet"]
    for source in [*sources, "d/m.csv", "m.parquet"]:
        remote, local = (
            Scan(f"{root}/{source}", exclude=["private"], ignore=[f"{root}/own"])
            for root in (f"{bucket}/photos", tmp_path)
        )
        assert remote.images
        assert remote.read() == local.read()
        assert remote.metadata == local.metadata
        assert remote.having("skipped") == local.having("skipped")
        assert remote.having("failed") == local.having("failed")


def test_loose_files_take_one_concurrent_get_each(server, bucket, relay):
    server.upload(under(bucket, MEMBERS))
    scan = Scan(bucket)
    assert relay.take() == ["LIST"]
    relay.delay = 0.2
    assert scan.read() == MEMBERS
    assert relay.take() == ["GET"] * len(MEMBERS)
    assert objects.REQUESTS_IN_FLIGHT // 2 < relay.most_waiting <= objects.REQUESTS_IN_FLIGHT


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("s.tar", tar_bytes),
        ("s.zip", zip_bytes),
        ("s.parquet", lambda f: parquet_bytes({"path": [*f], "image": [*f.values()]})),
    ],
)
def test_containers_take_few_requests(server, bucket, relay, name, make):
    server.upload({f"{bucket}/{name}": make(MEMBERS)})
    scan = Scan(bucket)
    assert relay.take().count("GET") <= 5
    assert scan.read() == under(name, MEMBERS)
    assert len(relay.take()) <= 5


def test_a_manifest_is_the_only_object_fetched(server, bucket, relay, tmp_path):
    server.upload(under(f"{bucket}/d", MEMBERS))
    server.upload({f"{bucket}/m.csv": "\n".join(under("d", MEMBERS)).encode()})
    assert Scan(f"{bucket}/m.csv").images == set(under("d", MEMBERS))
    assert relay.take() == ["HEAD", "GET", "LIST"]
    lines = f"{bucket}/d/1.jpg\n{bucket}/d/none.jpg\n{bucket}/d//1.jpg\n"
    scan = Scan(write(tmp_path, {"m.csv": lines.encode()}) / "m.csv")
    assert relay.take() == ["HEAD", "HEAD"]
    assert scan.read() == {f"{bucket}/d/1.jpg": MEMBERS["1.jpg"]}
    assert len(scan.having("failed")) == 2


def test_an_odd_key_spoils_only_itself(server, bucket):
    good = dict.fromkeys(["A.jpg", "b é.jpg", "c é.jpg", "o é.jpg", "z.jpg"], b"x")
    server.upload(under(f"{bucket}/p", good))
    before = Scan(f"{bucket}/p").rows
    for name in ("Icon\r", "new\nline.jpg"):
        server.filesystem().open_output_stream(f"{bucket.removeprefix('s3://')}/p/{name}").close()
    scan = Scan(f"{bucket}/p")
    assert {path: scan.rows[path] for path in scan.images} == before
    assert list(scan.having("failed")) == ["new\nline.jpg"]
    assert len(scan.having("skipped")) == 1
    assert not scan.listing.unreachable


@pytest.mark.parametrize("replacement", [b"short", tar_bytes(MEMBERS)], ids=["shorter", "longer"])
def test_a_replaced_archive_is_a_passing_error(server, bucket, replacement):
    server.upload({f"{bucket}/s.tar": tar_bytes(FEW), f"{bucket}/a.jpg": b"a"})
    scan = Scan(bucket)
    server.upload({f"{bucket}/s.tar": replacement})
    server.filesystem().delete_file(f"{bucket.removeprefix('s3://')}/a.jpg")
    assert [type(r) for r in scan.read().values()] == [FileNotFoundError] + [TransientError] * 3
    with pytest.raises(TransientError, match="changed"):
        expand(scan.root, scan.listing.entries.to_pylist()[1])


def test_missing_sources_and_wrong_credentials(server, bucket, monkeypatch):
    assert Scan(bucket).rows == {}
    server.upload({f"{bucket}/a.jpg": b"a"})
    for location in (f"{bucket}/a", f"{bucket}/b.jpg", f"{bucket}/*.png", "s3://absent"):
        with pytest.raises(FileNotFoundError):
            list_source(location)
    scan = Scan(bucket)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(MngsError, match="access denied"):
        list_source(bucket)
    assert isinstance(scan.read()["a.jpg"], PermissionError)


def test_an_outage_is_no_deletion_and_is_not_waited_out_for_each_file(
    server, bucket, relay, monkeypatch
):
    monkeypatch.setattr("mngs_core.images.sources.s3.reader.REQUESTS_IN_FLIGHT", 16)
    server.upload(under(bucket, MEMBERS))
    scan = Scan(bucket)
    relay.refuses = lambda path: True
    assert list(list_source(bucket).unreachable) == [b""]
    assert list(list_source(f"{bucket}/1.jpg").unreachable) == [b""]
    assert {type(result) for result in scan.read().values()} == {TransientError}
    assert len(set(relay.requests)) < len(MEMBERS) * 0.6


def test_reading_outlasts_a_restart(server, bucket):
    server.upload(under(bucket, FEW))
    scan = Scan(bucket)
    server.stop()
    revival = threading.Timer(0.5, server.start)
    revival.start()
    try:
        assert scan.read() == FEW
    finally:
        revival.join()


def test_no_credentials_are_sought_from_an_instance_that_is_ruled_out(server, monkeypatch):
    assert "skip_signature" not in s3.open_bucket("any").config
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert s3.open_bucket("any").config["skip_signature"] == "true"
