import shutil
import subprocess
import sys

import pytest
from PIL import Image

from mngs_app.cli import COMMANDS
from tests.photos import photo_bytes, write_photos


def test_a_session_from_index_to_prune(tmp_path, mngs, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = write_photos(tmp_path / "photos", 20)
    (tmp_path / "photos" / "bad.jpg").write_bytes(b"")
    here = ("--index", "idx")
    assert mngs("index", "photos", *here, "--dry-run", "--json").json["read"] >= 20

    first = mngs("index", "photos", *here, "--clusters", 4, "--json")
    assert first.json.keys() >= {"version", "images", "added", "changed", "moved", "removed"}
    assert (first.status, first.json["extracted"], first.json["skipped"]) == (0, 20, 0)
    assert [one["path"] for one in first.json["failed"]] == [str(tmp_path / "photos" / "bad.jpg")]
    stages = ["scan", "extract", "fuse", "factorize", "mix", "merge", "encode", "publish"]
    assert list(first.json["seconds"]) == stages
    assert "images, " in first.err
    assert " left" in first.err

    lines = mngs("search", paths[0], paths[1], *here, "-k", 3, "--json").lines
    assert [line["query"] for line in lines] == [line["results"][0]["path"] for line in lines]
    assert lines[0]["results"][2].keys() >= {"path", "id", "score", "cluster"}
    by_id = mngs("search", "id:" + lines[0]["results"][0]["id"][:12], *here, "--sheet", "hits.png")
    assert str(paths[0]) in by_id.out
    assert Image.open("hits.png").width > 1000
    assert [one["size"] for one in mngs("clusters", *here, "--json").lines] == [5] * 4
    assert len(mngs("clusters", *here, "--members", 0).out.splitlines()) == 5
    assert "bad.jpg" in mngs("files", *here, "--status", "failed").out

    paths[0].unlink()
    assert "1 removed" in mngs("index", *here).out
    assert mngs("diff", 1, 2, *here, "--json").json["removed"] == [str(paths[0])]
    (tmp_path / "query.jpg").write_bytes(photo_bytes(0))
    assert str(paths[0]) in mngs("search", "query.jpg", *here, "--version", 1).out
    assert str(paths[0]) not in mngs("search", "query.jpg", *here).out
    assert mngs("rollback", 1, *here, "--json").json["version"] == 3
    assert [one["images"] for one in mngs("versions", *here, "--json").lines] == [20, 19, 20]
    assert mngs("prune", *here, "--keep", 1, "--grace", 0, "--json").json["versions"] == [1, 2]
    assert mngs("verify", *here).status == 0
    shutil.rmtree(min((tmp_path / "idx" / "segments").iterdir()))
    damaged = mngs("verify", *here)
    assert (damaged.status, "thumbnails.bin is missing" in damaged.err) == (1, True)


def test_a_data_set_stands_for_its_source_and_index(tmp_path, mngs, monkeypatch):
    paths = write_photos(tmp_path / "sets" / "photos", 12)
    catalog = tmp_path / "sets" / "data_catalog.yaml"
    catalog.write_text("datasets:\n  pets:\n    sources: photos\n    settings: {rank: 5}\n")
    monkeypatch.setenv("MNGS_CATALOG", str(catalog))
    monkeypatch.chdir(tmp_path)
    assert mngs("index", "pets", "--json").json["model"]["rank"] == 5
    assert (tmp_path / "sets" / "indexes" / "pets").is_dir()
    assert str(paths[3]) in mngs("search", paths[3], "--index", "pets").out


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("index missing --index new", 1, "missing does not exist"),
        ("index empty --index new", 1, "no images found in"),
        ("index broken --index new", 1, "no images could be indexed"),
        ("index photos --index photos", 2, "its own source"),
        ("index photos --index file", 1, "is a file"),
        ("index photos", 2, "--index"),
        ("index --index new", 2, "name a source"),
        ("index photos --index new --rank 0", 2, "rank"),
        ("index photos --index new --rank 99", 2, "rank (99)"),
        ("index photos --index new --clusters many", 2, "'many'"),
        ("index photos --index new --workers 0", 2, "--workers"),
        ("index photos --index new --views sift", 2, "unknown view"),
        ("search photos/kind0/0.jpg --index new", 1, "no index at"),
        ("search photos/kind0/0.jpg --index empty", 1, "no index at"),
        ("search nothing.jpg --index {index}", 1, "nothing.jpg"),
        ("search photos --index {index}", 1, "photos"),
        ("search photos/kind0/0.jpg --index {index} -k 0", 2, "-k"),
        ("search photos/kind0/0.jpg --index {index} --ranking best", 2, "unknown ranking"),
        ("search photos/kind0/0.jpg --index {index} --version 9", 1, "no version 9"),
        ("versions --index new", 1, "no index at"),
        ("prune --index photos", 1, "no index at"),
        ("verify --index new", 1, "no index at"),
        ("frobnicate", 2, "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line(small_index, tmp_path, mngs, monkeypatch, words, status, message):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "photos", 3)
    (tmp_path / "empty").mkdir()
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "a.jpg").write_text("no")
    (tmp_path / "file").touch()
    done = mngs(*words.format(index=small_index.location).split())
    lines = [line for line in done.err.splitlines() if not line.startswith("extract:")]
    assert (done.status, done.out, len(lines)) == (status, "", 1)
    assert message in lines[0]


def test_a_name_cannot_steer_the_terminal(tmp_path, mngs):
    (tmp_path / "photos").mkdir()
    path = tmp_path / "photos" / "\x1b[2J\nx\udcff.jpg"
    path.write_bytes(photo_bytes(0))
    mngs("index", tmp_path / "photos", "--index", tmp_path / "index")
    shown = mngs("search", path, "--index", tmp_path / "index").out
    assert r"\x1b[2J\nx\udcff.jpg" in shown
    assert "\x1b" not in shown
    line = mngs("search", path, "--index", tmp_path / "index", "--json").json
    assert line["results"][0]["path"] == str(path)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(mngs, capsys, command):
    with pytest.raises(SystemExit) as ended:
        mngs(command, "--help")
    assert ended.value.code == 0
    assert f"mngs {command}" in capsys.readouterr().out


def test_a_search_loads_no_heavy_library(small_index):
    words = [
        "search",
        str(small_index.photos / "kind0" / "0.jpg"),
        "--index",
        str(small_index.location),
    ]
    script = (
        f"import sys, mngs_app.cli; assert mngs_app.cli.run({words!r}) == 0; "
        "sys.exit(str({'prefect', 'dask', 'sklearn', 'zarr', 'torch'} & set(sys.modules) or ''))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b"\n"


def test_a_sheet_replaces_an_earlier_sheet_but_no_other_picture(mngs, small_index, tmp_path):
    query = tmp_path / "query.png"
    Image.open(min(small_index.photos.rglob("*.*"))).save(query)
    before, search = query.read_bytes(), ("search", query, "--index", small_index.location)
    refused = mngs(*search, "--sheet", query)
    assert (refused.status, query.read_bytes()) == (2, before)
    assert "never overwritten" in refused.err
    widths = []
    for k in (2, 5):
        assert mngs(*search, "-k", k, "--sheet", tmp_path / "sheet.png").status == 0
        widths.append(Image.open(tmp_path / "sheet.png").width)
    assert widths[0] < widths[1]
