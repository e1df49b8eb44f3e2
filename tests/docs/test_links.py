"""Relative links in the docs, and the pages that code names, lead somewhere."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")]
CODE = ("mngs_core/**/*.py", "mngs_app/**/*.py", "flows/**/*.py", "benchmarks/*.py")
CONFIGURATION = ("*.yaml", "deploy/**/*.yaml")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """Return the anchors of a page's headings, as GitHub spells them."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yield the file and the anchor of each relative link."""
    for path, anchor in re.findall(r"\]\((?!\w+://)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(CHECKOUT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_every_page_is_linked_from_another():
    linked = {target for page in PAGES for target, _ in links(page) if target != page}
    assert not set(CHECKOUT.glob("docs/**/*.md")) - linked


def test_pages_that_code_names_exist():
    named = {
        (str(file.relative_to(CHECKOUT)), page)
        for pattern in CODE + CONFIGURATION
        for file in CHECKOUT.glob(pattern)
        for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())
    }
    assert named
    assert not [(file, page) for file, page in named if not (CHECKOUT / page).exists()]
