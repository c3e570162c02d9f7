"""Gives each source file or folder that a page links to a page of its own in the site.

In the repository such a link leads to the file itself. The site stands alone, so it gets a copy.
"""

import html
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import TextLexer, get_lexer_for_filename
from pygments.util import ClassNotFound
from sphinx.application import Sphinx

from manual import DOCS, ROOT

_LINK = re.compile(r"(?<=\]\()(\.\./[^)#\s]*)(?:#L(\d+)(?:-L\d+)?)?(?=\))")
_linked: set[Path] = set()


def setup(app: Sphinx) -> None:
    # MyST leaves a link alone only if it has a scheme, so ours get one, which it then drops.
    app.config.myst_url_schemes = {"https": None, "source": "{{path}}#{{fragment}}"}
    app.connect("source-read", _redirect_links)
    app.connect("html-collect-pages", _pages)


def _redirect_links(app: Sphinx, page: str, source: list[str]) -> None:
    folder = (DOCS / page).parent

    def redirect(link: re.Match[str]) -> str:
        target = (folder / link[1]).resolve()
        if target.is_relative_to(DOCS) or ROOT not in target.parents or not target.exists():
            return link[0]  # MyST resolves it, or reports it as broken.
        _linked.add(target)
        line = f"#line-{link[2]}" if link[2] else ""
        return f"source:{os.path.relpath(DOCS / _page_of(target), folder)}.html{line}"

    source[0] = _LINK.sub(redirect, source[0])


def _page_of(path: Path) -> str:
    return f"source/{path.relative_to(ROOT)}"


def _pages(app: Sphinx) -> Iterator[tuple[str, dict[str, str], str]]:
    folders = {it: _files_in(it) for it in _linked if it.is_dir()}
    for path in sorted(_linked.union(*folders.values())):
        title = html.escape(str(path.relative_to(ROOT)))
        body = _listing(path, folders[path]) if path in folders else _code(path)
        yield _page_of(path), {"title": title, "body": f"<h1>{title}</h1>{body}"}, "page.html"


def _files_in(folder: Path) -> list[Path]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    return sorted(folder / name for name in names if (folder / name).is_file())


def _listing(folder: Path, files: list[Path]) -> str:
    names = [html.escape(str(it.relative_to(folder))) for it in files]
    items = (f'<li><a href="{folder.name}/{name}.html">{name}</a></li>' for name in names)
    return f"<ul>{''.join(items)}</ul>"


def _code(file: Path) -> str:
    try:
        lexer = get_lexer_for_filename(re.sub(r"\.h$", ".hpp", file.name), stripnl=False)
    except ClassNotFound:
        lexer = TextLexer(stripnl=False)
    formatter = HtmlFormatter(linespans="line", wrapcode=True)
    return str(highlight(file.read_text(encoding="utf-8", errors="replace"), lexer, formatter))
