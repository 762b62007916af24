"""Every link into the repository leads to a file, and to a heading that it has."""

import re

import pytest

from tests.support.manual import MANUAL, PAGES, prose
from tests.support.paths import ROOT

SOURCES = ("benchmarks", "charts", "operator", "runtime", "scripts")


def links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page.read_text()))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def is_broken(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return not target.exists() or bool(anchor and anchor not in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_has_no_broken_link(page):
    assert [link for link in links(page) if is_broken(link, page)] == []


def test_the_index_lists_every_page():
    index = MANUAL / "README.md"

    assert set(MANUAL.rglob("*.md")) - {MANUAL / link for link in links(index)} == {index}


def test_the_pages_that_the_source_names_exist():
    files = [ROOT / "Makefile", *(file for each in SOURCES for file in (ROOT / each).rglob("*"))]
    texts = (f.read_text(errors="replace") for f in files if f.is_file() and f.suffix != ".pyc")
    named = {link for text in texts for link in re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", text)}

    assert named
    assert [link for link in named if is_broken(link, ROOT / "README.md")] == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `spec.gpu` field\n```sh\n# A comment\n```\n"
        "[a](#the-specgpu-field) [b](page.md#a-comment) [c](gone.md) [d](https://example.com)\n"
    )

    broken = [link for link in links(page) if is_broken(link, page)]

    assert broken == ["page.md#a-comment", "gone.md"]
