"""Searching over HTTP gives what the command line and the library give."""

import json
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from mngs_app.server import limits
from mngs_app.server.routes import search
from mngs_app.server.routes.search import _page
from mngs_core.images import readers
from tests.app.server.gallery import id_of
from tests.photos import photo_bytes


def plain(hits):
    return json.loads(json.dumps([asdict(hit) for hit in hits]))


@pytest.mark.parametrize("indexed", [False, True])
def test_an_upload_is_answered_as_the_command_line_does(client, gallery, mngs, tmp_path, indexed):
    query = tmp_path / "query.jpg"
    query.write_bytes(gallery.latin.read_bytes() if indexed else photo_bytes(7777, 1))
    line = mngs("search", query, "--index", gallery.location, "-k", 7, "--json").json
    response = client.post("/api/search?k=7", files={"image": (query.name, query.read_bytes())})
    paging = {"next": 7, "truncated": False, "hints": []}
    assert response.json() == {**line, "query": "query.jpg", **paging}
    assert len(line["results"]) == 7
    assert (line["results"][0]["path"] == str(gallery.latin)) == indexed


def test_an_upload_is_not_decoded_in_the_servers_process(client, monkeypatch):
    monkeypatch.delattr(readers, "read")
    response = client.post("/api/search", files={"image": ("a.jpg", photo_bytes(7778, 2))})
    assert "kind2" in response.json()["results"][0]["path"]


def test_every_option_reaches_the_search(client, gallery):
    first, second, third = (id_of(path) for path in gallery.paths[:3])
    options = {"where": "folder != kind1", "weights": "color=3", "min_score": -0.05, "k": 30}
    options |= {"ranking": "fused", "collapse": True}
    params = {"id": first[:10], "like": second, "unlike": third, **options}
    response = client.get("/api/search", params=params)
    describe = gallery.index.describe_id
    hits = gallery.index.search_by_id(
        first, like=describe(second), unlike=describe(third), **options
    )
    assert hits
    assert response.json()["results"] == plain(hits)
    assert response.headers["index-version"] == "2"


def test_pages_hold_every_picture_once(client, gallery):
    params = {"id": id_of(gallery.paths[0]), "k": 20}
    pages = [
        client.get("/api/search", params={**params, "offset": offset}).json()["results"]
        for offset in range(0, 120, 20)
    ]
    ids = [hit["id"] for page in pages for hit in page]
    assert len(ids) == len(set(ids)) == gallery.index.manifest.counts.contents
    assert pages[0] == plain(gallery.index.search_by_id(**params))


def test_pages_stay_apart_when_a_deeper_search_reorders():
    def find(depth):
        return [SimpleNamespace(id=id) for id in reversed(range(min(depth, 50)))]

    ids = [hit.id for offset in range(0, 60, 4) for hit in _page(find, offset, 4)]
    assert sorted(ids) == list(range(50))


@pytest.mark.parametrize(
    ("params", "status", "words"),
    [
        ({"k": limits.MAX_K + 1}, 400, "k: input should be less than or equal to 1000"),
        ({"k": 0}, 400, "k: "),
        ({"offset": 10**9}, 400, "offset: "),
        ({"min_score": "nan"}, 400, "min_score: "),
        ({"wehre": "width > 1"}, 400, "wehre: unknown parameter"),
        ({"where": "widht > 1"}, 400, "did you mean 'width'"),
        ({"ranking": "best"}, 400, "unknown ranking"),
        ({"text": "a cat"}, 400, "text"),
        ({"like": "0" * 32}, 404, "no image has the id"),
        ({"id": None}, 400, "give something to search for"),
    ],
)
def test_a_refusal_names_its_cause(client, gallery, params, status, words):
    params = {"id": id_of(gallery.paths[0]), **params}
    response = client.get("/api/search", params={k: v for k, v in params.items() if v is not None})
    assert response.status_code == status
    assert words in response.json()["error"]


def test_a_clients_text_is_never_a_path(client, gallery):
    path = str(gallery.paths[0])
    answers = [client.get("/api/search", params={name: path}) for name in ("id", "like", "unlike")]
    answers.append(client.post("/api/search", data={"image": path}))
    answers.append(client.post("/api/search", files={"image": (path, path.encode())}))
    assert [answer.status_code for answer in answers] == [400] * 5


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"", "empty"), (b"plain text", "not an image"), (photo_bytes(1)[:300], "truncated")],
    ids=["empty", "text", "cut"],
)
def test_a_bad_upload_is_named(client, data, words):
    response = client.post("/api/search", files={"image": ("a.jpg", data)})
    assert response.status_code == 400
    assert words in response.json()["error"]


def test_the_end_of_the_hits_is_told_from_the_limit(client, gallery, monkeypatch):
    params = {"id": id_of(gallery.paths[0]), "k": 30}
    last = client.get("/api/search", params={**params, "offset": 60}).json()
    assert (last["next"], last["truncated"]) == (None, False)
    monkeypatch.setattr(search, "MAX_SEARCH_OFFSET", 30)
    pages = [client.get("/api/search", params={**params, "offset": n}).json() for n in (0, 30)]
    assert [(page["next"], page["truncated"]) for page in pages] == [(30, False), (None, True)]


def test_an_upload_is_searched_again_by_its_key_alone(client, gallery):
    files = {"image": ("new.jpg", photo_bytes(7779, 3))}
    held = client.post("/api/uploads", files=files).json()
    assert client.post("/api/uploads", files=files).json() == held
    assert client.get(f"/api/uploads/{held['upload']}").json() == held
    assert client.get(f"/{held['preview']}").content.startswith(b"\xff\xd8")
    params = {"unlike": id_of(gallery.paths[0])}
    again = client.get("/api/search", params={**params, "upload": held["upload"]})
    assert again.json() == client.post("/api/search", params=params, files=files).json()
    forgotten = client.get("/api/search", params={"upload": "0" * 32})
    assert (forgotten.status_code, "send the image again" in forgotten.text) == (404, True)


def test_a_filter_that_matches_nothing_gets_a_hint(client, gallery):
    hint = "did you mean 'kind"
    for path in ("/api/images", f"/api/search?id={id_of(gallery.paths[0])}"):
        url = client.base_url.join(path).copy_add_param("where", "folder = kimd1")
        assert hint in client.get(url).json()["hints"][0]
