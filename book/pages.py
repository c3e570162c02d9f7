"""Fills the generated blocks of a page, and leaves its prose alone.

A block runs from one of these comments to `<!-- end -->`:

    <!-- code: NAME -->   That piece of the chapter. Pieces are typed in the order of the page.
    <!-- before -->       The chapter's program, as it fails on the stage before.
    <!-- after -->        What it prints on this stage.
    <!-- checks -->       The conformance checks that pass from now on.
"""

import re
import textwrap
from collections import Counter
from pathlib import Path

from book import ROOT
from book.checks import KERNEL_OPTIONS, features_of, kernels_of, promises_of
from book.listings import fenced, listing
from book.workshop import Workshop
from mapdevice_tools.conformance._checks.contract import PROMISES
from mapdevice_tools.new_backend.stages import CHAPTERS, NAME, Piece, pieces_until

_BLOCK = re.compile(r"^<!-- (code: [\w-]+|before|after|checks) -->\n.*?^<!-- end -->$", re.M | re.S)


def page_of(chapter: int) -> Path:
    return ROOT / "docs" / "book" / f"{chapter:02}-{CHAPTERS[chapter]}.md"


def refreshed(chapter: int, workshop: Workshop | None = None) -> str:
    """The page as it should be. Without a workshop, the program's output stays as it is."""
    text, typed = page_of(chapter).read_text(encoding="utf-8"), pieces_until(chapter - 1)
    _check_blocks(chapter, _BLOCK.findall(text))

    def fill(block: re.Match[str]) -> str:
        if block[1] == "checks":
            content = _checks(chapter)
        elif block[1].startswith("code: "):
            piece = Piece(chapter, block[1].removeprefix("code: "))
            if not (content := listing(piece, typed)):
                raise ValueError(
                    f"{page_of(chapter).name}: {piece.name!r} comes before the piece that it is in."
                )
            typed.add(piece)
        elif workshop:
            content = fenced("text", workshop.transcript(chapter, is_before=block[1] == "before"))
        else:
            return block[0]
        return f"<!-- {block[1]} -->\n\n{content}\n\n<!-- end -->"

    return _BLOCK.sub(fill, text)


def _check_blocks(chapter: int, blocks: list[str]) -> None:
    pieces = (f"code: {it.name}" for it in pieces_until(chapter) if it.chapter == chapter)
    wanted, found = Counter([*pieces, "before", "after", "checks"]), Counter(blocks)
    for problem, labels in [("lacks", wanted - found), ("has no use for", found - wanted)]:
        if labels:
            listed = ", ".join(f"<!-- {it} -->" for it in sorted(labels))
            raise ValueError(f"{page_of(chapter).name} {problem} {listed}.")


def _checks(chapter: int) -> str:
    start = f"mapdevice conformance --device {NAME} --import {NAME} --op"
    if kernels := kernels_of(chapter):
        return _command(f"{NAME.upper()}_FALLBACK=error {start}", *kernels, *KERNEL_OPTIONS)
    rows = ["| Check | What must hold |", "|---|---|"]
    for name in promises_of(chapter):
        promise = " ".join(str(PROMISES[name].function.__doc__).split())
        rows.append(f"| `{name.removeprefix('runtime.')}` | {promise} |")
    table = "\n".join(rows)
    # The command starts by copying a tensor to the device, which the first stage cannot do.
    return table if chapter == 1 else f"{_command(start, *features_of(chapter))}\n\n{table}"


def _command(*words: str) -> str:
    lines = textwrap.wrap(" ".join(words), 92, break_on_hyphens=False)
    return fenced("sh", " \\\n  ".join(lines) + "\n")
