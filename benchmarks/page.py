"""Puts results into a Markdown page, between marks that leave the rest of it alone."""

import re
from pathlib import Path

SECTIONS = ("summary", "tables")


def _section(name: str) -> re.Pattern[str]:
    return re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- end of {name} -->)", re.DOTALL)


def missing_marks(page: Path) -> list[str]:
    text = page.read_text(encoding="utf-8") if page.is_file() else ""
    return [
        f"<!-- {name} --> and <!-- end of {name} -->"
        for name in SECTIONS
        if not _section(name).search(text)
    ]


def rewrite(page: Path, name: str, content: str) -> None:
    text = _section(name).sub(lambda _: f"\n{content}\n\n", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


def read(page: Path, name: str) -> str:
    (content,) = _section(name).findall(page.read_text(encoding="utf-8"))
    return str(content).strip()
