"""Gives Sphinx its tables of contents, so that the Markdown needs none of Sphinx's own syntax."""

import os
import re
from pathlib import Path

from sphinx.application import Sphinx

from manual import DOCS

_PARTS = {
    "run": "Run your GPU code",
    "test": "Test a backend",
    "book": "The book",
    "reference": "Reference",
}


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_contents)


def _add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    part, _, name = page.rpartition("/")
    if name != "index":
        return
    if part:
        entries = _pages_of(DOCS / part, source[0])
    else:
        entries = [
            f"{title} <{it}/index>"
            for it, title in _PARTS.items()
            if f"{it}/index" in app.env.found_docs
        ]
    # It goes under the title. At the end, the pages would become part of the last section.
    contents = "\n".join(["\n```{toctree}", ":hidden:", *entries, "```\n"])
    source[0] = re.sub(r"(?m)^# .*\n", lambda title: title[0] + contents, source[0], count=1)


def _pages_of(folder: Path, index: str) -> list[str]:
    """Numbered chapters are in the order of their names, and other pages in that of the index."""
    files = [*folder.glob("*.md"), *(DOCS.glob("*.md") if folder.name == "reference" else ())]
    pages = [os.path.relpath(it, folder) for it in files if it.name != "index.md"]
    listed = [it for it in re.findall(r"^\| \[.+?\]\((\S+?)\)", index, re.MULTILINE) if it in pages]
    numbered = [it for it in pages if it[0].isdigit()]
    return list(dict.fromkeys([*sorted(numbered), *listed, *sorted(pages)]))
