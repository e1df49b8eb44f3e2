"""`mngs duplicates`, `outliers`, `export` and `report`."""

import csv
import io
import os
import shutil
import tarfile
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

from benchmarks.edits import cropped, encoded, scaled
from mngs_core import Index, build_index
from tests.curation.scenes import photo, write
from tests.photos import write_photos

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;.jpg"
NOTES = ("=1+1", "@SUM(A1)", '<b>a, "b";\nc</b>')


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    """Three photos, two copies of the first, a shard with a copy of the second, and a bad file."""
    folder = tmp_path_factory.mktemp("held")
    pictures = {"a.jpg": photo(0), "b.jpg": photo(1), "a again.jpg": photo(0)}
    pictures |= {MARKUP: scaled(photo(0), 0.5), "<i>broken.jpg": b"no picture"}
    source = write(folder / "photos", pictures)
    with tarfile.open(source / "shard.tar", "w") as archive:
        for name, image in (("x/b.jpg", cropped(photo(1), 0.1)), ("x/c.jpg", photo(2))):
            member = tarfile.TarInfo(name)
            member.size = len(data := encoded(image))
            archive.addfile(member, io.BytesIO(data))
    build_index(source, folder / "index")
    return SimpleNamespace(photos=source, index=folder / "index")


@pytest.fixture(scope="module")
def noted(tmp_path_factory):
    """An index of a manifest with metadata."""
    folder = tmp_path_factory.mktemp("noted")
    with (folder / "list.csv").open("w", newline="") as file:
        paths = [path.relative_to(folder) for path in write_photos(folder, 3)]
        rows = zip(paths, NOTES, (-1, 2, 3), strict=True)
        csv.writer(file).writerows([("path", "note", "stars"), *rows])
    build_index(folder / "list.csv", folder / "index")
    return folder


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def names(lines):
    return {
        Path(line["keep"]).name: [
            (Path(copy["path"]).name, copy["kind"]) for copy in line["copies"]
        ]
        for line in lines
    }


def test_duplicates_prints_groups_and_writes_a_keep_list(mngs, held, tmp_path):
    before = {path: path.read_bytes() for path in held.photos.iterdir()}
    words = "--drop", "variants", "--keep-list", tmp_path / "k.csv"
    result = mngs("duplicates", "--index", held.index, "--json", *words)
    assert names(result.lines) == {
        "a.jpg": [("a again.jpg", "identical"), (MARKUP, "variant")],
        "b.jpg": [("b.jpg", "variant")],
    }
    assert result.lines[0]["copies"][0]["score"] == 1 > result.lines[0]["copies"][1]["score"] > 0.9
    assert [(row["path"], row["shard"], row["member"]) for row in read_csv(tmp_path / "k.csv")] == [
        (f"{held.photos}/<i>broken.jpg", "", ""),
        (f"{held.photos}/a.jpg", "", ""),
        (f"{held.photos}/b.jpg", "", ""),
        (f"{held.photos}/shard.tar", "", ""),
        (f"{held.photos}/shard.tar/x/c.jpg", f"{held.photos}/shard.tar", "x/c.jpg"),
    ]
    assert "3 of 6 files are copies" in mngs("duplicates", "--index", held.index).out
    assert {path: path.read_bytes() for path in held.photos.iterdir()} == before


@pytest.mark.parametrize("other", ["new", "new.index"])
def test_against_says_which_pictures_are_already_held(mngs, held, tmp_path, other):
    pictures = {"same.jpg": photo(1), "mirror.jpg": ImageOps.mirror(photo(2)), "bad.jpg": b"?"}
    # Copies among the new images are no concern of the index.
    write(tmp_path / "new", pictures | {"fresh.jpg": photo(3), "fresh.png": photo(3)})
    if other.endswith("index"):
        build_index(tmp_path / "new", tmp_path / other, views="lbp")
    words = "--against", tmp_path / other, "--keep-list", tmp_path / "k.parquet"
    result = mngs("duplicates", "--index", held.index, "--json", *words)
    found = {"b.jpg": [("same.jpg", "identical")], "c.jpg": [("mirror.jpg", "variant")]}
    assert names(result.lines) == found
    kept = pq.read_table(tmp_path / "k.parquet")["path"].to_pylist()
    assert [Path(path).name for path in kept] == ["bad.jpg", "fresh.jpg", "fresh.png", "mirror.jpg"]
    assert ("bad.jpg" in result.err) == (other == "new")


def test_a_file_that_both_sides_name_is_reported_and_stays(mngs, held):
    words = "--against", held.photos / "b.jpg", "--drop", "variants", "--json"
    [group] = mngs("duplicates", "--index", held.index, *words).lines
    [copy] = group["copies"]
    assert (copy["path"], copy["kind"], copy["drop"]) == (group["keep"], "identical", False)


@pytest.mark.full
def test_workers_find_the_same(mngs, held):
    from mngs_core.pipeline.execution.local_cluster import LocalWorkers

    words = "duplicates", "--index", held.index, "--json"
    expected = mngs(*words).lines
    assert mngs(*words, "--workers", 2).lines == expected != []
    with LocalWorkers(1) as workers:
        assert mngs(*words, "--scheduler", workers.cluster.scheduler_address).lines == expected


def test_outliers_and_wrong_labels_are_the_planted_ones(mngs, tmp_path):
    paths = write_photos(tmp_path / "photos", 120)
    misfiled = paths[0].rename(paths[1].with_name("misfiled.jpg"))
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (72, 96, 3), np.uint8))
    strangers = {"noise.png": noise, "black.png": Image.new("RGB", (96, 72)), "cat.png": photo(1)}
    write(tmp_path / "strangers", strangers)
    build_index(tmp_path / "photos", index := tmp_path / "index")
    [doubt] = mngs("outliers", "--index", index, "--labels", "--json").lines
    assert (doubt["path"], doubt["label"], doubt["suggested"]) == (str(misfiled), "kind1", "kind0")
    # The update leaves edges to a removed image, and none to the new ones.
    misfiled.unlink()
    build_index(tmp_path / "strangers", index)
    found = mngs("outliers", "--index", index, "-k", 4, "--json").lines
    assert {Path(line["path"]).name for line in found[:3]} == set(strangers)
    assert found[2]["score"] > 2 * found[3]["score"]
    assert "noise.png" in mngs("outliers", "--index", index).out


def test_all_formats_hold_the_indexes_rows(mngs, small_index, tmp_path):
    index = Index.open(small_index.location)
    codes = index.collection.codes(index.collection.rows_of_files)
    for name in ("a.parquet", "a.npz", "a.npy", "a.csv"):
        words = "--index", index.location, "--vectors", "codes", "--json"
        assert mngs("export", tmp_path / name, *words).json["rows"] == 120
    table, arrays = pq.read_table(tmp_path / "a.parquet").to_pydict(), np.load(tmp_path / "a.npz")
    rows = read_csv(tmp_path / "a.csv")
    assert table["path"] == arrays["paths"].tolist() == [r["path"] for r in rows] == index.paths()
    assert table["id"] == arrays["ids"].tolist() == [row["id"] for row in rows]
    assert table["cluster"] == arrays["clusters"].tolist() == index.cluster_labels().tolist()
    spread = [[row[f"vector_{at}"] for at in range(codes.shape[1])] for row in rows]
    for vectors in (table["vector"], arrays["vectors"], np.load(tmp_path / "a.npy"), spread):
        assert np.array_equal(np.array(vectors, np.float32), codes)


def test_export_takes_a_filter_and_a_view(mngs, small_index, tmp_path, monkeypatch):
    monkeypatch.setattr("mngs_core.curation.export.arrays.BLOCK_ROWS", 7)
    index, out = Index.open(small_index.location), tmp_path / "a.parquet"
    mngs(
        "export", out, "--index", index.location, "--where", "folder = kind2", "--vectors", "color"
    )
    table = pq.read_table(out).to_pydict()
    assert table["path"] == [path for path in index.paths() if "/kind2/" in path]
    assert table["vector"][-1] == pytest.approx(
        index.describe(table["path"][-1])["color"], abs=1e-3
    )
    mngs("export", out, "--index", index.location, "--where", "width > 5000")
    assert pq.read_table(out).num_rows == 0


def test_csv_has_no_formulas_and_parquet_has_the_plain_values(mngs, noted, tmp_path):
    for name in ("a.csv", "a.parquet"):
        mngs("export", tmp_path / name, "--index", noted / "index")
    rows, table = read_csv(tmp_path / "a.csv"), pq.read_table(tmp_path / "a.parquet").to_pydict()
    assert [row["note"] for row in rows] == ["'=1+1", "'@SUM(A1)", NOTES[2]]
    assert [row["stars"] for row in rows] == ["-1", "2", "3"]
    assert (table["note"], table["stars"]) == (list(NOTES), [-1, 2, 3])


def test_no_output_overwrites_a_source_or_the_index(mngs, noted, tmp_path):
    image, index = next(noted.rglob("*.jpg")), noted / "index"
    (tmp_path / "link.html").symlink_to(image)
    before = {path: path.read_bytes() for path in noted.rglob("*") if path.is_file()}
    for words in (
        ("export", noted / "list.csv"),
        ("export", next(index.rglob("*.parquet"))),
        ("export", image),
        ("duplicates", "--keep-list", noted / "list.csv"),
        ("report", tmp_path / "link.html"),
        ("report", index / "report.html"),
    ):
        assert mngs(*words, "--index", index).status == 2
    assert {path: path.read_bytes() for path in noted.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("export", "a.xlsx"), "must end in"),
        (("export", "nowhere/a.csv"), "no folder"),
        (("export", "a.npy", "--vectors", "none"), "only vectors"),
        (("export", "a.npz", "--vectors", "colour"), "choose from codes"),
        (("outliers", "--labels", "kind"), "label column"),
        (("duplicates", "--against", "missing"), "missing"),
        (("duplicates", "--against", ""), "names no source"),
        (("duplicates", "--keep-list", "a.txt"), "must end in"),
        (("duplicates", "--workers", 2, "--scheduler", "x"), "not allowed"),
    ],
)
def test_a_mistake_gets_one_line(mngs, held, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    result = mngs(*words, "--index", held.index)
    assert result.status in (1, 2)
    assert cause in result.err
    assert (result.err.count("\n"), result.out, os.listdir()) == (1, "", [])


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_is_self_contained_and_keeps_names_as_text(mngs, held, tmp_path):
    assert mngs("report", tmp_path / "r.html", "--index", held.index, "--labels").status == 0
    page = Parsed(text := (tmp_path / "r.html").read_text())
    assert {MARKUP, "<i>broken.jpg", "Duplicates", "Doubtful labels", "keep"} <= set(page.texts)
    addresses = [one[key] for _, one in page.tags for key in ("src", "href") if key in one]
    assert len(addresses) > 10
    assert all(address.startswith(("data:image/jpeg;", "#")) for address in addresses)
    assert not {"script", "link", "i"} & {tag for tag, _ in page.tags}
    assert str(held.photos.parent) not in text
    mngs("report", tmp_path / "r.html", "--index", held.index, "--no-duplicates")
    assert "Duplicates" not in Parsed((tmp_path / "r.html").read_text()).texts


@pytest.mark.full
def test_a_browser_shows_every_picture_of_the_report(mngs, held, tmp_path):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    mngs("report", report := tmp_path / "r.html", "--index", held.index)
    with sync_playwright() as playwright:
        page, asked = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(report.as_uri())
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert min(widths) > 0
        assert page.get_by_text(MARKUP).first.is_visible()
    assert [url for url in asked if not url.startswith("data:")] == [report.as_uri()]
