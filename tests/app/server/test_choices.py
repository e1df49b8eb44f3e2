"""The values to pick from, and the search box."""

import pytest

from mngs_core import Index, build_index
from tests.app.server.gallery import MARKED_NAME, id_of
from tests.photos import photo_bytes


def test_each_value_counts_the_files_that_its_filter_finds(tmp_path):
    folders = ("", "Trips", "Trips/2024", "Trips/trips", 'say "a" or b', "2024/x", "null")
    for seed, folder in enumerate(folders):
        (place := tmp_path / "photos" / folder).mkdir(parents=True, exist_ok=True)
        (place / "a.jpg").write_bytes(photo_bytes(seed))
    build_index(tmp_path / "photos", tmp_path / "index", workers=1)
    index = Index.open(tmp_path / "index")
    listed = [one.value for one in index.facets("folder")]
    assert listed == [".", "2024", "2024/x", "null", 'say "a" or b', *folders[1:4]]
    for name in ("folder", "label"):
        for where in ("width > 0", "folder = trips"):
            for one in index.facets(name, where):
                assert one.count == index.matches(f"{one.where} and {where}").sum() > 0


def test_values_are_narrowed_by_a_text(client):
    page = client.get("/api/facets/folder", params={"contains": "IND1", "q": "twin"}).json()
    assert page["results"] == [{"value": "kind1", "count": 1, "where": 'folder = "kind1"'}]
    assert client.get("/api/facets/colour").status_code == 400


def test_the_box_finds_files_by_name_path_id_and_metadata(client, gallery):
    for text, path in {
        "MISFILED.JPG": gallery.misfiled,
        "kind2 misf": gallery.misfiled,
        str(gallery.misfiled): gallery.misfiled,
        id_of(gallery.misfiled)[:12]: gallery.misfiled,
        f"twin of {MARKED_NAME}": gallery.twin,
        "onerror noted": gallery.noted,
    }.items():
        answer = client.get("/api/suggest", params={"q": text}).json()
        assert (answer["kind"], answer["files"]) == ("name", 1)
        [found] = client.get("/api/images", params={"q": text}).json()["results"]
        assert found["path"] == str(path)


@pytest.mark.parametrize(
    ("text", "kind", "problem"),
    [
        ("folder = kind1", "filter", None),
        ("dogs in (snow)", "none", "no file has"),
        ("widht > 1", "none", "did you mean 'width'"),
        ("width > wide", "none", "holds numbers"),
        ("it's \"(" + " a" * 400, "none", "no file has"),
        (" ", "none", None),
    ],
)
def test_the_box_never_fails(client, text, kind, problem):
    answer = client.get("/api/suggest", params={"q": text}).json()
    assert answer["kind"] == kind
    assert problem in answer["problem"] if problem else answer["problem"] is None


def test_the_box_offers_folders_and_issues(client):
    picks = client.get("/api/suggest?q=blur").json()["picks"]
    assert [(one["field"], one["where"]) for one in picks] == [("issue", 'issue = "blurry"')]
    assert client.get("/api/suggest?q=kind3").json()["picks"][0]["where"] == 'folder = "kind3"'
