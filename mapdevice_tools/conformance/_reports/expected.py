"""Reads the file of expected failures, in which each has a reason."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from mapdevice_tools.conformance._names import Names, is_named_by
from mapdevice_tools.conformance._records import FAILURES, Case, Result

VERSION = "1"
_KEYS = (*Case._fields, "status", "reason")
_STATUSES = ("absent", *FAILURES)


@dataclass(frozen=True)
class ExpectedFailure:
    pattern: Case  # Each field is a name or a glob.
    statuses: tuple[str, ...]
    reason: str
    place: str

    def spelt(self, names: Names) -> list["ExpectedFailure"]:
        """With `mm` for `aten::mm`, and `float32` for `fp32`."""
        fields = map(names.patterns, Case._fields, self.pattern)
        return [replace(self, pattern=Case(*pattern)) for pattern in product(*fields)]

    def matches(self, case: Case) -> bool:
        return all(map(is_named_by, case, self.pattern))

    def explains(self, result: Result) -> bool:
        return result.status in self.statuses and self.matches(result.case)


def read_expected_failures(path: Path) -> list[ExpectedFailure]:
    """An entry that lists several ops, dtypes or checks gives one for each combination."""

    def place(node: yaml.Node) -> str:
        return f"{path}:{node.start_mark.line + 1}"

    def mapping(node: yaml.Node, keys: tuple[str, ...], required: tuple[str, ...]) -> Any:
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        names = [words(key)[0].lower() for key, _ in pairs]
        for name in names:
            if name not in keys or names.count(name) > 1:
                raise ValueError(
                    f"{place(node)}: the key {name!r} is unknown or repeated. The keys are "
                    f"{', '.join(keys)}."
                )
        if not set(required) <= set(names):
            raise ValueError(f"{place(node)}: expected the keys {' and '.join(required)}.")
        return {name: value for name, (_, value) in zip(names, pairs, strict=True)}

    def words(node: yaml.Node) -> list[str]:
        items = node.value if isinstance(node, yaml.SequenceNode) and node.value else [node]
        if not all(isinstance(item, yaml.ScalarNode) and item.value.strip() for item in items):
            raise ValueError(f"{place(node)}: expected some text, or a list of names.")
        return [item.value.strip() for item in items]

    def entries(node: yaml.Node) -> Iterator[ExpectedFailure]:
        fields = mapping(node, _KEYS, required=("op", "reason"))
        ops, dtypes, checks = (
            words(fields[key]) if key in fields else ["*"] for key in Case._fields
        )
        given = words(fields["status"]) if "status" in fields else ["fail", "absent"]
        statuses = tuple(map(str.lower, given))
        if not set(statuses) <= set(_STATUSES):
            raise ValueError(f"{place(node)}: a status is one of {', '.join(_STATUSES)}.")
        reason = " ".join(words(fields["reason"]))
        for pattern in product(ops, dtypes, checks):
            yield ExpectedFailure(Case(*pattern), statuses, reason, place(node))

    try:
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if root is None:
        raise ValueError(f"{path} is empty. It needs the keys version and failures.")
    top = mapping(root, ("version", "failures"), required=("version", "failures"))
    if words(top["version"]) != [VERSION]:
        raise ValueError(f"{place(top['version'])}: this release reads version {VERSION} only.")
    if top["failures"].value and not isinstance(top["failures"], yaml.SequenceNode):
        raise ValueError(f"{place(top['failures'])}: 'failures' must be a list of entries.")
    return [failure for node in top["failures"].value for failure in entries(node)]


def matching_cases(
    entries: list[ExpectedFailure], cases: Iterable[Case]
) -> Iterator[tuple[ExpectedFailure, list[Case]]]:
    by_op = defaultdict(list)
    for case in cases:
        by_op[case.op].append(case)
    for entry in entries:
        ops = [op for op in by_op if is_named_by(op, entry.pattern.op)]
        yield entry, [case for op in ops for case in by_op[op] if entry.matches(case)]
