"""What an operator hears of runs that fail, and of a server that is stopped."""

import os
import shutil
import socket
import subprocess

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.serve import serving
from mngs_core import build_index, left_out
from mngs_core.errors import MngsError
from mngs_core.images import sources
from mngs_core.store.outcomes import record_outcome, record_schedule
from mngs_core.store.storage import open_storage
from tests.app.server.conftest import client_of
from tests.photos import write_photos


@pytest.fixture
def index(tmp_path):
    write_photos(tmp_path / "photos", 8)
    build_index(tmp_path / "photos", tmp_path / "index", views="color")
    return tmp_path / "index"


@pytest.fixture
def look(index, mngs):
    """Returns /healthz, having checked that /metrics and `mngs versions` agree with it."""
    client = client_of(index)

    def look():
        client.app.state.service.watcher.catch_up()
        health = client.get("/healthz").raise_for_status().json()
        families = text_string_to_metric_families(client.get("/metrics").text)
        metrics = {one.name.removeprefix("mngs_index_"): one.samples for one in families}
        listed = mngs("versions", "--index", index, "--json").lines[-1]["runs"]
        for name in ("failing", "stale"):
            assert metrics[name][0].value == health[name] == listed[name]
        for name in ("last_success", "last_failure"):
            assert bool(metrics[f"{name}_timestamp_seconds"][0].value) == bool(health[name])
            assert listed[name] == health[name]
        assert str(index.parent) not in str(health), "it needs no token"
        return health

    return look


def test_a_failure_shows_until_a_run_succeeds(index, look, tmp_path, mngs):
    first = look()
    assert (first["status"], first["last_failure"]) == ("ok", None)
    (tmp_path / "photos").rename(tmp_path / "aside")
    with pytest.raises(MngsError):
        build_index(None, index)
    assert (look()["status"], look()["last_success"]) == ("failing", first["last_success"])
    assert f"{tmp_path}/photos" in mngs("versions", "--index", index).out.splitlines()[-1]
    (tmp_path / "aside").rename(tmp_path / "photos")
    assert not build_index(None, index).published
    assert look()["status"] == "ok"
    assert look()["last_success"] > look()["last_failure"]


def test_only_a_repair_mends_a_failed_maintenance(index, look):
    record_outcome(open_storage(index), "maintenance", "an object is damaged")
    build_index(None, index)
    assert look()["status"] == "failing"
    build_index(None, index, repair=True)
    assert look()["status"] == "ok"


def test_an_index_whose_schedule_has_stopped_is_stale(index, look, mngs):
    record_schedule(open_storage(index), 3600)
    assert look()["status"] == "ok"
    record_schedule(open_storage(index), 1e-6)
    assert look()["status"] == "stale"
    assert "Stale: " in mngs("versions", "--index", index).out
    for path in (index / "outcomes").iterdir():
        path.write_text("{ damaged")
    assert look()["status"] == "ok"
    shutil.rmtree(index / "outcomes")
    assert (look()["status"], look()["last_success"]) == ("ok", None)


def test_files_that_are_out_of_reach_are_listed(index, look, tmp_path, mngs, monkeypatch):
    locked = next((tmp_path / "photos").rglob("*.jpg"))
    os.utime(locked, (0, 0))
    with monkeypatch.context() as patch:
        patch.setattr(sources, "read", lambda *_: iter([PermissionError(13, "Permission denied")]))
        assert not build_index(None, index).published
    assert mngs("files", "--index", index, "--status", "unreachable", "--json").lines == [
        {"path": str(locked), "status": "unreachable", "reason": "Permission denied"}
    ]
    assert (look()["status"], look()["unreachable"]) == ("incomplete", 1)
    build_index(None, index)
    assert (look()["status"], left_out(index)) == ("ok", [])


def test_a_first_run_that_the_gate_rejects_is_told(tmp_path, mngs):
    write_photos(tmp_path / "photos", 4)
    (broken := tmp_path / "photos" / "broken.jpg").write_bytes(b"no image")
    index = tmp_path / "index"
    with pytest.raises(MngsError):
        build_index(broken.parent, index, views="color", gate={"max_failed_share": 0})
    assert "no version yet: the quality gate" in mngs("versions", "--index", index).err
    assert [file.path for file in left_out(index)] == [str(broken)]
    with pytest.raises(MngsError):
        build_index(tmp_path / "absent", tmp_path / "other")
    assert not (tmp_path / "other").exists()


@pytest.mark.full
def test_sigterm_during_a_stalled_upload_is_quiet(index):
    with serving(index, stderr=subprocess.PIPE) as (url, server):
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as stalled:
            stalled.sendall(
                b"POST /api/search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n"
                b"Content-Type: multipart/form-data; boundary=b\r\n\r\n--b\r\n"
            )
            httpx.get(f"{url}healthz", trust_env=False, timeout=60)  # the upload has begun by now
            server.terminate()
            answer = stalled.recv(1000)
        said = server.stderr.read().decode()
        assert server.wait() == 0
    assert "Traceback" not in said
    assert answer.startswith(b"HTTP/1.1 503")
