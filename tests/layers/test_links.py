#!/usr/bin/env python3
"""Every link in the manual leads to a file and a heading that exist, and so does every page that the source names."""

import os
import re
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
SOURCE_FOLDERS = ("analyzer", "cmake", "scripts", "shim", "tests")


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page))


def resolves(link, folder, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def broken_links(page):
    return [link for link in links_of(page) if not resolves(link, page.parent, page)]


def pages_named_in_source():
    for top in SOURCE_FOLDERS:
        for folder, _, names in os.walk(ROOT / top):
            for source in (Path(folder, name) for name in names if not name.endswith((".pyc", ".zip"))):
                for link in re.findall(rb"\bdocs/[\w-]+\.md(?:#[\w-]+)?", source.read_bytes()):
                    yield str(source.relative_to(ROOT)), link.decode()


class Links(unittest.TestCase):
    maxDiff = None

    def test_links_resolve(self):
        self.assertGreater(len(PAGES), 10)
        self.assertEqual([(page.name, link) for page in PAGES for link in broken_links(page)], [])

    def test_the_readme_lists_every_page(self):
        listed = {ROOT / link for link in links_of(ROOT / "README.md")}
        self.assertEqual(set(ROOT.glob("docs/*.md")) - listed, set())

    def test_the_source_names_pages_that_exist(self):
        named = list(pages_named_in_source())
        self.assertGreater(len(named), 10)
        self.assertEqual([(source, link) for source, link in named if not resolves(link, ROOT)], [])

    def test_a_broken_link_is_caught(self):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "a.md")
            page.write_text("# Under `run`\n```\n# code\n```\n[](#under-run) [](a.md) [](a.md#code) [](b.md)\n")
            self.assertEqual(broken_links(page), ["a.md#code", "b.md"])


if __name__ == "__main__":
    unittest.main()
