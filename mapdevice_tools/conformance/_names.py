"""Understands the ways in which people write an op, a dtype or a check."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from fnmatch import fnmatchcase

from mapdevice_tools.conformance._records import Case, Catalogue

_DTYPES = {
    "half": "float16",
    "float": "float32",
    "single": "float32",
    "double": "float64",
    "chalf": "complex32",
    "cfloat": "complex64",
    "cdouble": "complex128",
    "byte": "uint8",
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
}
_SHORT_DTYPES = {
    "f": "float",
    "fp": "float",
    "bf": "bfloat",
    "i": "int",
    "u": "uint",
    "c": "complex",
}
_ATEN = re.compile(r"(?:aten::|(?:torch\.)?(?:ops\.)?aten\.)([^.]+)(?:\..*)?")


def is_named_by(name: str, pattern: str) -> bool:
    """A pattern is a glob, and also names what lies under it, as `linalg` does `linalg.svd`."""
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")


class Names:
    """Those of one catalogue, for each field of a case."""

    def __init__(self, catalogue: Catalogue) -> None:
        columns = zip(*catalogue.cases, strict=True)
        self.known: dict[str, set[str]] = dict(zip(Case._fields, map(set, columns), strict=True))
        self._aliases = catalogue.aliases

    def patterns(self, field: str, text: str) -> list[str]:
        """What `text` stands for, as the catalogue spells it."""
        if field == "op":
            return self._ops(text)
        return [_dtype(text) if field == "dtype" else text.lower()]

    def matching(self, field: str, text: str) -> set[str]:
        patterns = self.patterns(field, text)
        return {n for n in self.known[field] if any(is_named_by(n, it) for it in patterns)}

    def advice(self, field: str, text: str) -> str:
        """A sentence for a name that matches nothing."""
        names = sorted(self.known[field])
        guesses = _nearest(self.patterns(field, text)[0], names)
        if guesses:
            return f"Did you mean {' or '.join(guesses)}?"
        return f"Use one of: {', '.join(names)}." if len(names) <= 25 else "No name is near it."

    def _ops(self, text: str) -> list[str]:
        if any(is_named_by(name, text) for name in self.known["op"]):
            return [text]
        if aten := _ATEN.fullmatch(text):
            # The in-place form is a check of the op's own entry.
            name = aten[1] if aten[1] in self._aliases else aten[1].removesuffix("_")
            # A few entries are named by their overload, as in `torch.ops.aten.name.default`.
            return [*self._aliases.get(name, [name]), f"torch.ops.aten.{name}"]
        name = re.sub(r"^F\.", "nn.functional.", re.sub(r"^(torch\.)?(Tensor\.)?", "", text))
        return [it for it in self.known["op"] if it.lower() == name.lower()] or [name]


def _dtype(text: str) -> str:
    name = text.lower().removeprefix("torch.")
    if (short := re.fullmatch(r"([a-z]+)(\d+)", name)) and short[1] in _SHORT_DTYPES:
        return _SHORT_DTYPES[short[1]] + short[2]
    return _DTYPES.get(name, name)


def _nearest(text: str, names: Collection[str]) -> list[str]:
    """People leave out the front of a name, as in `conv2d`, so each of its parts is tried."""
    text = text.lower()
    by_part: dict[str, list[str]] = {}
    for name in sorted(names, key=len):
        for part in dict.fromkeys([name.lower(), *name.lower().split(".")]):
            by_part.setdefault(part, []).append(name)
    # Two letters that have changed places are the commonest slip, and difflib rates it poorly.
    shuffled = [part for part in by_part if sorted(part) == sorted(text)]
    parts = get_close_matches(text, shuffled, 1, cutoff=0) or get_close_matches(text, by_part, 1)
    holding = [name for name in names if text in name.lower()]
    return (by_part.get(text) or holding or (by_part[parts[0]] if parts else []))[:4]
