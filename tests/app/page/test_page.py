"""The main paths through the page, in headless Chromium."""

import csv
import os
import re
import shutil

import pytest
from playwright.sync_api import expect

from benchmarks.serve import serving
from mngs_core import Index, build_index, rollback
from mngs_core.curation.outliers import find_outliers
from tests.app.server.gallery import COLUMN, COPIES, MARKED_NAME, MARKUP, id_of
from tests.photos import photo_bytes, write_photos
from tests.views.learned.conftest import extra, tiny  # noqa: F401

pytestmark = pytest.mark.full

HAND_OVER = """([kind, bytes]) => {
  const files = new DataTransfer();
  files.items.add(new File([new Uint8Array(bytes)], "mine.jpg", { type: "image/jpeg" }));
  dispatchEvent(kind === "drop"
    ? new DragEvent(kind, { dataTransfer: files })
    : new ClipboardEvent(kind, { clipboardData: files }));
}"""


def card(page, path):
    return page.locator(".card").filter(has=page.get_by_title(str(path), exact=True))


def expect_hits(page, hits):
    """The first cards are these hits, in order."""
    assert hits
    for place, hit in enumerate(hits[:4]):
        expect(page.locator(".card > a").nth(place)).to_have_attribute("href", re.compile(hit.id))


def test_browse_click_and_steer(page, url, gallery):
    index, (start, wanted) = gallery.index, gallery.paths[:2]
    page.goto(url)
    expect(page.locator(".card")).to_have_count(60)
    page.locator(".more").scroll_into_view_if_needed()
    expect(page.locator(".card")).to_have_count(index.manifest.counts.contents)
    card(page, start).get_by_role("link").click()
    hits = index.search(start, 60)
    expect_hits(page, hits)
    page.wait_for_function("() => document.querySelector('.card img').naturalWidth === 96")

    unwanted = index.describe_id(hits[1].id)
    page.locator(".card").nth(1).get_by_label("Less like this").click()
    expect_hits(page, index.search(start, 60, unlike=unwanted))
    page.get_by_label("Filter").fill("folder = kind1")
    page.keyboard.press("Enter")
    expect_hits(page, index.search(start, 60, unlike=unwanted, where="folder = kind1"))
    card(page, wanted).get_by_label("More like this").click()
    options = {"like": wanted, "unlike": unwanted, "where": "folder = kind1"}
    expect_hits(page, index.search(start, 60, **options))
    expect(page.locator(".examples .example")).to_have_count(2)

    page.get_by_label("color").fill("1")
    expect(page).to_have_url(re.compile("color%3D1"))
    shared = page.context.new_page()
    shared.goto(page.url)
    expect(shared.get_by_label("color")).to_have_value("1")
    weights = {view: float(shared.get_by_label(view).input_value()) for view in index.views}
    expect_hits(shared, index.search(start, 60, weights=weights, **options))


@pytest.mark.parametrize("way", ["drop", "paste", "choose"])
def test_search_with_an_image_of_ones_own(page, url, gallery, way):
    data = photo_bytes(4242, 3)
    file = {"name": MARKED_NAME, "mimeType": "image/jpeg", "buffer": data}
    page.on("filechooser", lambda chooser: chooser.set_files(file))
    page.goto(f"{url}#/clusters")
    expect(page.locator(".album")).to_have_count(4)
    if way == "choose":
        page.keyboard.press("u")
    else:
        page.evaluate(HAND_OVER, [way, list(data)])
    expect_hits(page, gallery.index.search(data, 60))


def test_search_by_words(page, tiny, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("MNGS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MNGS_DEVICE", "cpu")
    write_photos(tmp_path / "photos", 24)
    build_index(tmp_path / "photos", tmp_path / "index", views=f"hf:{tiny('clip')}", workers=1)
    with serving(tmp_path / "index") as (url, _):
        page.goto(url)
        expect(page.locator(".card")).to_have_count(24)
        page.keyboard.press("/")
        page.keyboard.type("a red bus\n")
        expect(page.get_by_role("heading", level=1)).to_have_text("Most alike")
        expect_hits(page, Index.open(tmp_path / "index").search(text="a red bus", k=60))


def test_names_and_metadata_stay_text(page, url, gallery):
    page.goto(f"{url}#/search?id={id_of(gallery.marked)}")
    first = page.locator(".card").first
    expect(first.locator(".clip")).to_have_text(MARKED_NAME)
    page.wait_for_function("() => document.querySelector('.card img').naturalWidth === 400")
    first.get_by_label("Details").click()
    expect(page.locator("dialog code.path")).to_have_text([str(gallery.marked), str(gallery.twin)])
    page.goto(f"{url}#/search?id={id_of(gallery.noted)}")
    card(page, gallery.noted).get_by_label("Details").click()
    expect(page.locator("dialog dt").last).to_have_text(COLUMN)
    expect(page.locator("dialog dd").last).to_have_text(MARKUP)
    page.goto(f"{url}#/search?id={id_of(gallery.latin)}")
    expect(first.locator(".clip")).to_have_text(re.compile(r"caf.\.jpg"))


def test_the_keyboard_alone(page, url, gallery):
    page.goto(f"{url}#/search?id={id_of(gallery.paths[0])}")
    links = page.locator(".card > a")
    expect(links).to_have_count(60)
    for key in ("ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(links.nth(1)).to_be_focused()
    page.keyboard.press("i")
    expect(page.get_by_role("dialog")).to_contain_text("Likeness to the query")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.press("ArrowDown")
    target = page.evaluate("document.activeElement.href")
    assert target not in (links.nth(at).evaluate("link => link.href") for at in range(3))
    page.keyboard.press("Enter")
    expect(page).to_have_url(target)

    page.keyboard.press("t")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 18, 23)")
    page.keyboard.press("6")
    expect(page.get_by_role("heading", level=1)).to_have_text("2 versions")


def test_clusters_and_their_components(page, url, gallery):
    cluster = max(gallery.index.clusters(), key=lambda one: len(one.components))
    page.goto(url)
    page.get_by_role("link", name="Clusters").click()
    page.locator(".album").nth(cluster.cluster).click()
    expect(page.locator(".heading")).to_contain_text(f"{cluster.size} images in")
    expect(page.locator(".card > a").first).to_have_attribute("title", cluster.examples[0].path)
    component = next(iter(cluster.components))
    page.get_by_role("link", name=f"Component {component} ").click()
    expect(page.locator(".chip[aria-current=true]")).to_contain_text(f"Component {component}")
    first = gallery.index.images(component=component)[0]
    expect(page.locator(".card > a").first).to_have_attribute("title", first.path)


def test_the_map_finds_an_image_and_zooms(page, url, gallery):
    page.goto(f"{url}#/map?id={id_of(gallery.marked)}")
    page.wait_for_function("""() => {
      const canvas = document.querySelector("canvas");
      return canvas?.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data[3] === 255;
    }""")  # noqa: E501
    page.locator("canvas").click()
    expect(page.get_by_role("dialog")).to_contain_text(MARKED_NAME)
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile("at="))
    before = page.url
    page.mouse.wheel(0, -200)
    expect(page).not_to_have_url(before)
    assert float(page.url.rpartition("_")[2]) > float(before.rpartition("_")[2])


def test_a_review_of_duplicates_is_exported(page, url, gallery):
    page.goto(f"{url}#/duplicates")
    best, twin = (
        card(page, path).get_by_role("checkbox") for path in (gallery.marked, gallery.twin)
    )
    best.click()
    expect(page.get_by_role("status")).to_contain_text("One file of each group stays")
    card(page, gallery.twin).get_by_role("link").focus()
    page.keyboard.press("x")
    best.uncheck()
    page.locator(".group").first.get_by_text("Keep all").click()
    expect(page.get_by_text(f"Undo my {COPIES + 2} changes")).to_be_visible()
    page.locator(".group").first.get_by_role("button", name=re.compile(r"\d more")).click()
    expect(page.locator(".group").first).to_contain_text(f"keeping {COPIES + 1}")
    page.reload()
    expect(twin).to_be_checked()
    with page.expect_download() as saved:
        page.get_by_text("Export the keep-list").click()
    with open(saved.value.path(), errors="surrogateescape", newline="") as file:
        kept = {row["path"] for row in csv.DictReader(file)}
    assert kept >= {*map(str, [gallery.twin, *gallery.copies])}
    assert str(gallery.marked) not in kept
    assert not any("twin of caf" in path for path in kept)
    assert gallery.marked.exists()


def test_outliers_and_wrong_labels(page, url, gallery):
    page.goto(f"{url}#/outliers")
    expect_hits(page, find_outliers(gallery.index))
    page.get_by_role("link", name="Wrong labels").click()
    expect(card(page, gallery.misfiled).locator(".badge")).to_have_text(["kind2", "kind3"])
    expect(page.locator("option")).to_have_text(["folder", COLUMN])


def test_versions_and_the_move_to_a_new_one(page, gallery, tmp_path):
    location = shutil.copytree(gallery.location, tmp_path / "index")
    with serving(location) as (url, _):
        page.goto(f"{url}#/versions")
        entries = page.locator(".entry")
        expect(entries.filter(has_text="failed")).to_contain_text(f"broken {MARKED_NAME}")
        expect(entries.filter(has_text="removed")).to_contain_text(gallery.removed.name)
        rollback(location, 1)
        page.get_by_role("button", name="Show it").click()
        expect(page.locator("details[open]")).to_contain_text("repeats version 1")
    page.get_by_role("link", name="Clusters").click()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ("search?where=width>9999", "No image matches"),
        ("search?where=widht>1", "did you mean 'width'"),
        (f"search?id={'0' * 32}", "no image has the id"),
        ("search?upload=1", "Drop it here again"),
        (f"clusters?cluster={MARKUP}", f"no cluster {MARKUP}"),
        ("nowhere", "no such view"),
    ],
)
def test_empty_and_error_states(page, url, route, words):
    page.goto(f"{url}#/{route}")
    expect(page.locator(".state")).to_contain_text(words)


def test_signing_in(page, gallery):
    with serving(gallery.location, env={**os.environ, "MNGS_TOKEN": "a-token"}) as (url, _):
        page.goto(f"{url}#/search?id={id_of(gallery.paths[0])}")
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("did not accept")
        page.get_by_label("Token").fill("a-token")
        page.keyboard.press("Enter")
        page.wait_for_function("() => document.querySelector('.card img')?.naturalWidth === 96")
