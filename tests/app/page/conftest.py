import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from benchmarks.browser import CHROMIUM, chromium
from benchmarks.serve import serving
from mngs_core import Index
from tests.app.page.library import library  # noqa: F401
from tests.app.page.steps import PATIENCE_MS, PHONE
from tests.app.server.gallery import gallery  # noqa: F401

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


@pytest.fixture(scope="module")
def site(library, tmp_path_factory):  # noqa: F811
    """A served copy of the library's index, which the tests of one module may mark."""
    location = shutil.copytree(library.location, tmp_path_factory.mktemp("site") / "index")
    with serving(location) as (url, _):
        yield SimpleNamespace(url=url, location=location, index=Index.open(location))


@contextmanager
def _tab(browser, **options):
    """No script may fail, no name may become markup, and nothing may come from afar."""
    context = browser.new_context(**options)
    context.set_default_timeout(PATIENCE_MS)
    page, errors, addresses = context.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Content Security" in line.text and errors.append(line.text))
    page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
    yield page
    injected = page.evaluate("window.injected")
    context.close()
    assert (injected, errors) == (None, [])
    assert [a for a in addresses if not a.startswith("http://127.0.0.1:") or a.endswith("/x")] == []


@pytest.fixture
def page(browser):
    with _tab(browser, viewport={"width": 1280, "height": 800}) as page:
        yield page


@pytest.fixture
def phone(browser):
    with _tab(browser, **PHONE) as page:
        yield page
