import pytest
from playwright.sync_api import expect

from benchmarks.serve import serving
from tests.app.page.browser import CHROMIUM, chromium
from tests.app.server.gallery import gallery  # noqa: F401

PATIENCE_MS = 90_000
expect.set_options(timeout=PATIENCE_MS)


# Not for the session: Playwright leaves an event loop running, which other tests would meet.
@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("chromium is not on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def url(gallery):  # noqa: F811
    with serving(gallery.location) as (url, _):
        yield url


@pytest.fixture
def page(browser):
    """A fresh tab. No script may fail, no name may become markup, nothing may come from afar."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(PATIENCE_MS)
    page, errors, addresses = context.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Content Security" in line.text and errors.append(line.text))
    page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
    yield page
    assert page.evaluate("window.injected") is None
    context.close()
    assert errors == []
    assert [a for a in addresses if not a.startswith("http://127.0.0.1:") or a.endswith("/x")] == []
