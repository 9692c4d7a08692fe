"""The manual holds together, and keeps up with the code."""

import re

import pytest

from support.node import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


def test_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(REPOSITORY)})" not in readme] == []


def test_every_variable_is_in_the_reference():
    sources = "".join(path.read_text() for path in (REPOSITORY / "src").rglob("*.[ch]"))
    documented = set(re.findall(r"ALLOT_\w+", (REPOSITORY / "docs/variables.md").read_text()))
    assert set(re.findall(r'"(ALLOT_[A-Z_]+)"', sources)) <= documented
