import io
import os
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mngs_core import build_index, s3
from mngs_core.errors import MngsError, TransientError
from mngs_core.images.sources import expand, list_source
from mngs_core.images.sources.s3 import reader as objects
from tests.images.sources.trees import Scan, noise, tar_bytes, under, write, zip_bytes
from tests.minio import Minio, minio, relay  # noqa: F401
from tests.photos import photo_bytes

# ruff: noqa: F811
pytestmark = pytest.mark.full


@pytest.fixture
def server(minio):
    return minio


@pytest.fixture
def bucket(server):
    return server.new_bucket()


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
def test_a_replaced_archive_is_a_transient_error(server, bucket, replacement, relay):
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
    relay.answers = lambda request: (503, "SlowDown")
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
    assert not s3.open_bucket("any").unsigned
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert s3.open_bucket("any").unsigned


def test_each_bucket_has_its_own_server_region_and_credentials(
    server, bucket, tmp_path, monkeypatch
):
    server.upload(under(bucket, FEW))
    with Minio(tmp_path, region="eu-west-3") as foreign:
        theirs = foreign.new_bucket()
        foreign.upload(under(theirs, FEW))
        foreign.filesystem().open_output_stream(f"{theirs[5:]}/odd/Icon\r").close()
        suffix = "__" + theirs[5:].upper()
        for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name + suffix, foreign.environment[name])
        # Each kind of request finds the region by itself. A new variable makes a new client.
        assert Scan(f"{theirs}/0.jpg").read() == {"0.jpg": FEW["0.jpg"]}
        monkeypatch.setenv("AWS_REGION" + suffix, "ap-south-1")
        assert Scan(theirs).read() == Scan(bucket).read() == FEW
        assert (s3.open_bucket(theirs[5:]).region, s3.open_bucket(bucket[5:]).region) == (
            "eu-west-3",
            "us-east-1",
        )
        monkeypatch.setenv("AWS_SESSION_TOKEN", "of the other account")
        assert Scan(theirs).read() == FEW
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY" + suffix)
        with pytest.raises(MngsError, match="set both"):
            list_source(theirs)


def test_a_public_source_is_indexed_into_a_private_bucket(server, bucket, relay, monkeypatch):
    public = server.new_bucket(public=True)
    server.upload(under(public, {f"{n}.jpg": photo_bytes(n) for n in range(6)}))
    # As for an account whose own policy keeps it out of other accounts' buckets.
    relay.answers = lambda request: (
        public[5:] in request.path and "Authorization" in request.headers and (403, "AccessDenied")
    )
    variable = f"AWS_SKIP_SIGNATURE__{public[5:].upper()}"
    with pytest.raises(MngsError, match=f"{variable}=true"):
        build_index(public, f"{bucket}/index", views="color")
    monkeypatch.setenv(variable, "true")
    assert build_index(public, f"{bucket}/index", views="color").images == 6


def test_every_request_goes_to_the_s3_endpoint_and_offers_to_pay(
    server, bucket, relay, monkeypatch
):
    server.upload(under(f"{bucket}/p", FEW | {"s.zip": zip_bytes(FEW)}))
    server.filesystem().open_output_stream(f"{bucket[5:]}/p/Icon\r").close()
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    relay.answers = lambda request: (
        request.headers["x-amz-request-payer"] != "requester" and (403, "AccessDenied")
    )
    with pytest.raises(MngsError, match="AWS_REQUEST_PAYER__"):
        list_source(f"{bucket}/p")
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    assert Scan(f"{bucket}/p").read() == FEW | under("s.zip", FEW)
    assert Scan(f"{bucket}/p/0.jpg").images == {"0.jpg"}


def test_an_archived_object_is_named_and_requested_once(server, bucket, relay, tmp_path):
    server.upload(under(bucket, {f"{n}.jpg": photo_bytes(n) for n in range(6)}))
    server.upload({f"{bucket}/s.zip": zip_bytes({"a.jpg": photo_bytes(7)})})
    cold = ("/0.jpg", "/s.zip")
    relay.answers = lambda request: request.path.endswith(cold) and (403, "InvalidObjectState")
    failed = build_index(bucket, tmp_path / "index", views="color").failed
    assert [one.reason for one in failed] == [objects.ARCHIVED] * 2
    relay.take()
    assert not build_index(bucket, tmp_path / "index").published
    assert relay.take() == ["LIST"]
    relay.answers = lambda request: None
    assert build_index(bucket, tmp_path / "index", retry_failed=True).images == 7
