"""Clusters, the map and versions, and names that must stay text."""

import re

from playwright.sync_api import expect

from tests.app.page.steps import (
    IN_BROWSER,
    JOB_MS,
    button,
    card,
    drawn,
    expect_hits,
    expect_said,
    expect_selected,
    item,
    marked,
    pick,
    title,
    type_value,
    visit,
)
from tests.app.server.gallery import COLUMN, MARKED_NAME, MARKUP, id_of

pytestmark = IN_BROWSER

OPAQUE = """() => {
  const canvas = document.querySelector("canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.filter((value, at) => at % 4 === 3 && value > 250).length;
}"""


def test_clusters_have_names_levels_and_components(page, site):
    index = site.index
    coarse, finer = index.clusters(level=0), index.clusters(level=1)
    visit(page, site.url, "clusters")
    page.locator(".heading .chip").nth(1).click()
    names = [one.name.capitalize() if one.named_by else f"Cluster {one.cluster}" for one in finer]
    expect(page.locator(".album h2")).to_have_text(names)
    assert any(name.startswith("Kind") for name in names)

    parent = max(coarse, key=lambda one: len(one.components))
    children = [one for one in finer if one.parent == parent.cluster]
    item(page, children[0].cluster).click()
    expect(title(page)).to_have_text(names[children[0].cluster])
    page.get_by_role("link", name="Part of").click()
    chips = [f"{names[one.cluster]} {one.size}" for one in children]
    expect(page.locator(".chips .chip:has(img)")).to_have_text(chips)

    component = next(iter(parent.components))
    visit(page, site.url, f"clusters?cluster={parent.cluster}&level=0&component={component}")
    expect_hits(page, members := index.images(component=component))
    expect(page.locator(".heading p")).to_have_text(re.compile(f"^{len(members)} images"))


def test_the_map_opens_an_image_and_keeps_its_camera(page, site, library):
    visit(page, site.url, f"map?id={id_of(library.named)}")
    page.wait_for_function(f"() => ({OPAQUE})() > 10_000")
    page.locator("canvas").click()
    expect(page.get_by_role("dialog")).to_contain_text(library.named.name)
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.keyboard.press("-")
    expect(page).to_have_url(re.compile(f"at={id_of(library.named)}_"))
    zoomed_out = page.url
    page.mouse.wheel(0, -100)
    expect(page).not_to_have_url(zoomed_out)
    assert float(page.url.rpartition("_")[2]) > float(zoomed_out.rpartition("_")[2])
    page.goto(f"{site.url}#/map?id={id_of(library.named)}&at={id_of(library.deep)}_0.5_0.5_50")
    page.locator("canvas").click()
    expect(page.get_by_role("dialog")).to_contain_text(library.deep.name)
    visit(page, site.url, f"map?at={'0' * 32}_0_0_50&show=clusters")
    expect_said(page, "not on this version's map")


def test_the_map_highlights_a_folder_and_a_region_is_selected(page, site):
    index = site.index
    folder = {image.id for image in index.images("folder = kind2")}
    visit(page, site.url, "map?show=clusters")
    page.wait_for_function(f"() => ({OPAQUE})() > 0")
    everything = page.evaluate(OPAQUE)
    pick(page, "Folder", "kind2")
    expect(page.locator(".modes")).to_contain_text(f"{len(folder)} of")
    button(page, "Show everything").click()
    page.wait_for_function(f"() => Math.abs(({OPAQUE})() / {everything} - 0.25) < 0.07")

    # Everything is in sight, so the canvas's middle is the map's.
    button(page, "Any folder").click()
    expect(page.locator(".modes")).to_contain_text("Alike ones lie close")
    button(page, "Show everything").click()
    box, layout = page.locator("canvas").bounding_box(), index.layout()
    page.keyboard.down("Shift")
    page.mouse.move(1, box["y"] + 1)
    page.mouse.down()
    page.mouse.move(box["width"] / 2 - 2, box["y"] + box["height"] - 1, steps=3)
    page.mouse.up()
    page.keyboard.up("Shift")
    cells = zip(layout["ids"], layout["columns"], strict=True)
    left = {id for id, column in cells if column < layout["width"] / 2}
    expect_selected(page, len(left))
    page.keyboard.press("g")
    type_value(page, "tag", "west")
    assert marked(index, "tag", "west") == left

    page.keyboard.press("Escape")
    page.get_by_label("Search", exact=True).fill("kind2/")
    button(page, "Select them").click()
    expect_selected(page, len(folder))


def test_a_versions_changes_have_thumbnails_and_a_filter(page, url, gallery):
    visit(page, url, "versions")
    page.get_by_role("link", name="Version 2").click()
    expect(item(page, 0)).to_contain_text(f"{gallery.removed.name}photos/kind3removed")
    page.wait_for_function("() => document.querySelector('#item-0 img').naturalWidth === 96")
    page.get_by_role("link", name="moved 1", exact=True).click()
    expect(page.locator(".card")).to_have_text([re.compile(gallery.moved_from.name)])
    page.get_by_role("link", name=re.compile("^added")).click()
    page.get_by_label("Search", exact=True).fill("twin")
    expect(page.locator(".card")).to_have_count(2)
    page.get_by_label("Search", exact=True).fill("")
    page.get_by_role("link", name=re.compile("^not indexed")).click()
    expect(page.locator(".entry", has_text="failed")).to_contain_text(f"broken {MARKED_NAME}")


def test_names_and_metadata_stay_text(page, url, gallery):
    visit(page, url, f"search?id={id_of(gallery.marked)}")
    expect(item(page, 0).locator(".name")).to_have_text(MARKED_NAME)
    page.wait_for_function("() => document.querySelector('.card img').naturalWidth === 400")
    item(page, 0).get_by_role("link").click()
    expect(page.locator("dialog code.path")).to_have_text([str(gallery.marked), str(gallery.twin)])
    visit(page, url, f"search?id={id_of(gallery.noted)}")
    card(page, gallery.noted).get_by_role("link").click()
    expect(page.locator("dialog dt").first).to_have_text(COLUMN)
    expect(page.locator("dialog dd").first).to_have_text(MARKUP)
    visit(page, url, f"search?id={id_of(gallery.latin)}")
    expect(item(page, 0).locator(".name")).to_have_text(re.compile(r"caf.\.jpg"))


def test_the_address_of_the_wrong_labels_leads_to_the_audit(page, url, gallery):
    page.goto(f"{url}#/outliers?column=folder")
    expect(page).to_have_url(re.compile("audit"))
    drawn(page, JOB_MS)
    expect(title(page)).to_have_text("Wrong label")
    expect(card(page, gallery.misfiled).locator(".relabel .badge")).to_have_text(["kind2", "kind3"])
