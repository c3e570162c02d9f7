"""Puts results into a Markdown page, between marks that leave the rest of it alone."""

import re
from pathlib import Path


def _section(name: str) -> re.Pattern[str]:
    return re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- end of {name} -->)", re.DOTALL)


def has_marks(page: Path, name: str) -> bool:
    return page.is_file() and bool(_section(name).search(page.read_text(encoding="utf-8")))


def write_tables(page: Path, setting: str, lines: list[str]) -> None:
    """To a page of their own, beside the one that explains them."""
    start = f"`make bench` writes this page, and [{page.name}]({page.name}) has the method."
    text = "\n".join([f"# All benchmark results\n\n{start}\n\n{setting}", *lines])
    page.with_name("benchmarks.md").write_text(f"{text}\n", encoding="utf-8")


def rewrite(page: Path, name: str, content: str) -> None:
    text = _section(name).sub(lambda _: f"\n{content}\n\n", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


def read(page: Path, name: str) -> str:
    (content,) = _section(name).findall(page.read_text(encoding="utf-8"))
    return str(content).strip()
