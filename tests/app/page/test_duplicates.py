"""Reviewing copies in the browser, judged by what the library and `mngs clean` then do."""

import csv
import json
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.serve import serving
from mngs_core import Index, build_index, list_marks, undo_marks
from mngs_core.curation.cleaning import clean
from mngs_core.curation.marks import list_batches
from tests.app.page.steps import IN_BROWSER, button, card, drawn, expect_said, title, visit
from tests.app.page.test_access import SERIOUS, SMALL_CONTROLS, axe  # noqa: F401
from tests.app.server.gallery import MARKED_NAME, id_of
from tests.curation.scenes import photo, write

pytestmark = IN_BROWSER

CAT, TWIN, SMALL = "2019/cat.png", f"Backup/{MARKED_NAME}.png", "2020/cat small.jpg"
CUP, CUPS = "2019/cup.png", [f"Backup/cup {n}.png" for n in range(7)]
SHOT, SHOT_TWIN, NEXT_SHOT = "2020/shot.png", "Backup/shot.png", "2020/shot 2.png"


def make_photos(folder):
    moved = photo(0).copy()
    moved.paste(photo(0).crop((120, 40, 260, 200)).transpose(Image.FLIP_LEFT_RIGHT), (120, 40))
    pictures = {CAT: photo(1), TWIN: photo(1), SMALL: photo(1).reduce(2), "2019/bike.png": photo(3)}
    pictures |= dict.fromkeys([CUP, *CUPS], photo(2))
    pictures |= {SHOT: photo(0).crop((0, 0, 360, 360)), NEXT_SHOT: moved.crop((30, 20, 390, 380))}
    return write(folder, pictures | {SHOT_TWIN: pictures[SHOT]})


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    photos, location = make_photos(folder / "photos"), folder / "idx"
    build_index(photos, location, views="color", fit_size=16, workers=1)
    with serving(location) as (url, _):
        yield SimpleNamespace(url=url, photos=photos, location=location)


@pytest.fixture
def copies(served):
    """The served collection, without the marks of earlier tests."""
    index = Index.open(served.location)
    while any(not (one.undone or one.undoes) for one in list_batches(index)):
        undo_marks(index)
    return SimpleNamespace(**vars(served), index=index)


def box(page, copies, name):
    return card(page, copies.photos / name).get_by_label("Keep", exact=True)


def group(page, copies, name):
    return page.locator(".group").filter(
        has=page.get_by_title(str(copies.photos / name), exact=True)
    )


def to_be_moved(copies):
    plan = clean(Index.open(copies.location))
    return {str(Path(one.path).relative_to(copies.photos)) for one in plan.moved}


def test_a_review_is_shared_undone_and_handed_over(page, copies, mngs):
    visit(page, copies.url, "duplicates")
    expect(page.locator(".decided")).to_have_text("0 of 3 reviewed")
    expect(page.locator(".heading")).to_contain_text(f"Dropping {len(to_be_moved(copies))} files")
    other = page.context.new_page()
    visit(other, copies.url, "duplicates")
    box(other, copies, TWIN).check()
    expect_said(other, "Keeping")
    other.close()
    for name in (TWIN, CAT):
        expect(box(page, copies, name)).to_be_checked()

    button(group(page, copies, CUP), "Keep all").click()
    expect(page.locator(".decided")).to_have_text("1 of 3 reviewed")
    expect(group(page, copies, CUP)).to_contain_text("keeping 8")
    button(page.locator("#toast"), "Undo").click()
    expect(group(page, copies, CUP)).to_contain_text("keeping 1")
    expect(box(page, copies, TWIN)).to_be_checked()
    box(page, copies, CUP).click()
    expect_said(page, "One file of each group stays")
    expect(box(page, copies, CUP)).to_be_checked()

    page.get_by_role("link", name="Undecided only").click()
    drawn(page)
    card(page, copies.photos / CUP).get_by_role("link").focus()
    page.keyboard.press("y")
    expect(group(page, copies, CUP)).to_contain_text("Reviewed")
    expect(card(page, copies.photos / CUP).get_by_role("link")).to_be_focused()

    button(page, "Clean up").click()
    expect(page.get_by_role("dialog")).to_contain_text("would move 9 files")
    plan = mngs(*shlex.split(page.locator(".command").first.inner_text())[1:], "--json").json
    moved = {str(copies.photos / name) for name in (SMALL, SHOT_TWIN, *CUPS)}
    assert {one["path"] for one in plan["moved"]} == moved
    with page.expect_download() as saved:
        button(page, "Export the keep-list").click()
    with open(saved.value.path()) as file:
        assert {row["path"] for row in csv.DictReader(file)} == set(copies.index.paths()) - moved


def test_bursts_are_no_copies_and_stay_unless_they_are_unticked(page, copies):
    visit(page, copies.url, "duplicates?similar=true")
    expect(title(page)).to_contain_text("related shot")
    for name in (SHOT, NEXT_SHOT):
        expect(box(page, copies, name)).to_be_checked()
    expect(page.locator(".heading")).to_contain_text(f"Dropping {len(to_be_moved(copies))} files")
    for name in (SHOT, SHOT_TWIN):  # the twin is ticked once it is the last of its bytes
        box(page, copies, name).uncheck()
        expect(card(page, copies.photos / name)).to_contain_text("marked drop")
    page.get_by_role("link", name="Bursts too").click()
    expect(group(page, copies, SHOT)).to_contain_text("none stays")
    button(page, "Clean up").click()
    with page.expect_download() as saved:
        button(page, "Export the keep-list").click()
    listed = Path(saved.value.path()).read_text()
    assert [name in listed for name in (SHOT, SHOT_TWIN, NEXT_SHOT)] == [False, False, True]


def test_copies_are_compared_under_one_zoom_and_told_apart(page, copies):
    visit(page, copies.url, "duplicates")
    group(page, copies, CAT).get_by_role("link", name="Compare").click()
    small = page.locator(".pane").filter(has_text="cat small.jpg")
    expect(small.locator("mark")).to_contain_text(["200 × 133", "JPEG"])  # noqa: RUF001
    expect(small).to_contain_text("The best file has more pixels")
    small.locator(".zoom-frame").click()
    small.get_by_label("Keep").check()
    expect(small).to_contain_text("marked keep")
    zooms = page.locator(".pane img").evaluate_all("(all) => all.map((one) => one.style.transform)")
    assert (len(zooms), len(set(zooms)), "scale(3)" in zooms[0]) == (3, 1, True)

    page.keyboard.press("n")
    expect(page.locator(".pane").first).to_contain_text("shot.png")
    assert SMALL not in to_be_moved(copies)
    page.go_back()
    expect(page.locator(".group")).to_have_count(3)
    expect(card(page, copies.photos / SMALL)).to_have_count(0)
    page.keyboard.press("z")
    expect(group(page, copies, CAT)).to_contain_text("cat small.jpg")


def test_the_ticks_of_the_released_page_are_taken_over(page, copies):
    foreign = ["/another/index.jpg", False]
    ticks = {TWIN: True, CAT: False, SHOT: False, "2019/bike.png": False}
    ticks = [[str(copies.photos / name), keep] for name, keep in ticks.items()]
    visit(page, copies.url, "search")
    page.evaluate("(t) => localStorage['mngs-verdicts-idx'] = t", json.dumps([*ticks, foreign]))
    visit(page, copies.url, "duplicates")
    button(page, "Take them over").click()
    expect_said(page, "Took over 2 of 4 ticks")
    expect(button(page, "Take them over")).to_have_count(0)
    # The other two drops would have left no file of their image.
    marks = {(one.path, one.kind) for one in list_marks(copies.index)}
    assert marks == {(ticks[0][0], "keep"), (ticks[1][0], "drop")}
    assert json.loads(page.evaluate("localStorage['mngs-verdicts-idx']")) == [foreign]


def test_the_comparison_fits_a_phone_and_passes_axe(phone, copies, axe):  # noqa: F811
    for route in ("duplicates", f"duplicates?compare={id_of(copies.photos / CAT)}"):
        visit(phone, copies.url, route)
        phone.evaluate(axe)
        assert phone.evaluate("document.documentElement.scrollWidth") == 390
        assert (phone.evaluate(SMALL_CONTROLS), phone.evaluate(SERIOUS)) == ([], [])
    for pane in phone.locator(".glass").all()[:2]:
        expect(pane).to_be_in_viewport(ratio=1)


def test_what_was_kept_stays_after_a_rename_and_beside_a_new_copy(page, copies):
    """It changes the collection, so it comes last."""
    visit(page, copies.url, "duplicates")
    button(group(page, copies, CAT), "Keep all").click()
    expect_said(page, "Keeping all 3")
    (copies.photos / "2020").rename(copies.photos / "2021")
    shutil.copy(copies.photos / CAT, copies.photos / "Backup/again.png")
    photo(1).save(copies.photos / "2021/new.jpg", quality=80)
    build_index(None, copies.location, workers=1)
    button(page, "Show it").click()
    expect(card(page, copies.photos / "2021/new.jpg")).to_be_visible(timeout=150_000)
    kept = (CAT, TWIN, "2021/cat small.jpg")
    for name in kept:
        expect(box(page, copies, name)).to_be_checked()
    expect(button(group(page, copies, CAT), "Reviewed")).to_be_visible()
    assert not to_be_moved(copies) & set(kept)
