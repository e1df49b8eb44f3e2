"""Moving to a new version, and the real server as a process."""

import gc
import os
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from benchmarks.serve import put_under_load, serving
from mngs_app.server.reloader import VersionWatcher
from mngs_core import build_index, prune, rollback
from tests.app.server.gallery import MARKED_NAME, finished, id_of
from tests.minio import minio  # noqa: F401
from tests.photos import write_photos


def test_the_watcher_switches_and_frees_the_old_version(gallery, tmp_path):
    location = shutil.copytree(gallery.location, tmp_path / "index")
    watcher = VersionWatcher(str(location))
    old = weakref.ref(watcher.index)
    watcher.catch_up()
    assert watcher.index is old()
    rollback(location, 1)
    watcher.catch_up()
    gc.collect()
    assert (watcher.index.version, watcher.index.manifest.restores, old()) == (3, 1, None)


def test_a_version_that_cannot_be_opened_is_not_served(gallery, tmp_path, capsys):
    location = shutil.copytree(gallery.location, tmp_path / "index")
    watcher = VersionWatcher(str(location))
    (location / "versions" / "00000003.json").write_text("{ damaged")
    watcher.catch_up()
    watcher.catch_up()
    assert (watcher.index.version, watcher.current) == (2, False)
    assert capsys.readouterr().err.count("still serving version 2") == 1
    rollback(location, 2)
    watcher.catch_up()
    assert (watcher.index.version, watcher.current) == (4, True)


@pytest.mark.full
@pytest.mark.parametrize("place", ["disk", "s3"])
def test_no_request_fails_across_a_publish(place, request, tmp_path, monkeypatch):
    monkeypatch.setenv("MNGS_CACHE", str(tmp_path / "cache"))
    location = tmp_path / "index"
    if place == "s3":
        location = f"{request.getfixturevalue('minio').new_bucket()}/index"
    ids = [id_of(path) for path in write_photos(tmp_path / "photos", 40)]
    build_index(tmp_path / "photos", location, workers=1)

    def update():
        [added, *_] = write_photos(tmp_path / "photos", 20, seed=1)
        build_index(None, location, workers=1)
        return added

    with serving(location) as (url, server), ThreadPoolExecutor() as pool:
        updating, versions = pool.submit(update), set()
        while 2 not in versions:
            load = put_under_load(url, [f"/api/search?id={id}" for id in ids], 0.5)
            assert load.errors == 0
            assert not (updating.done() and updating.exception())
            versions |= load.versions
        assert versions == {1, 2}
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            added = updating.result()
            prune(location, keep=1, grace_s=0)
            [hit] = client.get(f"/api/search?k=1&id={id_of(added)}").json()["results"]
            assert hit["path"] == str(added)
            assert finished(client, "/api/outliers").json()["total"] == 60
        server.terminate()
        assert server.wait() == 0


@pytest.mark.full
def test_a_data_set_is_served_by_name_with_the_token(gallery, tmp_path):
    catalog = tmp_path / "catalog.yaml"
    catalog.write_text(
        f"datasets:\n  shop:\n    sources: [photos]\n    index: {gallery.location}\n"
    )
    variables = {
        **os.environ,
        "MNGS_TOKEN": "a-token\n",
        "MNGS_ALLOWED_HOSTS": "a.example, b.example",
    }
    with (
        serving("shop", "--catalog", str(catalog), env=variables) as (url, _),
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        assert url.startswith("http://127.0.0.1:")
        assert client.get("/api/index").status_code == 401
        headers = {"Authorization": "Bearer a-token", "Host": "b.example"}
        assert client.get("/api/index", headers=headers).json()["name"] == "shop"


@pytest.mark.full
def test_schemathesis_finds_no_server_error(tmp_path):
    # Not the gallery: Schemathesis itself fails on reading a name that is not UTF-8.
    photos, location = tmp_path / "photos", tmp_path / "index"
    paths = write_photos(photos, 40)
    build_index(photos, location, workers=1)
    shutil.copy(paths[0], photos / MARKED_NAME)
    (photos / "broken.jpg").write_bytes(b"no picture")
    build_index(photos, location, workers=1)
    # Left to itself, it would seldom hit upon an id, and so seldom get past the 404.
    (tmp_path / "schemathesis.toml").write_text(
        f"[dictionaries.ids]\nvalues = {[*map(id_of, paths[:3])]}\n[parameters]\n"
        '"path.id" = { dictionary = "ids", probability = 0.8 }\n'
        '"query.id" = { dictionary = "ids", probability = 0.8 }\n'
    )
    checks = [f"{part}_conformance" for part in ("status_code", "response_schema", "content_type")]
    with (
        serving(location) as (url, _),
        httpx.Client(base_url=url, trust_env=False, timeout=120) as client,
    ):
        for path in ("/api/duplicates", "/api/outliers", "/api/wrong-labels", "/api/map"):
            assert finished(client, path).status_code == 200
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}openapi.json"]
        command += ["--checks", ",".join(["not_a_server_error", *checks]), "--seed", "0"]
        command += ["--phases", "examples,coverage,fuzzing", "--max-examples", "30"]
        command += ["--request-timeout", "120"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-6000:] + run.stderr
        metrics = client.get("/metrics").text
    for route in ("/api/search", "/api/images/{id}/preview", "/api/duplicates/keep-list"):
        assert f'route="{route}",status="200"' in metrics
