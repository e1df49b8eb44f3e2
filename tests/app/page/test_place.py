"""Never losing one's place: paging, Back, the viewer and the keyboard."""

import re

import pytest
from playwright.sync_api import expect

from tests.app.page.steps import (
    IN_BROWSER,
    button,
    drawn,
    expect_hits,
    item,
    scroll_to,
    title,
    visit,
)
from tests.app.server.gallery import id_of

pytestmark = IN_BROWSER

ZOOM = "(image) => new DOMMatrix(getComputedStyle(image).transform).a"


def link(page, position):
    return item(page, position).get_by_role("link")


def top(page, position):
    return pytest.approx(item(page, position).bounding_box()["y"], abs=1)


def test_a_long_list_shows_each_image_once_and_holds_few_cards(page, site):
    images = site.index.images()
    visit(page, site.url)
    for position in [*range(0, len(images), 59), len(images) - 1]:
        scroll_to(page, position)
        expect(item(page, position)).to_have_attribute("data-id", images[position].id)
    expect(item(page, 0)).to_have_count(0)
    assert page.locator(".card").count() <= 180
    page.keyboard.press("Home")
    expect_hits(page, images)


@pytest.mark.parametrize("view", ["search", "hits", "cluster", "outliers"])
def test_back_and_a_reload_return_to_the_same_image(page, site, library, view):
    largest = max(site.index.clusters(level=0), key=lambda cluster: cluster.size)
    route, position = {
        "search": ("search", 300),
        "hits": (f"search?id={id_of(library.named)}", 200),
        "cluster": (f"clusters?cluster={largest.cluster}&level=0", largest.size - 20),
        "outliers": ("outliers", 130),
    }[view]
    visit(page, site.url, route)
    scroll_to(page, position)
    before, id = top(page, position), item(page, position).get_attribute("data-id")
    link(page, position).click()
    button(page.get_by_role("dialog"), "Find similar").click()
    expect(item(page, 0)).to_have_attribute("data-id", id)
    assert page.evaluate("scrollY") == 0

    page.go_back()
    expect(page.get_by_role("dialog")).to_contain_text(id)
    page.go_back()
    expect(link(page, position)).to_be_focused()
    assert top(page, position) == before
    page.reload()
    expect(link(page, position)).to_be_focused()
    assert top(page, position) == before


def test_steering_keeps_the_scroll_position_and_the_focus(page, site, library):
    visit(page, site.url, f"search?id={id_of(library.named)}")
    scroll_to(page, 70)
    link(page, 70).focus()
    before = top(page, 70)
    for examples, key in enumerate("+-", 2):
        page.keyboard.press(key)
        expect(page.locator(".example")).to_have_count(examples)
        expect(link(page, 70)).to_be_focused()
        assert top(page, 70) == before


def test_the_viewer_steps_across_pages_zooms_and_closes_on_the_last_image(page, site):
    images, viewer = site.index.images(), page.get_by_role("dialog")
    visit(page, site.url)
    scroll_to(page, 58)
    link(page, 58).dblclick()
    expect(viewer).to_have_count(1)
    expect(viewer.locator("code.path").first).to_have_text(images[58].path)
    assert viewer.locator("img").evaluate(ZOOM) == 1
    for position, key in [(59, "ArrowRight"), (60, "ArrowRight"), (61, "ArrowRight")]:
        page.keyboard.press(key)
        expect(viewer.locator("code.path").first).to_have_text(images[position].path)
    button(viewer, "Previous").click()
    expect(page).to_have_url(re.compile(f"open={images[60].id}"))

    for position, (start, end) in [(61, (600, 300)), (60, (300, 600))]:
        swipe = {"source_position": {"x": start, "y": 200}, "target_position": {"x": end, "y": 200}}
        viewer.locator(".zoom-frame").drag_to(viewer.locator(".zoom-frame"), **swipe)
        expect(page).to_have_url(re.compile(f"open={images[position].id}"))

    viewer.locator(".zoom-frame").click()
    assert viewer.locator("img").evaluate(ZOOM) == 3
    page.keyboard.press("-")
    assert 1 < viewer.locator("img").evaluate(ZOOM) < 3
    page.go_back()
    expect(viewer).to_have_count(0)
    expect(link(page, 60)).to_be_focused()
    expect(link(page, 60)).to_be_in_viewport()


def test_a_link_to_an_open_image_closes_into_its_view(page, site, library):
    visit(page, site.url, f"clusters?open={id_of(library.named)}")
    expect(page.get_by_role("dialog")).to_contain_text("2019-07-14 10:00:00")
    page.keyboard.press("Escape")
    expect(page).to_have_url(f"{site.url}#/clusters")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_page_that_fails_is_tried_again_where_it_stands(page, site):
    visit(page, site.url)
    refuse = {"status": 500, "json": {"error": "the disk is tired"}}
    page.route("**/api/images?*offset=180*", lambda route: route.fulfill(**refuse), times=1)
    scroll_to(page, 179)
    expect(page.locator(".state")).to_contain_text("The disk is tired")
    button(page, "Try again").click()
    expect(item(page, 180)).to_have_attribute("data-id", site.index.images()[180].id)


def test_the_keyboard_alone(page, site, library):
    visit(page, site.url, f"search?id={id_of(library.named)}")
    for key in ("ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(link(page, 1)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Likeness to the query")
    page.keyboard.press("Escape")
    expect(link(page, 1)).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(link(page, 7)).to_be_focused()
    id = item(page, 7).get_attribute("data-id")
    page.keyboard.press("s")
    expect(page).to_have_url(f"{site.url}#/search?id={id}")

    page.keyboard.press("t")
    page.reload()
    drawn(page)
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 18, 23)")
    page.keyboard.press("6")
    expect(title(page)).to_have_text("1 version")
    button(page, "Keyboard").dblclick()
    expect(page.get_by_role("dialog")).to_have_count(1)
