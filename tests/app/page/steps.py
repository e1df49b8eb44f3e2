"""What the browser tests do and check again and again."""

import os
import re

import pytest
from playwright.sync_api import expect

from mngs_core import list_marks

# One worker runs them all, so that the collections are indexed once.
IN_BROWSER = [pytest.mark.full, pytest.mark.xdist_group("page")]
PATIENCE_MS = int(os.environ.get("MNGS_TEST_PATIENCE_MS", 30_000))
# A background job starts a process at a low priority, which may first compile its kernels.
JOB_MS = 150_000
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


def drawn(page, timeout=None):
    """Wait until the view that the address names is on show."""
    expect(page.locator("main")).to_have_attribute("aria-busy", "false", timeout=timeout)


def visit(page, url, route="search"):
    page.goto(f"{url}#/{route}")
    drawn(page, JOB_MS)


def card(page, path):
    return page.locator(".card").filter(has=page.get_by_title(str(path), exact=True))


def item(page, position):
    return page.locator(f"#item-{position}")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def title(page):
    return page.get_by_role("heading", level=1)


def expect_hits(page, hits):
    """The first cards are these images, in order."""
    assert hits
    for position, hit in enumerate(hits[:4]):
        expect(item(page, position)).to_have_attribute("data-id", hit.id)


def expect_selected(page, count):
    expect(page.locator("#selection > a")).to_have_text(f"{count} selected")


def expect_said(page, words):
    expect(page.locator("#toast")).to_contain_text(words)


def scroll_to(page, position):
    """Scroll down as a user would, a screen at a time, until that item is in the middle."""
    page.wait_for_function(
        """(id) => {
          document.getElementById(id)?.scrollIntoView({ block: "center" });
          return document.getElementById(id) ?? void scrollBy(0, innerHeight);
        }""",
        arg=f"item-{position}",
    )


def pick(page, facet, value):
    button(page.locator("#finder"), facet).click()
    page.locator(":popover-open").get_by_role("button", name=re.compile(f"^{value}")).first.click()


def type_value(page, field, value):
    """Answer the dialog that asks for a tag or a label."""
    page.get_by_label(f"The {field}", exact=True).fill(value)
    page.keyboard.press("Enter")
    expect(page.locator("dialog.modal")).to_have_count(0)


def marked(index, kind, value):
    """The ids that the library, not the server, finds under a mark."""
    return {mark.id for mark in list_marks(index) if (mark.kind, mark.value) == (kind, value)}
