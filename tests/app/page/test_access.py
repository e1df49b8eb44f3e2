"""Narrow screens, touch, and what axe-core finds."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.app.page.library import LONG_FOLDER
from tests.app.page.steps import (
    IN_BROWSER,
    button,
    drawn,
    expect_selected,
    item,
    pick,
    title,
    visit,
)
from tests.app.server.gallery import id_of

pytestmark = IN_BROWSER

ROUTES = [
    "search?q=kind1",
    "search?id={id}&unlike={id}&min_score=0.1",
    "search?where=widht>1",
    "search?open={id}",
    "clusters",
    "clusters?cluster=0&level=0",
    "map?folder=kind1",
    "duplicates",
    "audit",
    "audit?issue=wrong_label",
    "versions",
    "versions?version=1",
]
SMALL_CONTROLS = """() =>
  [...document.querySelectorAll("button, .button, .chip, nav a, .pick, select")]
  .filter((control) => control.checkVisibility() && !control.matches(".link"))
  .filter((control) => Math.min(control.offsetWidth, control.offsetHeight) < 38)
  .map((control) => control.outerHTML.slice(0, 100))"""
SERIOUS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .filter(({ impact }) => impact === "serious" || impact === "critical")
  .flatMap(({ id, nodes }) => nodes.slice(0, 3).map((node) => `${id}: ${node.html}`))"""


@pytest.fixture(scope="module")
def axe():
    """The source of axe-core."""
    if not (path := os.environ.get("AXE_CORE")):
        pytest.skip("AXE_CORE does not name the axe.min.js of npm's axe-core")
    return Path(path).read_text()


def test_steering_on_a_phone_leaves_hits_and_errors_in_sight(phone, site, library):
    visit(phone, site.url, f"search?id={id_of(library.named)}")
    for examples, name in enumerate(["More like this", "Less like this"], 2):
        button(item(phone, examples), name).tap()
        expect(phone.locator(".example")).to_have_count(examples)
    assert phone.evaluate("scrollY") == 0
    expect(item(phone, 1)).to_be_in_viewport(ratio=1)
    item(phone, 0).get_by_role("checkbox").tap()
    expect_selected(phone, 1)
    expect(button(phone, "Zip")).to_be_in_viewport(ratio=1)

    button(phone, "Advanced").tap()
    phone.get_by_label("Filter", exact=True).fill("widht > 1")
    button(phone, "Apply").tap()
    expect(phone.locator(".state > p")).to_be_in_viewport(ratio=1)


def test_every_view_fits_a_phone_and_has_controls_for_fingers(phone, site, library):
    for route in ROUTES:
        visit(phone, site.url, route.format(id=id_of(library.named)))
        assert phone.evaluate("document.documentElement.scrollWidth") == 390, route
        assert phone.evaluate(SMALL_CONTROLS) == [], route


def test_the_filters_stay_within_reach_as_the_window_widens(page, site):
    page.set_viewport_size({"width": 820, "height": 800})
    visit(page, site.url)
    page.set_viewport_size({"width": 1180, "height": 800})
    pick(page, "Folder", "kind0")
    expect(title(page)).to_contain_text("matching")
    button(page, "Advanced").click()
    expect(page.get_by_label("Filter", exact=True)).to_be_in_viewport(ratio=1)


def test_a_long_folder_does_not_hide_the_files_name(page, site):
    visit(page, site.url, "search?q=deep.jpg")
    item(page, 0).get_by_role("checkbox").check()
    page.get_by_role("link", name="1 selected").click()
    expect(item(page, 0).locator(".folder")).to_contain_text(LONG_FOLDER)
    name = item(page, 0).locator(".name")
    expect(name).to_have_text("deep.jpg")
    assert name.evaluate("(name) => name.scrollWidth <= name.clientWidth")


@pytest.mark.parametrize(("screen", "theme"), [("page", "light"), ("phone", "dark")])
def test_axe_finds_nothing_serious(request, site, library, axe, screen, theme):
    page, found = request.getfixturevalue(screen), {}
    page.emulate_media(color_scheme=theme, reduced_motion="reduce")
    visit(page, site.url, "search?q=dark")
    page.evaluate(axe)
    page.keyboard.press("a")
    for name in ("Folder", "Advanced", "Decisions", "Tag"):
        button(page, name).last.click()
        expect(page.locator(":popover-open, :modal")).to_be_visible()
        found[name] = page.evaluate(SERIOUS)
        page.keyboard.press("Escape")
    for route in ROUTES:
        visit(page, site.url, route.format(id=id_of(library.named)))
        if "open=" in route:
            expect(page.get_by_role("dialog")).to_contain_text(library.named.name)
        drawn(page)
        found[route] = page.evaluate(SERIOUS)
    assert {place: faults for place, faults in found.items() if faults} == {}
