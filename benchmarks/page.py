"""How soon each view of the web page is usable, and how smoothly 10,000 cards scroll.

python -m benchmarks.page --index SMALL LARGE [--no-copies]

The small index is the baseline of the views, and the first cards are that of the scrolling. Each
click is made in a new browser profile, after the server has worked out the view's data. The
indexes are not changed: the server runs on copies made of hard links.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
from playwright.sync_api import Browser, Page

from benchmarks.browser import chromium
from benchmarks.measure import show_table
from benchmarks.serve import serving

REPEATS = 3
# The card at which each stretch ends, and its speed: 50 pixels a frame are four screens a second.
STRETCHES = [(1000, 50), (9000, 150), (10_000, 50)]
# Longer than two frames at 60 Hz.
LATE_MS = 34

# Each step starts at the route, if it has one, and clicks on the selector.
STEPS = {
    "All images": ("versions", "nav [href='#/search']"),
    "Similar images": (None, "#item-3 [data-key=s]"),
    "More like this": (None, "#item-5 [data-key='+']"),
    "Viewer": (None, "#item-2 a"),
    "Clusters": ("versions", "nav [href='#/clusters']"),
    "One cluster": (None, "#item-0"),
    "Map": (None, "nav [href='#/map']"),
    "Audit": (None, "nav [href='#/audit']"),
    "One issue": (None, ".album"),
    "Duplicates": (None, "nav [href='#/duplicates']"),
    "Versions": (None, "nav [href='#/versions']"),
}
CLICK = """async (selector) => {
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const loading = (image) => !image.complete && image.getBoundingClientRect().top < innerHeight;
  const started = performance.now();
  document.querySelector(selector).click();
  await frame();
  while (document.querySelector("main[aria-busy=true], .side[inert]")) await frame();
  await frame();
  while ([...document.images].some(loading)) await frame();
  return performance.now() - started;
}"""
SCROLL = """async ([cards, pixels]) => {
  const frames = [];
  for (let last = await new Promise(requestAnimationFrame), seen = 0; seen < cards; ) {
    const before = scrollY;
    scrollBy(0, pixels);
    const now = await new Promise(requestAnimationFrame);
    const card = document.elementFromPoint(100, innerHeight / 2).closest("[data-position]");
    seen = Number(card?.dataset.position ?? seen);
    frames.push([now - last, scrollY === before]);
    last = now;
  }
  return frames;
}"""


def _open(browser: Browser, url: str) -> Page:
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto(url)
    page.wait_for_selector("main[aria-busy=false]")
    return page


def _work_out(url: str, copies: bool) -> None:
    paths = ["map", "audit?duplicates=false", *(["audit", "duplicates"] if copies else [])]
    for path in paths:
        while httpx.get(f"{url}api/{path}", timeout=60).raise_for_status().status_code == 202:
            time.sleep(0.2)


def time_views(browser: Browser, url: str, copies: bool) -> dict[str, float]:
    """The median milliseconds from a click until the view and the thumbnails in sight are drawn."""
    steps = {name: step for name, step in STEPS.items() if copies or name != "Duplicates"}
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(REPEATS):
        page = _open(browser, f"{url}#/versions")
        for name, (route, selector) in steps.items():
            if route:
                page.goto(f"{url}#/{route}")
            times[name].append(page.evaluate(CLICK, selector))
        page.close()
    return {name: float(np.median(some)) for name, some in times.items()}


def time_scrolling(browser: Browser, url: str) -> None:
    page, rows = _open(browser, url), []
    for end, pixels in STRETCHES:
        lengths, stalled = np.array(page.evaluate(SCROLL, [end, pixels])).T
        frames = (f"{length:.0f} ms" for length in np.percentile(lengths, [50, 95, 100]))
        shares = (f"{np.mean(some):.1%}" for some in (lengths > LATE_MS, stalled))
        rows.append((f"{end:,}", pixels, *frames, *shares))
    header = ["up to card", "pixels a frame", "median frame", "95%", "longest"]
    show_table([*header, f"over {LATE_MS} ms", "waiting for a page"], rows)
    print(f"\n{page.locator('.card').count()} cards are in the document at the end.\n")
    page.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index", type=Path, nargs=2, required=True, metavar=("SMALL", "LARGE"))
    parser.add_argument("--no-copies", action="store_true", help="skip the search for copies")
    options = parser.parse_args()
    columns, sizes = [], []
    for location in options.index:
        with tempfile.TemporaryDirectory(dir=location.parent) as folder:
            copy = shutil.copytree(location, Path(folder, "index"), copy_function=os.link)
            with serving(copy) as (url, _), chromium() as browser:
                sizes.append(httpx.get(f"{url}api/index").json()["distinct_images"])
                if sizes[-1] > 2 * STRETCHES[-1][0]:
                    time_scrolling(browser, url)
                _work_out(url, not options.no_copies)
                columns.append(time_views(browser, url, not options.no_copies))
    small, large = columns
    rows = [
        (n, f"{small[n]:.0f} ms", f"{large[n]:.0f} ms", f"{large[n] / small[n]:.1f}") for n in small
    ]
    show_table(["view", *(f"{size:,} images" for size in sizes), "ratio"], rows)


if __name__ == "__main__":
    main()
