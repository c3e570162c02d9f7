"""Tells a reader how to type one piece into the files that the pieces before it have left."""

from collections.abc import Iterator, Set
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from mapdevice_tools.new_backend.stages import Line, Piece, template, text_of

_LANGUAGES = {".cpp": "cpp", ".h": "cpp", ".py": "python", ".toml": "toml", ".yml": "yaml"}
_LONGEST_LANDMARK = 72
_CONTEXT = 2  # The least number of lines that a diff shows on each side.
_SHORTEST_LISTING = 6  # Fewer new lines than this are easier to place in a diff.


class _Edit(NamedTuple):
    sentence: str
    language: str
    text: str


def fenced(language: str, text: str) -> str:
    return f"```{language}\n{text}```"


def listing(piece: Piece, earlier: Set[Piece]) -> str:
    """Headers come first. It is empty if the piece changes nothing."""
    paragraphs, later = [], {*earlier, piece}
    for path, lines in sorted(template().items(), key=lambda it: not it[0].endswith(".h")):
        old, new = ([it for it in lines if it.exists_with(pieces)] for pieces in (earlier, later))
        if old and not new:
            paragraphs.append(f"Delete `{path}`.")
            continue
        for (sentence, language), edits in groupby(_edits(path, old, new), lambda it: it[:2]):
            paragraphs += [sentence, fenced(language, "@@\n".join(it.text for it in edits))]
    return "\n\n".join(paragraphs)


def _edits(path: str, old: list[Line], new: list[Line]) -> Iterator[_Edit]:
    default = "makefile" if path == "Makefile" else "text"
    language = _LANGUAGES.get(PurePosixPath(path).suffix, default)
    for start, end, first, last in _changes(old, new):
        above, removed, added, below = new[:first], old[start:end], new[first:last], old[end:]
        if not old:
            yield _Edit(f"Create `{path}`:", language, text_of(added))
        elif not removed and not below:
            yield _Edit(f"Add at the end of `{path}`:", language, text_of(added))
        elif not removed and len(added) >= _SHORTEST_LISTING and (place := _landmark(above, below)):
            yield _Edit(f"Add to `{path}`, {place}:", language, text_of(added))
        else:
            yield _Edit(f"Change `{path}`:", "diff", _diff(above, removed, added, below))


def _changes(old: list[Line], new: list[Line]) -> list[tuple[int, int, int, int]]:
    """The spans that differ. Two are joined if the context of one would show the other's place."""
    spans: list[tuple[int, int, int, int]] = []
    for kind, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        if kind != "equal":
            if spans and start - spans[-1][1] < _CONTEXT:
                start, _, first, _ = spans.pop()
            spans.append((start, end, first, last))
    return spans


def _landmark(above: list[Line], below: list[Line]) -> str | None:
    texts = [line.text.strip() for line in above + below]
    for side, neighbours in [("above", below[:1]), ("below", above[-1:])]:
        for text in (line.text.strip() for line in neighbours):
            is_plain = 3 < len(text) <= _LONGEST_LANDMARK and "`" not in text
            if is_plain and texts.count(text) == 1:
                return f"{side} the line `{text}`"
    return None


def _diff(above: list[Line], removed: list[Line], added: list[Line], below: list[Line]) -> str:
    """With as many lines around it as make its place the only one that fits."""
    texts = [line.text for line in above + removed + below]
    for reach in range(_CONTEXT, len(texts) + _CONTEXT):
        before, after = above[-reach:], below[:reach]
        wanted = [line.text for line in before + removed + after]
        if sum(texts[i : i + len(wanted)] == wanted for i in range(len(texts))) == 1:
            break
    rows: list[str] = []
    old, new = before + removed + after, before + added + after
    for kind, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        parts = [(" ", old[start:end])]
        if kind != "equal":
            parts = [("-", old[start:end]), ("+", new[first:last])]
        for sign, lines in parts:
            for line in lines:
                rows += [sign.strip()] * (line.blanks if rows else 0) + [sign + line.text]
    return "".join(f"{row}\n" for row in rows)
