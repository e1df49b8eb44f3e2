"""Marks over HTTP, and the audit that they answer."""

import shutil

from mngs_app.server.auth import Access
from mngs_app.server.routes import marks as routes
from mngs_core import Index, find_duplicates, list_marks, mark
from mngs_core.curation.cleaning import clean
from tests.app.server.conftest import client_of
from tests.app.server.gallery import COPIES, MARKUP, finished, id_of, post


def decide(client, kind, value=None, **selection):
    return post(
        client, "/api/marks", {"marks": [{"kind": kind, "value": value, "selection": selection}]}
    )


def test_marks_are_shared_with_the_library_and_undone_by_batch(gallery, copy):
    client, index, id = client_of(copy), Index.open(copy), id_of(gallery.latin)
    first = decide(client, "tag", MARKUP, ids=[id]).json()
    decide(client, "drop", paths=[str(gallery.latin_twin)])
    mark(index, gallery.latin, label="cat")
    stored = [vars(one) for one in list_marks(index)]
    assert client.get("/api/marks", params={"id": id[:8]}).json()["results"] == stored
    assert {one["kind"] for one in stored} == {"tag", "drop", "label"}
    image = client.get(f"/api/images/{id}").json()
    assert (image["label"], image["tags"]) == ("cat", [MARKUP])
    assert [file["verdict"] for file in image["files"]] == [None, "drop"]
    [listed] = client.get("/api/images", params={"where": "label = cat"}).json()["results"]
    [hit] = client.get("/api/search", params={"id": id, "k": 1, "marks": True}).json()["results"]
    assert listed["tags"] == hit["tags"] == [MARKUP]
    [tag] = client.get("/api/facets/tag").json()["results"]
    assert (tag["value"], index.matches(tag["where"]).sum()) == (MARKUP, 2)

    undo = post(client, "/api/marks/undo", {"batch": first["batch"]}).json()
    assert client.get("/api/marks?kind=tag").json()["total"] == 0
    assert post(client, "/api/marks/undo", {"batch": first["batch"]}).status_code == 409
    assert post(client, "/api/marks/undo", {"batch": 99}).status_code == 404
    post(client, "/api/marks/undo", {"batch": undo["batch"]})
    assert [vars(one) for one in list_marks(index)] == stored
    batches = client.get("/api/marks/batches").json()["results"]
    assert [one["undoes"] for one in batches] == [4, 1, None, None, None]


def test_what_is_cached_follows_each_kind_of_mark(gallery, copy):
    client = client_of(copy)
    routes = ("clusters", "facets/label", "facets/tag", "images?where=issue = wrong_label", "marks")

    def answers(client):
        return [client.get(f"/api/{route}").json() for route in routes]

    answers(client)
    for kind, value, where in (
        ("tag", "a", "folder = kind0"),
        ("untag", "a", "name contains 1"),
        ("dismiss", "wrong_label", "name = misfiled.jpg"),
        ("label", "b", "folder = kind1"),
        ("clear", None, "folder in (kind1, kind2)"),
    ):
        decide(client, kind, value, sets=[{"where": where}])
        assert answers(client) == answers(client_of(copy)), kind


def test_a_batch_with_one_bad_mark_stores_nothing(gallery, copy, monkeypatch):
    client, one = client_of(copy), {"paths": [str(gallery.noted)]}
    monkeypatch.setattr(routes, "MAX_SELECTED", 50)
    for bad in (
        {"kind": "tag", "selection": one},
        {"kind": "tag", "value": "x" * 1001, "selection": one},
        {"kind": "tag", "value": "\udc80", "selection": one},
        {"kind": "undo", "value": "1", "selection": one},
        {"kind": "dismiss", "value": "ugly", "selection": one},
        {"kind": "distinct", "selection": one},
        {"kind": "keep", "selection": {"sets": [{}]}},
    ):
        batch = {"marks": [{"kind": "keep", "selection": one}, bad]}
        assert post(client, "/api/marks", batch).status_code == 400, bad
    assert decide(client, "keep", ids=["0" * 32]).status_code == 400
    form = '{"marks": [{"kind": "keep", "selection": {"sets": [{"cluster": 0}]}}]}'
    as_a_form = client.post("/api/marks", content=form, headers={"Content-Type": "text/plain"})
    assert (as_a_form.status_code, Index.open(copy).marks_revision) == (400, 0)


def test_a_read_only_server_writes_nothing_and_a_filter_waits_for_a_job(gallery, copy):
    shutil.rmtree(copy / "derived", ignore_errors=True)
    before = sorted(copy.rglob("*"))
    with client_of(copy, Access(read_only=True)) as client:
        assert client.get("/api/index").json()["read_only"]
        assert decide(client, "keep", ids=[id_of(gallery.noted)]).status_code == 403
        for path in ("marks/undo", "review/ticks", f"review/{id_of(gallery.latin)}"):
            assert post(client, f"/api/{path}", {}).status_code == 403
        assert client.get("/api/images?where=issue = duplicate").status_code == 202
        copies = finished(client, "/api/images", where="issue = duplicate").json()
    assert copies["files"] == gallery.index.matches("issue = duplicate").sum() >= COPIES + 2
    assert sorted(copy.rglob("*")) == before


def test_findings_keep_their_places_while_they_are_decided(gallery, copy):
    quick, id = {"duplicates": False}, id_of(gallery.misfiled)

    def states(issue):
        found = client.get(f"/api/audit/{issue}", params=quick).json()["results"]
        return {one["path"]: one["state"] for one in found}

    with client_of(copy) as client:
        assert client.get(f"/api/images/{id}/issues").json() == {"issues": None}
        summary = finished(client, "/api/audit", **quick).json()
        findings = gallery.index.audit(duplicates=False)
        totals = {one["issue"]: one["total"] for one in summary["issues"]}
        assert totals == {issue: flags.sum() for issue, flags in findings.issues.items()}
        assert "wrong_label" in client.get(f"/api/images/{id}/issues").json()["issues"]
        before = states("wrong_label")

        batch = decide(client, "accept", ids=[id]).json()["batch"]
        assert states("wrong_label") == before | {str(gallery.misfiled): "settled"}
        assert client.get(f"/api/images/{id}").json()["label"] == "kind3"
        post(client, "/api/marks/undo", {"batch": batch})
        assert states("wrong_label") == before
        decide(client, "dismiss", "duplicate", sets=[{"issue": "duplicate", **quick}])
        assert [*states("duplicate").values()] == ["dismissed"] * totals["duplicate"]
        assert client.get("/api/ids", params={"issue": "duplicate", **quick}).json()["ids"] == []
        counts = {
            one["value"]: one["count"] for one in client.get("/api/facets/issue").json()["results"]
        }
        assert counts == totals | {"duplicate": None, "label_conflict": None}
        finished(client, "/api/audit", refresh=True, **quick)
        assert states("duplicate") == {}


def test_a_review_keeps_its_order_and_never_drops_a_groups_last_file(gallery, copy):
    id, paths = id_of(gallery.latin), [str(gallery.latin), str(gallery.latin_twin)]

    def decided(decision, path=None):
        return post(client, f"/api/review/{id}", {"decision": decision, "path": path}).status_code

    def listed(**params):
        groups = finished(client, "/api/review", **params).json()["results"]
        return [[file["path"] for file in group["files"]] for group in groups]

    with client_of(copy) as client:
        before = listed()
        assert [decided("drop", paths[0]), decided("distinct"), decided("keep", "x")] == [
            409,
            400,
            400,
        ]
        assert [decided("keep", paths[1]), decided("drop", paths[0]), decided("reviewed")] == [
            200
        ] * 3
        assert listed() == listed(open_at=2) == before
        assert listed(open_at=3) == [files for files in before if files != paths]
        compared = client.get(f"/api/review/{id}").json()
        assert [(one["keep"], one["best_because"][:1]) for one in compared["results"]] == [
            (False, ["is marked keep"]),
            (True, []),
        ]
        groups = client.get("/api/duplicates").json()["results"]
        assert [one["keep"]["path"] for one in groups] == [
            one.keep for one in find_duplicates(Index.open(copy))
        ]
        review, plan = client.get("/api/review").json(), client.get("/api/cleaning").json()
        assert (decided("reopen"), listed(open_at=4)) == (200, before)
        assert client.get(f"/api/review/{id_of(gallery.noted)}").status_code == 404
    cleaned = clean(Index.open(copy))
    assert review["dropped"] == plan["files"] == len(cleaned.moved)
    assert review["dropped_bytes"] == plan["bytes"] == cleaned.bytes
