"""Moving to a new version, and the real server as a process."""

import gc
import os
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import botocore.session
import httpx
import pytest

from benchmarks.serve import put_under_load, serving
from mngs_app.server.reloader import HELD_VERSIONS, VersionWatcher
from mngs_core import build_index, prune, rollback
from mngs_core.store.storage import open_storage
from tests.app.server.conftest import client_of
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
        command += ["--phases", "examples,coverage,fuzzing", "--max-examples", "12"]
        command += ["--request-timeout", "120"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-6000:] + run.stderr
        metrics = client.get("/metrics").text
    for route in ("/api/search", "/api/images/{id}/preview", "/api/duplicates/keep-list"):
        assert f'route="{route}",status="200"' in metrics


def test_pinned_requests_stay_with_their_version_until_it_is_let_go(gallery, copy):
    client = client_of(copy)
    watcher, first = client.app.state.service.watcher, client.get("/api/index").json()
    pinned = {"Index-Pin": first["pin"]}
    listed = client.get("/api/images?limit=500", headers=pinned).json()
    rollback(copy, 1)
    watcher.catch_up()
    assert client.get("/api/images?limit=500", headers=pinned).json() == listed
    assert client.get("/api/images?limit=500").json() != listed
    search = {"id": id_of(gallery.paths[0]), "pin": first["pin"]}
    assert client.get("/api/search", params=search).headers["index-version"] == "2"
    about = client.get("/api/index", headers=pinned).json()
    assert (about["version"], about["newest"]["version"]) == (2, 3)
    assert about["identity"] == about["newest"]["identity"]

    for _ in range(HELD_VERSIONS):
        rollback(copy, 1)
        watcher.catch_up()
    gone = client.get("/api/images", headers=pinned)
    assert (gone.status_code, gone.json()["newest"]["version"]) == (409, 3 + HELD_VERSIONS)
    assert client.get(f"/api/images/{search['id']}/thumbnail", headers=pinned).status_code == 200
    held = {"Index-Pin": about["newest"]["pin"]}
    assert client.get("/api/images", headers=held).status_code == 200
    prune(copy, keep=1, grace_s=0)
    watcher.catch_up()
    assert client.get("/api/images", headers=held).status_code == 409


def test_a_rebuilt_index_and_another_of_its_name_have_other_identities(tmp_path):
    write_photos(tmp_path / "photos", 8)
    build_index(tmp_path / "photos", location := tmp_path / "index", workers=1)
    client = client_of(location)
    first = client.get("/api/index").json()
    pinned = {"Index-Pin": first["pin"]}
    assert client_of(location).get("/api/index", headers=pinned).json() == first
    assert client.get("/api/index", headers=pinned).status_code == 200
    other = client_of(location.rename(tmp_path / "other")).get("/api/index").json()
    build_index(tmp_path / "photos", location, workers=1)
    client.app.state.service.watcher.catch_up()
    rebuilt = client.get("/api/index", headers=pinned).json()["newest"]
    assert len({one["identity"] for one in (first, other, rebuilt)}) == 3


@pytest.mark.full
def test_the_deployments_policy_lets_the_server_mark_and_nothing_more(minio, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("MNGS_CACHE", str(tmp_path / "cache"))
    bucket = minio.new_bucket()
    location, id = f"{bucket}/indexes/photos", id_of(write_photos(tmp_path / "photos", 8)[0])
    build_index(tmp_path / "photos", location, workers=1)
    policy = (Path(__file__).parents[3] / "deploy" / "search-policy.json").read_text()
    sts = botocore.session.Session().create_client("sts", minio.region, endpoint_url=minio.endpoint)
    login = sts.assume_role(
        RoleArn="arn:minio:iam:::role/search",
        RoleSessionName="search",
        Policy=policy.replace(":::mngs", f":::{bucket.removeprefix('s3://')}"),
    )["Credentials"]
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    keys = [login[name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")]
    with (
        serving(location, env=os.environ | dict(zip(names, keys, strict=True))) as (url, _),
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        tag = {"kind": "tag", "value": "a", "selection": {"ids": [id]}}
        assert client.post("/api/marks", json={"marks": [tag]}).json()["batch"] == 1
        assert finished(client, "/api/map").status_code == 200
    assert open_storage(location).listing("derived")
    store = botocore.session.Session().create_client(
        "s3", minio.region, None, True, None, minio.endpoint, *keys
    )
    for attempt, key in (
        (store.delete_object, "marks/00000001.parquet"),
        (store.put_object, "versions/00000002.json"),
    ):
        with pytest.raises(store.exceptions.ClientError, match="AccessDenied"):
            attempt(Bucket=bucket.removeprefix("s3://"), Key=f"indexes/photos/{key}")
