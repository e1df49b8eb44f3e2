"""Selecting, deciding and taking away."""

import csv
import re
import zipfile
from pathlib import Path

from playwright.sync_api import expect

from benchmarks.serve import serving
from mngs_core import mark
from tests.app.page.steps import (
    IN_BROWSER,
    JOB_MS,
    button,
    card,
    expect_said,
    expect_selected,
    item,
    marked,
    pick,
    scroll_to,
    title,
    type_value,
    visit,
)
from tests.app.server.gallery import id_of

pytestmark = IN_BROWSER


def tick(page, position, **options):
    item(page, position).get_by_role("checkbox").click(**options)


def action(page, name):
    return button(page.locator("#selection"), name)


def saved(page, name):
    with page.expect_download() as download:
        action(page, name).click()
    return download.value.path()


def test_one_selection_gathers_from_several_views_and_is_tagged(page, site):
    index, images = site.index, site.index.images()
    visit(page, site.url)
    tick(page, 2)
    scroll_to(page, 250)
    tick(page, 250, modifiers=["Shift"])
    expect_selected(page, 249)
    item(page, 249).get_by_role("link").click(modifiers=["Control"])
    wanted = {image.id for image in images[2:251]} - {images[249].id}

    page.get_by_role("link", name="Clusters").click()
    item(page, 0).click()
    expect(page.locator(".heading")).to_contain_text("most typical first")
    button(page, "Select all").click()
    wanted |= {image.id for image in index.images(cluster=0)}
    expect_selected(page, len(wanted))
    page.reload()
    expect(item(page, 0).get_by_role("checkbox")).to_be_checked()

    action(page, "Tag").click()
    type_value(page, "tag", "<b>best</b>")
    expect(item(page, 0).locator(".marks")).to_have_text("#<b>best</b>")
    assert marked(index, "tag", "<b>best</b>") == wanted
    button(page, "Undo").click()
    expect(item(page, 0).locator(".marks")).to_have_count(0)
    assert marked(index, "tag", "<b>best</b>") == set()
    button(page, "Redo").click()
    expect_said(page, "Redone")
    assert marked(index, "tag", "<b>best</b>") == wanted

    page.keyboard.press("Escape")
    expect(page.locator("#selection")).to_be_hidden()
    button(page, "Undo").click()
    expect_selected(page, len(wanted))
    page.keyboard.press("z")
    expect_said(page, "Undone")
    assert marked(index, "tag", "<b>best</b>") == set()


def test_a_selection_is_looked_through_taken_away_and_searched_by(page, site, library):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(page, site.url, "search?q=misfiled")
    page.keyboard.press("a")
    page.get_by_role("link", name="3 selected").click()
    expect(title(page)).to_have_text("3 images to look through")
    unwanted, *wanted = library.misfiled
    card(page, unwanted).get_by_role("link").press("Space")
    expect_selected(page, 2)

    action(page, "Copy paths").click()
    expect_said(page, "Copied 2 paths")
    assert sorted(page.evaluate("navigator.clipboard.readText()").split()) == [*map(str, wanted)]
    with open(saved(page, "List"), newline="") as file:
        assert sorted(Path(row["path"]) for row in csv.DictReader(file)) == wanted
    with zipfile.ZipFile(saved(page, "Zip")) as archive:
        assert {archive.read(name) for name in archive.namelist()} == {
            path.read_bytes() for path in wanted
        }
    page.evaluate("delete Navigator.prototype.clipboard")  # as over plain HTTP
    action(page, "Copy paths").click()
    expect(page.get_by_label("Paths", exact=True)).to_have_value(re.compile(wanted[0].name))
    page.keyboard.press("Escape")

    action(page, "Find similar").click()
    expect(page.locator(".example")).to_have_count(2)
    expect(item(page, 2)).to_have_attribute("data-id", site.index.search(like=wanted)[2].id)


def test_all_the_hits_above_a_score_are_selected(page, site, library):
    hits = site.index.search(library.named, 500, ranking="fused", min_score=0.1)
    assert 60 < len(hits) < 300
    visit(page, site.url, f"search?id={id_of(library.named)}&ranking=fused&min_score=0.1")
    button(page, "Select all").click()
    expect_selected(page, len(hits))


def test_marks_are_shared_with_other_tabs_and_the_command_line(page, site, library, mngs):
    id, other = id_of(library.deep), page.context.new_page()
    visit(other, site.url, "search?q=deep.jpg")
    visit(page, site.url, f"search?open={id}")
    viewer = page.get_by_role("dialog", name="Image", exact=True)
    button(viewer, "Label").click()
    type_value(page, "label", "it's rare")
    expect(viewer.locator(".chip.set")).to_have_text(["it's rare"])
    expect(item(other, 0).locator(".marks")).to_have_text("it's rare")
    listed = mngs("marks", "--index", site.location, "--json").lines
    assert {"path": str(library.deep), "id": id, "kind": "label", "value": "it's rare"} in listed

    mngs("mark", library.deep, "--tag", "seen", "--index", site.location)
    expect(viewer.locator(".chip.set")).to_have_text(["it's rare", "#seen"])
    button(viewer, "Remove #seen").click()
    expect(viewer.locator(".chip.set")).to_have_text(["it's rare"])
    page.keyboard.press("Escape")
    pick(page, "Label", "it's rare")
    expect(title(page)).to_have_text("1 matching image")

    button(page, "Decisions").click()
    button(page.get_by_role("listitem").filter(has_text="label × 1").first, "Undo").click()  # noqa: RUF001
    expect(page.locator(".state")).to_contain_text("No image matches")


def test_an_audit_is_worked_through(page, site, library):
    index, (first, second, third) = site.index, library.misfiled
    visit(page, site.url, "audit")
    expect(page.get_by_role("link", name=re.compile(r"^Duplicate \d"))).to_be_visible(
        timeout=JOB_MS
    )
    expect(page.locator(".classes")).to_contain_text("kind0")
    page.get_by_role("link", name=re.compile("^Wrong label")).click()
    expect(card(page, first).locator(".relabel .badge")).to_have_text(["kind2", "kind3"])
    order = page.locator(".card .name").all_text_contents()
    button(card(page, first), "Accept").click()
    expect(card(page, first)).to_contain_text("Settled")
    card(page, second).get_by_role("link").click()
    expect(button(page.get_by_role("dialog"), "Dismiss")).to_be_visible()
    page.keyboard.press("n")
    expect(page.get_by_role("dialog")).to_contain_text("Dismissed")
    page.keyboard.press("Escape")
    card(page, third).get_by_role("checkbox").check()
    action(page, "Accept").click()
    expect(page.locator(".heading")).to_contain_text(f"3 of {len(order)} decided")
    expect(page.locator(".card .name")).to_have_text(order)
    assert marked(index, "label", "kind3") == {id_of(first), id_of(third)}
    assert marked(index, "dismiss", "wrong_label") == {id_of(second)}

    page.get_by_role("link", name=re.compile("^Dark")).click()
    expect(title(page)).to_have_text("Dark")
    page.get_by_role("link", name="Undecided only").click()
    expect(page.locator(".heading .chip")).to_have_attribute("aria-current", "true")
    following = item(page, 1).get_attribute("data-id")
    item(page, 0).get_by_role("link").click()
    button(page.get_by_role("dialog"), "Dismiss").click()
    expect(page.locator(".card")).to_have_count(2)
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("dialog")).to_contain_text(following)
    button(page, "Close").click()
    button(page, "Select all").click()
    expect_selected(page, 3)
    action(page, "Dismiss").click()
    expect_said(page, "Dismissed 2 findings")
    expect(page.locator(".state")).to_contain_text("Nothing left to decide")
    assert marked(index, "dismiss", "dark") == set(map(id_of, library.dark))


def test_a_read_only_server_shows_marks_and_offers_no_way_to_make_them(page, site, library):
    mark(site.index, [library.named], tag="old")
    with serving(site.location, "--read-only") as (url, _):
        visit(page, url, "search?tag=old")
        expect(page.locator("#about")).to_contain_text("read only")
        tick(page, 0)
        offered = ["Find similar", "Copy paths", "List", "Zip"]
        expect(page.locator("#selection .button")).to_have_text(offered)
        item(page, 0).get_by_role("link").click()
        expect(page.get_by_role("dialog").locator(".chip")).to_have_text(["#old"])
        expect(button(page, "Remove #old")).to_have_count(0)
