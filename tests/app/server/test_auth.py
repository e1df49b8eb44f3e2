"""Hosts, tokens, other sites and sizes."""

import re
import socket

import pytest

from mngs_app.server.app import PAGE
from mngs_app.server.auth import Access
from mngs_app.server.limits import MAX_BODY_BYTES, MAX_UPLOAD_BYTES
from tests.app.server.conftest import client_of

TOKEN = "a-token-for-this-test"


@pytest.mark.parametrize(
    ("host", "without_token", "with_token"),
    [
        ("localhost:8000", True, True),
        ("LOCALHOST.", True, True),
        ("127.0.0.1:1", True, True),
        ("[::1]:8000", True, True),
        ("photos.example:443", True, True),
        ("192.0.2.7:8000", False, True),
        ("other.example", False, False),
        ("localhost.other.example", False, False),
        ("127.0.0.1.other.example", False, False),
        ("localhost:80@other.example", False, False),
        ("", False, False),
    ],
)
def test_known_hosts(host, without_token, with_token):
    assert Access(None, ["Photos.example", ""]).allows_host(host) == without_token
    assert Access(TOKEN, ["Photos.example", ""]).allows_host(host) == with_token


@pytest.mark.parametrize("path", ["/", "/healthz", "/page/logo.svg", "/api/index", "/metrics"])
def test_every_path_checks_the_host(client, path):
    assert client.get(path).status_code == 200
    refused = client.get(path, headers={"Host": "other.example"})
    assert (refused.status_code, "--allow-host" in refused.json()["error"]) == (400, True)


def test_all_but_the_page_and_health_need_the_token(gallery):
    client = client_of(gallery.location, Access(TOKEN))
    description = client.get("/openapi.json").json()
    assert description["security"] == [{"token": []}]
    for path, methods in description["paths"].items():
        for method in methods:
            for headers in ({}, {"Authorization": f"Bearer {TOKEN}x"}):
                status = client.request(method, path, headers=headers).status_code
                assert status == (200 if path == "/healthz" else 401), path
    assert client.get("/").status_code == 200
    assert client.get("/page/%2e%2e/server/guard.py").status_code == 404

    opened = client.post("/api/session", headers={"Authorization": f"Bearer {TOKEN}"})
    cookie = opened.headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, TOKEN in cookie) == (
        True,
        True,
        False,
    )
    assert client.get("/api/index").status_code == 200
    other = client_of(gallery.location, Access("another"))
    other.cookies = client.cookies
    assert other.get("/api/index").status_code == 401


def test_other_sites_may_link_but_not_ask(client):
    linked = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert client.get("/", headers=linked).status_code == 200
    assert client.post("/api/session", headers=linked).status_code == 403
    assert client.get("/api/map", headers={**linked, "Sec-Fetch-Dest": "image"}).status_code == 403


def test_oversized_uploads_are_refused(client):
    # No body follows, so the answer cannot have waited for one.
    announced = client.post("/api/search", headers={"Content-Length": str(MAX_BODY_BYTES + 1)})
    barely = client.post("/api/search", files={"image": ("a.jpg", bytes(MAX_UPLOAD_BYTES + 1))})
    for response in (announced, barely):
        assert (response.status_code, "64 MB" in response.json()["error"]) == (413, True)
    chunks = iter([bytes(MAX_BODY_BYTES), b"more"])
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert client.post("/api/search", content=chunks, headers=headers).status_code == 413


def test_nothing_is_loaded_from_elsewhere(client):
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
    assert [client.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]
    texts = "".join(path.read_text() for path in PAGE.rglob("*") if path.is_file())
    assert set(re.findall(r"\w+://[^\s\"']+", texts)) == {"http://www.w3.org/2000/svg"}


def test_another_address_needs_a_token(mngs, gallery, monkeypatch):
    monkeypatch.setenv("MNGS_TOKEN", " ")
    outcome = mngs("serve", "--index", gallery.location, "--host", "0.0.0.0", "--port", 0)
    assert (outcome.status, "MNGS_TOKEN" in outcome.err) == (2, True)


def test_what_prevents_a_start_is_named_in_one_line(mngs, gallery, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        busy = mngs("serve", "--index", gallery.location, "--port", port)
    assert busy.err == f"mngs: cannot listen on 127.0.0.1, port {port}: Address already in use\n"
    missing = mngs("serve", "--index", tmp_path / "none", "--port", 0)
    assert (busy.status, missing.status, "no index at" in missing.err) == (1, 1, True)


@pytest.mark.parametrize(
    ("origin", "allowed"),
    [
        ("http://localhost", True),
        ("https://photos.example", True),
        ("http://localhost:3000", False),
        ("http://other.example", False),
        ("null", False),
    ],
)
def test_the_origin_is_checked_where_a_browser_sends_nothing_else(gallery, origin, allowed):
    client = client_of(gallery.location, Access(None, ["photos.example"]))
    response = client.post("/api/session", headers={"Origin": origin})
    assert response.status_code == (204 if allowed else 403)
