"""An index on MinIO, behind a relay that gives the answers of other S3 servers."""

import os

import pytest

from mngs_core import build_index, s3
from mngs_core.errors import MngsError, TransientError
from mngs_core.store.storage import open_storage
from mngs_core.store.storage import s3 as s3_storage
from mngs_core.store.versions import newest_version
from tests.minio import minio, relay  # noqa: F401
from tests.photos import write_photos

# ruff: noqa: F811
pytestmark = pytest.mark.full


@pytest.fixture
def storage(minio, relay, monkeypatch):
    monkeypatch.setattr(s3, "RETRY_SECONDS", 60)
    return open_storage(f"{minio.new_bucket()}/index")


def answer_once(relay, ending, answer):
    answers = [answer]
    relay.answers = lambda request: request.path.endswith(ending) and answers and answers.pop()
    return answers


@pytest.mark.parametrize(
    "answer",
    [
        (409, "ConditionalRequestConflict"),
        (400, "RequestTimeout"),
        (429, "Slow"),
        (503, "SlowDown"),
    ],
)
def test_a_write_that_the_server_asks_for_again_is_sent_again(storage, relay, answer):
    waiting = answer_once(relay, "/a", answer)
    storage.create("a", b"first")
    assert not waiting
    with pytest.raises(FileExistsError):
        storage.create("a", b"second")
    assert storage.get("a") == b"first"


@pytest.mark.parametrize("answer", [(400, "InvalidArgument"), (501, "NotImplemented")])
def test_a_permanent_answer_is_reported_at_once(storage, relay, answer):
    for request in (lambda: storage.create("a", b"x"), lambda: storage.get("a")):
        answer_once(relay, "/a", answer)
        with pytest.raises(MngsError, match=f"refused the request: {answer[0]} {answer[1]}") as why:
            request()
        assert not isinstance(why.value, TransientError)
    assert sum(path.endswith("/a") for _, path in relay.requests) == 2


@pytest.mark.parametrize("answer", [(200, "Ignored"), (501, "NotImplemented")])
def test_a_server_without_conditional_writes_gets_no_index(storage, relay, tmp_path, answer):
    write_photos(tmp_path, 4)
    relay.answers = lambda request: "If-None-Match" in request.headers and answer
    with pytest.raises(MngsError, match="failed a test of conditional writes"):
        build_index(tmp_path, storage.location, views="color")
    assert not newest_version(storage)
    assert {path.rpartition("/")[2] for verb, path in relay.requests if verb == "PUT"} == {
        s3_storage.PROBE
    }


def test_an_object_too_large_for_one_put_goes_in_parts(storage, relay, monkeypatch):
    least = 5 << 20  # the smallest part that S3 takes
    monkeypatch.setattr(s3_storage, "PART_BYTES", least)
    relay.answers = lambda request: (
        int(request.headers.get("Content-Length", 0)) > least and (400, "EntityTooLarge")
    )
    data = os.urandom(2 * least + 1)
    storage.write({"files.parquet": memoryview(data)}, durable=True)
    assert storage.get("files.parquet") == data
