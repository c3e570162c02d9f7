"""The site builds, stands alone, and works in a browser that has no network."""

import re
import shutil
import sys
from urllib.parse import unquote, urlsplit

import pytest

from browsing import chromium
from support import ROOT, run_program

pytestmark = pytest.mark.slow


def build(root, site):
    pytest.importorskip("sphinx_immaterial", reason="`make docs` installs it")
    sphinx = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning"]
    return run_program(*sphinx, "--conf-dir", "manual", "docs", site, cwd=root, check=False)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    result = build(ROOT, folder)
    assert (result.returncode, result.stderr) == (0, "")
    return folder


@pytest.fixture
def page():
    """A browser's page, which must raise no error and ask for nothing but files."""
    with chromium() as browser:
        page, faults = browser.new_page(offline=True), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("requestfailed", lambda request: faults.append(request.url))
        yield page
    assert faults == []


def test_every_link_of_the_site_leads_to_a_place_in_it(site):
    texts = {file: file.read_text() for file in site.rglob("*.html")}
    assert site / "source/csrc/driver/mapdrv.h.html" in texts
    for file, text in texts.items():
        for link in map(urlsplit, set(re.findall(r'<a [^>]*href="(?!https:)([^"]*)"', text))):
            target = (file.parent / unquote(link.path)).resolve() if link.path else file
            assert target.is_file(), (file, link.path)
            assert not link.fragment or f'id="{link.fragment}"' in texts[target], (file, link)


def test_search_finds_a_page(site, page):
    page.goto((site / "index.html").as_uri())
    page.get_by_role("textbox", name="Search").press_sequentially("Winograd")
    page.locator(".md-search-result a[href*='reference/numerics.html']").first.wait_for()


def test_each_picture_is_drawn(site, page):
    counts = {it: it.read_text().count("```mermaid") for it in ROOT.glob("docs/**/*.md")}
    assert any(counts.values())
    for file in filter(counts.get, counts):
        page.goto((site / file.relative_to(ROOT / "docs").with_suffix(".html")).as_uri())
        # The theme puts a div in the place of each block that it could draw.
        page.locator("div.mermaid").nth(counts[file] - 1).wait_for()


def test_a_broken_link_or_anchor_fails_the_build(tmp_path):
    shutil.copytree(ROOT / "manual", tmp_path / "manual")
    (tmp_path / "docs/run").mkdir(parents=True)
    (tmp_path / "docs/run/index.md").write_text("# Run\n")
    links = ["no-page.md", "#no-heading", "run/index.md#no-anchor", "../manual/no-file.py"]
    (tmp_path / "docs/index.md").write_text("# Home\n\n" + " ".join(f"[a]({it})" for it in links))
    result = build(tmp_path, tmp_path / "site")
    assert result.returncode != 0
    assert re.findall(r"no-\w+", result.stderr) == ["no-page", "no-heading", "no-anchor", "no-file"]
