"""A whole piece of work in Firefox. Playwright cannot drive a stock one, so Selenium does."""

import shutil
import zipfile

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.app.page.steps import IN_BROWSER, JOB_MS, marked

pytestmark = IN_BROWSER


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    binary = shutil.which("firefox") or shutil.which("firefox-esr")
    if not (binary and (driver := shutil.which("geckodriver"))):
        pytest.skip("firefox and geckodriver are not on PATH")
    monkeypatch.setenv("SE_OFFLINE", "true")
    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    options.add_argument("-headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(tmp_path))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.set_window_size(1280, 900)
        yield browser


def test_find_select_tag_download_and_go_back(firefox, site, library, tmp_path):
    wait = WebDriverWait(firefox, JOB_MS / 1000, 0.1, [StaleElementReferenceException]).until

    def find(selector, text=""):
        found = lambda _: firefox.find_elements("css selector", selector)  # noqa: E731
        return wait(lambda _: next((one for one in found(_) if text in one.text), None), selector)

    def press(*keys):
        ActionChains(firefox).send_keys(*keys).perform()

    firefox.get(site.url)
    find(".card")
    press("/", library.named.name, Keys.ENTER)
    find("h1", "1 matching image")
    find("#item-0 a").click()
    find(".viewer .button", "Find similar").click()
    hits = site.index.search(library.named, 60)
    find(f"#item-40[data-id='{hits[40].id}'] a").click()
    press(Keys.ARROW_RIGHT)
    find(".viewer code", hits[41].id)
    firefox.back()
    find("#item-41 a:focus")
    press(" ", Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    ActionChains(firefox).key_down(Keys.SHIFT).send_keys(" ").key_up(Keys.SHIFT).perform()
    find("#selection > a", "3 selected")
    press("g")
    find(".modal input").send_keys("fox", Keys.ENTER)
    find("#item-42 .marks", "#fox")
    assert marked(site.index, "tag", "fox") == {hit.id for hit in hits[41:44]}
    find("#selection button", "Zip").click()
    wait(lambda _: zipfile.is_zipfile(tmp_path / "selection.zip"))
    with zipfile.ZipFile(tmp_path / "selection.zip") as archive:
        assert len(archive.namelist()) == 3

    scrolled = firefox.execute_script("return scrollY")
    find("nav a", "Map").click()
    find(".modes", "Alike ones lie close")
    find(".picker button", "Tag").click()
    find(".option", "fox").click()
    find(".modes", "3 of")
    firefox.execute_script("history.go(-2)")
    find("#item-42 :checked")
    assert scrolled > 500
    assert firefox.execute_script("return scrollY") == pytest.approx(scrolled, abs=1)
