"""Tests that the relative links, images and anchors in the documentation resolve."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.factories.common import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("ml/weights/**/*.md")])


def parse_page(path):
    """Return the block-level tokens of the Markdown file at `path`."""
    return MarkdownIt("commonmark").enable("table").parse(path.read_text())


def list_anchors(path):
    """Return the anchors that GitHub generates for the headings of the Markdown file at `path`."""
    tokens, slug_counts = parse_page(path), Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            children = tokens[index + 1].children
            title = "".join(child.content for child in children if child.type in ("text", "code_inline"))
            slug_counts[re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")] += 1
    return {f"{slug}-{index}" if index else slug for slug, count in slug_counts.items() for index in range(count)}


def list_link_targets(path):
    """Return the URL of each link and image in the Markdown file at `path`, including those in raw HTML."""
    targets = []
    for block in parse_page(path):
        for token in (block, *(block.children or ())):
            targets += [token.attrs[name] for name in ("href", "src") if name in token.attrs]
            if token.type in ("html_block", "html_inline"):
                targets += re.findall(r'(?:href|src)="([^"]+)"', token.content)
    return targets


def find_broken_links(path):
    """Return the relative URLs in the Markdown file at `path` whose file or anchor does not exist."""
    broken_links = []
    for target in list_link_targets(path):
        url = urlsplit(target)
        if url.scheme or url.netloc:
            continue
        target_path = path.parent / unquote(url.path) if url.path else path
        has_anchor = url.fragment and target_path.suffix == ".md"
        if not target_path.exists() or (has_anchor and unquote(url.fragment) not in list_anchors(target_path)):
            broken_links.append(target)
    return broken_links


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_relative_links_and_anchors_resolve(path):
    assert find_broken_links(path) == []


def test_missing_files_and_anchors_are_detected(tmp_path):
    (tmp_path / "other.md").write_text("# The `--site` flag\n## Setup\n## Setup\n```\n# comment\n```\n")
    (page := tmp_path / "page.md").write_text(
        "# Title\n[a](#title) [b](other.md#the---site-flag) [c](other.md#setup-1) [d](https://example.org/x.md)\n"
        '`[e](code.md)` [f](missing.md) [g](other.md#comment) [h](#setup) ![i](missing.png) <img src="raw.png">\n'
    )
    assert find_broken_links(page) == ["missing.md", "other.md#comment", "#setup", "missing.png", "raw.png"]
