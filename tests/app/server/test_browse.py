"""Images, clusters, versions, health and metrics."""

import email
import io
import json
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from mngs_core import Index, build_index, rollback
from tests.app.server.conftest import client_of
from tests.app.server.gallery import COLUMN, COPIES, MARKUP, id_of
from tests.photos import photo_bytes, write_photos


def everything(client, path, **params):
    results, offset = [], 0
    while offset is not None:
        page = client.get(path, params={**params, "offset": offset, "limit": 13}).json()
        results, offset = results + page["results"], page["next"]
    assert page["total"] == len(results)
    return results


def size_of(response):
    assert response.headers["content-type"] == "image/jpeg"
    return Image.open(io.BytesIO(response.content)).size


def test_the_listing_has_each_picture_once_and_a_file_that_passes(client, gallery):
    listed = everything(client, "/api/images")
    assert len({item["id"] for item in listed}) == len(listed)
    assert sum(item["file_count"] for item in listed) == len(gallery.index)
    twins = everything(client, "/api/images", where="path contains 'twin of'")
    assert {item["path"] for item in twins} == {str(gallery.twin), str(gallery.latin_twin)}


def test_clusters_and_components_list_their_members(client, gallery):
    labels = dict(zip(gallery.index.paths(), gallery.index.cluster_labels(), strict=True))
    clusters = everything(client, "/api/clusters")
    assert [one["size"] for one in clusters] == np.bincount([*labels.values()]).tolist()
    for cluster in clusters:
        members = everything(client, "/api/images", cluster=cluster["cluster"])
        assert {labels[item["path"]] for item in members} == {cluster["cluster"]}
        assert set(cluster["examples"]) <= {item["id"] for item in members}
        for part in cluster["components"]:
            inside = everything(client, "/api/images", component=part["component"])
            assert sum(item["file_count"] for item in inside) == part["size"]
            assert inside[0]["id"] == part["example"]


def test_details_hold_the_files_and_their_metadata(client, gallery):
    noted = client.get(f"/api/images/{id_of(gallery.noted)}").json()
    assert (noted["width"], noted["height"]) == (96, 72)
    [file] = noted["files"]
    assert (file["size"], file["metadata"]) == (gallery.noted.stat().st_size, {COLUMN: MARKUP})
    assert client.get(f"/api/images/{id_of(gallery.paths[2])}").json()["file_count"] == COPIES + 1


def test_thumbnails_come_singly_or_as_a_form(client, gallery):
    stored = {id: gallery.index.thumbnail(id) for id in map(id_of, gallery.paths[:3])}
    assert {id: client.get(f"/api/images/{id}/thumbnail").content for id in stored} == stored
    response = client.get("/api/thumbnails", params={"id": [*stored, "0" * 32]})
    head = f"Content-Type: {response.headers['content-type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + response.content).get_payload()
    assert {part.get_filename()[:32]: part.get_payload(decode=True) for part in parts} == stored


@pytest.mark.parametrize("tail", ["", "/thumbnail", "/preview"])
def test_only_indexed_images_are_served(client, gallery, tail):
    assert client.get(f"/api/images/{'0' * 32}{tail}").status_code == 404
    assert client.get(f"/api/images/{id_of(gallery.broken)}{tail}").status_code == 404
    assert client.get(f"/api/images/noted.jpg{tail}").status_code == 400


def test_a_preview_shows_the_indexed_bytes_or_else_the_thumbnail(tmp_path):
    photos = tmp_path / "photos"
    write_photos(photos, 8)
    loose, packed = photos / "loose.jpg", tmp_path / "packed.jpg"
    for seed, path in enumerate((loose, packed), 100):
        picture = Image.open(io.BytesIO(photo_bytes(seed, size=(640, 480))))
        picture.save(path, comment="a private remark")
    with tarfile.open(photos / "shard.tar", "w") as archive:
        archive.add(packed, packed.name)
    build_index(photos, tmp_path / "index", workers=1)
    client = client_of(tmp_path / "index")
    urls = [f"/api/images/{id_of(path)}/preview?side=400" for path in (loose, packed)]
    assert [size_of(client.get(url)) for url in urls] == [(400, 300)] * 2
    assert b"private" not in client.get(urls[0]).content

    shutil.copy(packed, loose)
    (photos / "shard.tar").unlink()
    for response in map(client.get, urls):
        assert size_of(response) == (128, 96)
        assert "no-cache" in response.headers["cache-control"]


def test_versions_tell_their_changes_and_failures(client, gallery, mngs):
    lines = mngs("versions", "--index", gallery.location, "--json").lines
    assert lines[-1].pop("runs")["status"] == "ok"
    assert everything(client, "/api/versions") == lines[::-1]
    changes = everything(client, "/api/versions/2/changes")
    added = [gallery.twin, gallery.latin_twin, *gallery.copies]
    assert {(change["kind"], change["path"], change["origin"]) for change in changes} == {
        ("removed", str(gallery.removed), None),
        ("moved", str(gallery.moved), str(gallery.moved_from)),
        *(("added", str(path), None) for path in added),
    }
    [failed] = everything(client, "/api/versions/2/left-out")
    assert (failed["path"], failed["status"]) == (str(gallery.broken), "failed")
    assert client.get("/api/versions/1/changes").json()["since"] is None
    assert client.get("/api/versions/3/left-out").status_code == 404


def test_a_damaged_manifest_is_listed_as_such(gallery, tmp_path):
    location = shutil.copytree(gallery.location, tmp_path / "index")
    rollback(location, 2)
    (location / "versions" / "00000002.json").write_text("{ damaged")
    listed = everything(client_of(location), "/api/versions")
    assert [one.get("damaged", False) for one in listed] == [False, True, False]


def test_health_and_metrics(gallery):
    client = client_of(gallery.location)
    health = client.get("/healthz").json()
    assert (health["status"], health["version"], health["current"]) == ("ok", 2, True)
    for path in (f"/api/images/{id_of(path)}" for path in gallery.paths[:3]):
        client.get(path)
    client.get("/nowhere")
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }
    assert samples["mngs_http_requests_total", "/api/images/{id}", "200"] == 3
    assert samples["mngs_http_requests_total", "other", "404"] == 1
    assert samples["mngs_http_request_seconds_count", "/healthz"] == 1
    assert samples["mngs_index_version",] == 2
    assert samples["mngs_index_images",] == len(gallery.index)
    assert samples["mngs_index_failed_files",] == 1


def test_changes_are_filtered_and_have_thumbnails_even_of_removed_images(client, gallery):
    page = client.get("/api/versions/2/changes", params={"q": "TWIN of", "kind": "added"}).json()
    assert {one["path"] for one in page["results"]} == {str(gallery.twin), str(gallery.latin_twin)}
    assert page["counts"] == {"removed": 0, "changed": 0, "moved": 0, "added": 2}
    [removed] = everything(client, "/api/versions/2/changes", kind="removed")
    stored = Index.open(gallery.location, 1).thumbnail(removed["id"])
    assert (removed["held"], client.get(f"/{removed['thumbnail']}").content) == (False, stored)
    assert everything(client, "/api/versions/2/left-out", q="no such words") == []


def test_each_level_has_named_clusters_that_list_their_members(client, gallery):
    for level, count in enumerate(client.get("/api/index").json()["levels"]):
        clusters = everything(client, "/api/clusters", level=level)
        assert len(clusters) == count
        assert [one["name"] for one in clusters] == [
            c.name for c in gallery.index.clusters(6, level)
        ]
        for one in clusters:
            params = {"cluster": one["cluster"], "level": level}
            assert client.get("/api/images", params=params).json()["files"] == one["size"]
            assert client.get(f"/api/clusters/{one['cluster']}?level={level}").json() == one
    assert client.get("/api/clusters/999").status_code == 404
    assert client.get("/api/clusters?level=99").status_code == 400


def test_details_take_a_sidecars_date(tmp_path):
    [first, *_] = write_photos(tmp_path / "photos", 8)
    sidecar = {"photoTakenTime": {"timestamp": "1589025600"}, "title": first.name}
    first.with_name(f"{first.name}.json").write_text(json.dumps(sidecar))
    build_index(tmp_path / "photos", tmp_path / "index", workers=1)
    client = client_of(tmp_path / "index")
    assert client.get(f"/api/images/{id_of(first)}").json()["captured"].startswith("2020-05-09")
    dates = everything(client, "/api/facets/date")
    assert [(one["value"], one["count"]) for one in dates] == [("2020", 1), ("2020-05", 1)]
