"""The book's pages are current, and typing what they say gives each stage."""

import re

import pytest

from book import pages
from book.checks import features_of, kernels_of, promises_of
from mapdevice_tools.new_backend.stages import CHAPTERS, stage

STEP = re.compile(
    r"^(Create|Delete|Change|Add to|Add at the end of) `(\S+)`"
    r"(?:, (above|below) the line `(.*)`)?(?:\.|:\n\n```\w+\n((?s:.*?))^```)$",
    re.M,
)


def lines_of(text):
    """A reader need not get the blank lines right."""
    return [line for line in text.splitlines() if line.strip(" +-")]


def only_place(wanted, lines):
    (place,) = (i for i in range(len(lines)) if lines[i : i + len(wanted)] == wanted)
    return place


def follow(page, files):
    for verb, path, side, landmark, code in STEP.findall(page):
        if verb == "Create":
            assert path not in files
            files[path] = lines_of(code)
        elif verb == "Delete":
            del files[path]
        elif verb == "Add at the end of":
            files[path] += lines_of(code)
        elif verb == "Add to":
            place = only_place([landmark], [it.strip() for it in files[path]]) + (side == "below")
            files[path][place:place] = lines_of(code)
        else:
            for hunk in map(lines_of, code.split("@@\n")):
                old, new = ([it[1:] for it in hunk if it[0] != other] for other in "+-")
                place = only_place(old, files[path])
                files[path][place : place + len(old)] = new


def test_a_reader_who_types_the_book_has_every_line_of_every_stage():
    files = {}
    for chapter in CHAPTERS:
        follow(pages.page_of(chapter).read_text(), files)
        assert files == {path: lines_of(text) for path, text in stage(chapter).items()}, chapter


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_page_is_current(chapter):
    """test_stages.py compares the programs' output."""
    assert pages.page_of(chapter).read_text() == pages.refreshed(chapter), "Run python -m book."


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_chapter_has_checks_and_each_exists(chapter):
    assert promises_of(chapter) or kernels_of(chapter)
    for feature in features_of(chapter):
        assert any(it.startswith(feature) for it in promises_of(chapter))


def test_a_page_that_leaves_out_a_piece_is_refused(tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text(pages.page_of(8).read_text().replace("code: drain", "code: rain"))
    monkeypatch.setattr(pages, "page_of", lambda chapter: page)
    with pytest.raises(ValueError, match="lacks <!-- code: drain -->"):
        pages.refreshed(8)
