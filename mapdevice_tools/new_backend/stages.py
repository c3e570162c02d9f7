"""Derives the backend as it stands after any chapter, from the one copy in template/.

Comments on lines of their own divide each file there into named pieces:

    // [8 events]                    Chapter 8 adds these lines, in its piece "events".
    // [2 stream until 8 pool]       Chapter 2 adds these lines, and chapter 8 removes them.
    // [end]

Pieces nest, and the first of a file runs to its end. One piece may have parts in several places.
A blank line belongs to the next line of code. A file exists while any of its lines does.
"""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

TEMPLATE = Path(__file__).with_name("template")
NAME = "acme"  # What the template calls its device.
_TITLES = (
    "name memory fallback kernels autograd serialization random streams allocator pinned autocast "
    "profiler graphs inductor triton collectives packaging"
)
CHAPTERS = dict(enumerate(_TITLES.split(), 1))

_MARKER = re.compile(r"\s*(?://|#) \[(?:end|(\d+) ([\w-]+)(?: until (\d+) ([\w-]+))?)\]")


class Piece(NamedTuple):
    chapter: int
    name: str


@dataclass(frozen=True, eq=False)
class Line:
    text: str
    blanks: int  # The blank lines above it.
    added_by: frozenset[Piece]  # It needs them all.
    removed_by: frozenset[Piece]  # Any one is enough.

    def exists_with(self, pieces: Container[Piece]) -> bool:
        return all(it in pieces for it in self.added_by) and not any(
            it in pieces for it in self.removed_by
        )


def parse(text: str, path: str) -> Iterator[Line]:
    nesting: list[tuple[Piece, Piece | None]] = []
    blanks = run = 0
    for number, line in enumerate(text.splitlines(), 1):
        # A formatter may put blank lines on both sides of a marker, so the longest run counts.
        run = 0 if line else run + 1
        blanks = max(blanks, run)
        marker = _MARKER.fullmatch(line)
        if marker and marker[1]:
            until = Piece(int(marker[3]), marker[4]) if marker[3] else None
            nesting.append((Piece(int(marker[1]), marker[2]), until))
        elif len(nesting) < (2 if marker else 1):
            raise ValueError(f"{path}:{number}: this line is outside any piece.")
        elif marker:
            nesting.pop()
        elif line:
            added, removed = zip(*nesting, strict=True)
            yield Line(line, blanks, frozenset(added), frozenset(filter(None, removed)))
            blanks = 0
    if len(nesting) > 1:
        raise ValueError(f"{path}: the piece {nesting[-1][0].name!r} has no end.")


@cache
def template() -> dict[str, list[Line]]:
    # pip compiles the template's Python as it installs it.
    files = (it for it in TEMPLATE.rglob("*") if it.is_file() and it.suffix != ".pyc")
    paths = sorted(it.relative_to(TEMPLATE).as_posix() for it in files)
    return {it: list(parse((TEMPLATE / it).read_text(encoding="utf-8"), it)) for it in paths}


def pieces_until(chapter: int) -> set[Piece]:
    lines = (line for file in template().values() for line in file)
    return {it for line in lines for it in line.added_by | line.removed_by if it.chapter <= chapter}


def text_of(lines: list[Line]) -> str:
    return "".join("\n" * line.blanks + f"{line.text}\n" for line in lines).lstrip("\n")


def stage(chapter: int, name: str = NAME) -> dict[str, str]:
    """The text of each file, by its path."""

    def renamed(text: str) -> str:
        return re.sub(NAME, lambda it: name.upper() if it[0].isupper() else name, text, flags=re.I)

    pieces = pieces_until(chapter)
    files = {
        path: text_of([line for line in lines if line.exists_with(pieces)])
        for path, lines in template().items()
    }
    return {renamed(path): renamed(text) for path, text in files.items() if text}
