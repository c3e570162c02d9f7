"""Reads ops.yaml and checks each entry's own consistency. It knows nothing of PyTorch."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import NoReturn

import yaml

VERSION = "1"
TIERS = ("runtime", "kernel", "composite", "library", "host", "absent")
RESULTS = ("promoted", "float", "bool")
KEYS = (
    *("op", "tier", "kernel", "dtypes", "layouts", "result"),
    *("reuse", "boxed", "own_checks", "mixes_devices", "waits", "reason", "torch"),
)

# Each name for a set of dtypes, as its basic groups. "all" is not checked at run time.
DTYPE_SETS = {
    "bool": {"bool"},
    "integral": {"integral"},
    "floating": {"floating"},
    "complex": {"complex"},
    "unsigned": {"unsigned"},
    "float8": {"float8"},
    "complex32": {"complex32"},
    "real": {"integral", "floating"},
    "numeric": {"integral", "floating", "complex"},
    "standard": {"bool", "integral", "floating", "complex"},
    "all": {"bool", "integral", "floating", "complex", "all"},
}


@dataclass(frozen=True)
class Layout:
    name: str
    key_prefix: str  # Before a backend's name, it makes a dispatch key: SparseCsr + CUDA.
    suffix: str  # After an op's name, it makes the name of our front end.


DENSE = Layout("dense", "", "")
LAYOUTS = {
    layout.name: layout
    for layout in [
        DENSE,
        Layout("sparse_coo", "Sparse", "_sparse"),
        Layout("sparse_compressed", "SparseCsr", "_sparse"),
        Layout("nested", "NestedTensor", "_nested"),
    ]
}


class OpListError(Exception):
    """A mistake in ops.yaml. The message starts with the file and the line."""


@dataclass(frozen=True)
class Word:
    """A piece of text from the file, which can say where it stands."""

    text: str
    place: str

    def reject(self, problem: str) -> NoReturn:
        raise OpListError(f"{self.place}: {problem}")

    def reject_unknown(self, kind: str, known: Iterable[str], advice: str = "") -> NoReturn:
        guesses = get_close_matches(self.text, list(known), n=3)
        guess = f" Did you mean {' or '.join(guesses)}?" if guesses else ""
        self.reject(f"unknown {kind} {self.text!r}.{guess}{advice}")

    def one_of(self, kind: str, choices: Iterable[str]) -> str:
        if self.text.lower() not in choices:
            self.reject(f"unknown {kind} {self.text!r}. Use one of: {', '.join(choices)}.")
        return self.text.lower()


@dataclass(frozen=True)
class Entry:
    op: Word
    layout: Layout
    suffix: str
    tier: str
    kernels: tuple[Word, ...]
    dtype_names: tuple[str, ...]
    result: str | None
    reuse: bool
    boxed: Word | None
    own_checks: bool
    mixes_devices: bool
    waits: bool
    reason: str | None

    @property
    def dtypes(self) -> set[str]:
        return {group for name in self.dtype_names for group in DTYPE_SETS[name]}


def read_op_list(path: Path, torch_version: str) -> list[Entry]:
    """Return an entry for each op and layout that the file names for this version of PyTorch."""
    reader = _Reader(path.name, torch_version)
    top = reader.mapping(reader.parse(path.read_bytes()), ("version", "ops"), ("version", "ops"))
    version = reader.word(top["version"])
    if version.text != VERSION:
        version.reject(f"this build reads version {VERSION} of the format, not {version.text!r}.")
    if not isinstance(top["ops"], yaml.SequenceNode):
        reader.at(top["ops"]).reject("'ops' must be a list of entries.")
    return [entry for node in top["ops"].value for entry in reader.entries(node)]


class _Reader:
    """Walks YAML's node tree, which has the line numbers that loaded values have lost."""

    def __init__(self, file_name: str, torch_version: str) -> None:
        self.file_name = file_name
        self.release = tuple(map(int, re.findall(r"\d+", torch_version)[:2]))

    def parse(self, content: bytes) -> yaml.Node:
        try:
            root: yaml.Node | None = yaml.compose(content, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            # An unclosed bracket is noticed lines after it was opened.
            mark = error.context_mark or error.problem_mark
            problem = ", ".join(filter(None, [error.context, error.problem]))
            self.at_line(mark.line if mark else 0).reject(f"not valid YAML: {problem}.")
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position)
            self.at_line(line).reject(f"not readable as text: {error.reason}. Save it as UTF-8.")
        return root or self.at_line(0).reject("the file is empty.")

    def at_line(self, index: int, text: str = "") -> Word:
        return Word(text, f"{self.file_name}:{index + 1}")

    def at(self, node: yaml.Node) -> Word:
        return self.at_line(node.start_mark.line)

    def word(self, node: yaml.Node) -> Word:
        if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
            self.at(node).reject("expected a single value.")
        return self.at_line(node.start_mark.line, node.value.strip())

    def words(self, node: yaml.Node | None) -> tuple[Word, ...]:
        if isinstance(node, yaml.SequenceNode) and node.value:
            return tuple(map(self.word, node.value))
        return (self.word(node),) if node else ()

    def flag(self, node: yaml.Node | None) -> bool:
        return node is not None and self.word(node).one_of("flag", ("true", "false")) == "true"

    def admits_release(self, bound: Word) -> bool:
        match = re.fullmatch(r"(<|>=) *(\d+)\.(\d+)", bound.text)
        if not match:
            bound.reject(f'{bound.text!r} is no bound on a version. Write "<2.14" or ">=2.14".')
        return (self.release < (int(match[2]), int(match[3]))) == (match[1] == "<")

    def mapping(
        self, node: yaml.Node, keys: tuple[str, ...], required: tuple[str, ...]
    ) -> dict[str, yaml.Node]:
        if not isinstance(node, yaml.MappingNode):
            self.at(node).reject(f"expected a mapping with the keys {' and '.join(required)}.")
        fields: dict[str, yaml.Node] = {}
        for key_node, value in node.value:
            key = self.word(key_node).one_of("key", keys)
            if key in fields:
                self.at(key_node).reject(f"the key {key!r} is given twice.")
            fields[key] = value
        for key in required:
            if key not in fields:
                self.at(node).reject(f"the key {key!r} is missing.")
        return fields

    def entries(self, node: yaml.Node) -> list[Entry]:
        fields = self.mapping(node, KEYS, required=("op", "tier"))
        tier = self.word(fields["tier"]).one_of("tier", TIERS)
        needed = {"kernel": ("kernel", "dtypes"), "host": ("reason",), "absent": ("reason",)}
        for key in needed.get(tier, ()):
            if key not in fields:
                self.at(node).reject(f"an op in the {tier} tier needs the key {key!r}.")
        # The host tier may keep its kernel, so that one edit sends a suspect op to the CPU.
        if "kernel" in fields and tier not in ("kernel", "host"):
            self.at(fields["kernel"]).reject(f"an op in the {tier} tier has no kernel.")

        dtypes = self.words(fields.get("dtypes"))
        layouts = [name.one_of("layout", LAYOUTS) for name in self.words(fields.get("layouts"))]
        result, reason = fields.get("result"), fields.get("reason")
        entries = [
            Entry(
                op=op,
                layout=LAYOUTS[layout],
                # An entry for dense tensors and others has one front end for them all.
                suffix="" if DENSE.name in layouts else LAYOUTS[layout].suffix,
                tier=tier,
                kernels=self.words(fields.get("kernel")),
                dtype_names=tuple(name.one_of("dtype set", DTYPE_SETS) for name in dtypes),
                result=self.word(result).one_of("result", RESULTS) if result else None,
                reuse=self.flag(fields.get("reuse")),
                boxed=self.word(fields["boxed"]) if "boxed" in fields else None,
                own_checks=self.flag(fields.get("own_checks")),
                mixes_devices=self.flag(fields.get("mixes_devices")),
                waits=self.flag(fields.get("waits")),
                reason=self.word(reason).text if reason else None,
            )
            for op in self.words(fields["op"])
            for layout in layouts or [DENSE.name]
        ]
        verdicts = [self.admits_release(bound) for bound in self.words(fields.get("torch"))]
        return entries if all(verdicts) else []
