"""Asking: by example, by an upload, by name, by words, and with filters."""

import re

import pytest
from playwright.sync_api import expect

from benchmarks.serve import serving
from mngs_core import Index, build_index
from tests.app.page.steps import (
    IN_BROWSER,
    button,
    card,
    expect_hits,
    item,
    pick,
    scroll_to,
    title,
    visit,
)
from tests.app.server.gallery import MARKED_NAME, MARKUP, id_of
from tests.photos import photo_bytes, write_photos
from tests.views.learned.conftest import extra, tiny  # noqa: F401

pytestmark = IN_BROWSER

HAND_OVER = """([kind, bytes]) => {
  const files = new DataTransfer();
  files.items.add(new File([new Uint8Array(bytes)], "mine.jpg", { type: "image/jpeg" }));
  dispatchEvent(kind === "drop"
    ? new DragEvent(kind, { dataTransfer: files })
    : new ClipboardEvent(kind, { clipboardData: files }));
}"""


def test_a_search_is_steered_filtered_weighted_and_shared(page, site):
    index = site.index
    visit(page, site.url)
    start = index.describe_id(item(page, 0).get_attribute("data-id"))
    button(item(page, 0), "Find similar").click()
    expect_hits(page, hits := index.search(start, 60))

    options = {"unlike": index.describe_id(hits[1].id)}
    button(item(page, 1), "Less like this").click()
    expect_hits(page, index.search(start, 60, **options))
    options["where"] = "folder = kind1"
    pick(page, "Folder", "kind1")
    expect_hits(page, hits := index.search(start, 60, **options))
    options["like"] = index.describe_id(hits[3].id)
    button(item(page, 3), "More like this").click()
    expect_hits(page, index.search(start, 60, **options))
    expect(page.locator(".example")).to_have_count(3)

    button(page, "Advanced").click()
    page.get_by_label("Colours").fill("1")
    expect(page).to_have_url(re.compile("color%3D1"))
    shared = page.context.new_page()
    shared.goto(page.url)
    expect(shared.get_by_label("Colours")).to_have_value("1")
    weights = {"color": 1, "gist": 0.25, "hog": 0.25, "lbp": 0.25}
    expect_hits(shared, index.search(start, 60, weights=weights, **options))


def test_a_file_is_found_by_name_and_find_similar_leaves_the_filter_behind(page, site, library):
    visit(page, site.url, "search?min_score=0.99")
    expect(page.locator(".in-force")).to_have_text("At least 99% alike")
    page.keyboard.press("/")
    page.keyboard.type("100_7105.JPG\n")
    expect(title(page)).to_have_text("1 matching image")
    card(page, library.named).get_by_role("link").click()
    button(page.get_by_role("dialog"), "Find similar").click()
    expect_hits(page, site.index.search(library.named, 60))
    expect(page.get_by_label("Search", exact=True)).to_have_value("")
    expect(page.locator(".in-force")).to_be_empty()


def test_filters_are_picked_from_lists(page, site, library):
    visit(page, site.url)
    images, files = site.index.manifest.counts.contents, len(site.index)
    expect(page.locator("#about")).to_contain_text(f"{files} files")
    expect(page.locator(".heading")).to_contain_text(f"{images} imagesIn {files} files: identical")
    pick(page, "Date", "2019-07")
    expect(page.locator(".card .name")).to_have_text([library.named.name])
    button(page, "Any date").click()
    pick(page, "Label", "kind1")
    expect(title(page)).to_have_text(f"{len(site.index.images('label = kind1'))} matching images")
    pick(page, "Issue", "Dark")
    expect(page.locator(".card .name")).to_have_text([re.compile("dark")] * len(library.dark))
    page.go_back()
    expect(button(page, "Issue")).to_be_visible()


@pytest.mark.parametrize("field", ["Search", "Filter"])
def test_typing_goes_on_while_results_arrive(page, site, field):
    visit(page, site.url)
    held = []
    page.route("**/api/images?*", lambda route: held.append(route))
    if field == "Filter":
        button(page, "Advanced").click()
    box = page.get_by_label(field, exact=True)
    with page.expect_request("**/api/images?*"):
        box.press_sequentially("width > 1\n")
    box.press("Home")
    page.keyboard.type("not")
    page.unroute("**/api/images?*")
    expect(title(page)).to_contain_text("matching")
    page.keyboard.type(" tu3 ")
    expect(box).to_have_value("not tu3 width > 1")
    expect(box).to_be_focused()
    expect(page).to_have_url(re.compile("#/search"))


@pytest.mark.parametrize("way", ["drop", "paste", "choose"])
def test_search_with_an_image_of_ones_own(page, site, way):
    data = photo_bytes(4242, 3)
    file = {"name": MARKED_NAME, "mimeType": "image/jpeg", "buffer": data}
    page.on("filechooser", lambda chooser: chooser.set_files(file))
    visit(page, site.url, "clusters")
    if way == "choose":
        page.keyboard.press("u")
    else:
        page.evaluate(HAND_OVER, [way, list(data)])
    expect_hits(page, site.index.search(data, 60))


def test_an_upload_and_its_examples_outlast_a_reload_a_link_and_a_restart(page, site):
    data, index = photo_bytes(4243, 2), site.index
    visit(page, site.url)
    page.evaluate(HAND_OVER, ["drop", list(data)])
    expect_hits(page, hits := index.search(data, 60))
    button(item(page, 9), "More like this").click()
    expect_hits(page, steered := index.search(data, 60, like=index.describe_id(hits[9].id)))
    route = page.url.partition("#/")[2]
    page.reload()
    expect_hits(page, steered)
    colleague = page.context.browser.new_page()
    visit(colleague, site.url, route)
    expect_hits(colleague, steered)
    colleague.close()

    with serving(site.location) as (restarted, _):
        visit(page, restarted, route)
        expect(page.locator(".state")).to_contain_text("Drop it here again")
        page.evaluate(HAND_OVER, ["drop", list(data)])
        expect_hits(page, steered)


def test_search_by_words(page, tiny, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("MNGS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MNGS_DEVICE", "cpu")
    write_photos(tmp_path / "photos", 24)
    build_index(tmp_path / "photos", tmp_path / "index", views=f"hf:{tiny('clip')}", workers=1)
    with serving(tmp_path / "index") as (url, _):
        visit(page, url)
        page.keyboard.press("/")
        page.keyboard.type("a red bus\n")
        expect(title(page)).to_have_text("Most alike", timeout=120_000)
        expect_hits(page, Index.open(tmp_path / "index").search(text="a red bus", k=60))
        page.keyboard.press("Control+a")
        page.keyboard.type("23.jpg\n")
        expect(title(page)).to_have_text("1 matching image")


@pytest.mark.parametrize(("truncated", "words"), [(False, "every hit"), (True, "Add a filter")])
def test_the_end_of_the_hits_is_explained(page, site, library, truncated, words):
    def answer(route):
        route.fulfill(json=route.fetch().json() | {"truncated": truncated})

    page.route("**/api/search?*", answer)
    visit(page, site.url, f"search?id={id_of(library.named)}&folder=kind0")
    scroll_to(page, len(site.index.images("folder = kind0")) - 1)
    expect(page.locator(".ending")).to_contain_text(words)


def test_empty_and_error_states(page, site):
    states = {
        "search?where=width>9999": "No image matches",
        "search?where=widht>1": "did you mean 'width'",
        "search?q=widht>1": "did you mean 'width'",
        "search?q=it's (not here": "No file has",
        f"search?id={'0' * 32}": "No image has the id",
        f"clusters?cluster={MARKUP}": f"no cluster {MARKUP}",
        "clusters?cluster=0&component=9999": "no component 9999",
        "versions?version=9": "does not exist",
        "nowhere": "no such view",
    }
    for route, words in states.items():
        visit(page, site.url, route)
        expect(page.locator(".state")).to_contain_text(words)
        assert page.locator(".state svg").first.bounding_box()["width"] >= 24
