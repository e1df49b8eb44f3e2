"""The server stops, wants a token, or publishes another version, while the page is in use."""

import os
import re
import shutil
from urllib.parse import urlsplit

from playwright.sync_api import expect

from benchmarks.serve import serving
from mngs_core import Index, build_index
from tests.app.page.steps import (
    IN_BROWSER,
    button,
    drawn,
    expect_hits,
    expect_said,
    item,
    marked,
    scroll_to,
    title,
    type_value,
    visit,
)
from tests.minio import minio  # noqa: F401
from tests.photos import write_photos

pytestmark = IN_BROWSER

WITH_TOKEN = {"MNGS_TOKEN": "a-token"}
NO_BLANK_TILE = """() => [...document.querySelectorAll(".card img")].every((image) => {
  const { top, bottom } = image.getBoundingClientRect();
  return bottom < 0 || top > innerHeight || image.naturalWidth > 0;
})"""


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_the_page_waits_for_a_stopped_server_and_goes_on(page, library):
    notice, images = page.locator("#notice"), library.index.images()
    with serving(library.location) as (url, _):
        visit(page, url)
        item(page, 0).get_by_role("checkbox").check()
    expect(notice).to_contain_text("The server does not answer")
    button(page, "Zip").click()
    expect_said(page, "The server does not answer")
    with page.expect_request("**/api/images?*"):
        page.wait_for_function("() => (scrollBy(0, 400), scrollY > 1200)")
        page.keyboard.press("End")

    with serving(library.location, "--port", str(urlsplit(url).port)):
        expect(notice).to_be_empty()
        page.wait_for_function(NO_BLANK_TILE)
        scroll_to(page, 200)
        expect(item(page, 200)).to_have_attribute("data-id", images[200].id)
        expect(page.locator(".state")).to_have_count(0)


def test_signing_in_tells_a_wrong_token_from_a_lost_network(page, library):
    with serving(library.location, env=os.environ | WITH_TOKEN) as (url, _):
        page.goto(f"{url}#/search?q=100_7105")
        problem = page.get_by_role("dialog").get_by_role("alert")
        sign_in(page, "wrøng ✓")
        expect(problem).to_contain_text("did not accept")
        page.context.set_offline(True)
        sign_in(page, "a-token")
        expect(problem).to_contain_text("does not answer")
        page.context.set_offline(False)
        sign_in(page, "a-token")
        expect(title(page)).to_have_text("1 matching image")
        page.wait_for_function(NO_BLANK_TILE)


def test_versions_never_mix_and_addresses_outlast_them(page, tmp_path):
    photos, location = tmp_path / "photos", tmp_path / "index"
    write_photos(photos, 200)
    build_index(photos, location, workers=1)
    old, other = Index.open(location).images(), page.context.new_page()
    with serving(location) as (url, _):
        visit(page, url)
        visit(other, url, f"map?id={old[0].id}")
        button(other, "Zoom out").click()
        expect(other).to_have_url(re.compile(f"at={old[0].id}"))
        place = f"map?at={other.url.partition('at=')[2]}"
        visit(other, url, "clusters")
        cluster = item(other, 0).get_attribute("href").removeprefix("#/")
        other.goto("about:blank")

        write_photos(photos, 30, seed=1)
        build_index(photos, location, workers=1, refit=True)
        expect(page.locator("#notice")).to_contain_text("Version 2 has been published")
        for position in (100, 199):
            scroll_to(page, position)
            expect(item(page, position)).to_have_attribute("data-id", old[position].id)
        button(page, "Show it").click()
        expect(title(page)).to_have_text("230 images")

        visit(other, url, cluster)
        expect(other.locator(".state")).to_contain_text("fitted again")
        visit(other, url, place)
        other.locator("canvas").click()
        expect(other.get_by_role("dialog")).to_contain_text(old[0].path)

        scroll_to(page, 199)
        item(page, 199).get_by_role("checkbox").check()
        shutil.rmtree(location)
        write_photos(tmp_path / "others", 40, seed=2)
        build_index(tmp_path / "others", location, workers=1)
        expect_said(page, "The index was rebuilt")
        expect(title(page)).to_have_text("40 images")
        expect_hits(page, Index.open(location).images())
        expect(page.locator("#selection")).to_be_hidden()


def test_a_whole_review_on_s3_with_a_token(page, minio, tmp_path):  # noqa: F811
    bucket = minio.new_bucket()
    paths = write_photos(tmp_path, 24)
    minio.upload({f"{bucket}/photos/{p.parent.name}/{p.name}": p.read_bytes() for p in paths})
    build_index(f"{bucket}/photos", f"{bucket}/index", workers=1)
    index = Index.open(f"{bucket}/index")
    with serving(f"{bucket}/index", env=os.environ | WITH_TOKEN) as (url, _):
        page.goto(url)
        sign_in(page, "a-token")
        drawn(page)
        page.get_by_label("Search", exact=True).fill("kind3/23.jpg")
        expect(title(page)).to_have_text("1 matching image")
        button(item(page, 0), "Find similar").click()
        expect_hits(page, hits := index.search(paths[23], 60))
        page.wait_for_function(NO_BLANK_TILE)
        item(page, 0).get_by_role("checkbox").click()
        item(page, 2).get_by_role("checkbox").click(modifiers=["Shift"])
        button(page.locator("#selection"), "Label").click()
        type_value(page, "label", "striped")
        assert marked(index, "label", "striped") == {hit.id for hit in hits[:3]}
        with page.expect_download() as download:
            button(page, "Zip").click()
        shutil.unpack_archive(download.value.path(), tmp_path / "zip", "zip")
        assert (tmp_path / "zip/kind3/23.jpg").read_bytes() == paths[23].read_bytes()
