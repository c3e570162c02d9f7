"""What passes between the workers, the journal and the reports, and its form in JSON."""

import json
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

VERSION = 1

CHECKS = {
    "values": "each sample's results, and that its inputs are untouched",
    "layouts": "strided, offset, expanded, channels-last and conjugate inputs",
    "extremes": "NaN, infinities and empty tensors",
    "out": "the out= form, and no write outside it",
    "inplace": "the in-place form, and no write outside it",
    "gradients": "the gradient of each input",
    "errors": "the exception for each of OpInfo's error inputs",
    "random": "the distribution, independence and seeding of random numbers",
    "modules": "module_db: outputs, gradients and buffers, in training and evaluation",
    "optimizers": "optim_db: parameters and state after some steps, in each implementation",
    "compile": "results and gradients under torch.compile; it runs only if --check names it",
}

# From best to worst. "skip" means that no sample suits the check, and "cpu-fails" that the device
# misses only what the CPU misses too.
STATUSES = ("skip", "pass", "cpu-fails", "fail", "hang", "crash")
FAILURES = ("fail", "hang", "crash")


class Case(NamedTuple):
    """One check of one op, module or optimizer in one dtype."""

    op: str
    dtype: str
    check: str

    def __str__(self) -> str:
        return " ".join(self)


@dataclass(frozen=True)
class Settings:
    """All that a case's result depends on."""

    device: str
    imports: list[str]
    environment: dict[str, str]
    seed: int
    samples: int | None


@dataclass(frozen=True)
class Catalogue:
    """What a worker can run."""

    torch: str
    cases: list[Case]
    kinds: dict[str, str]  # For each name: dense, sparse, module, optimizer or distribution.


@dataclass
class Result:
    case: Case
    status: str
    trials: int = 0
    seconds: float = 0.0
    # The trial that decided a status other than "pass".
    label: str = ""
    call: str = ""
    message: str = ""
    tiers: dict[str, str] = field(default_factory=dict)  # Of the ATen ops that the case reached.

    @property
    def failed(self) -> bool:
        return self.status in FAILURES

    def to_json(self) -> dict[str, Any]:
        given = {key: value for key, value in vars(self).items() if value and key != "case"}
        return self.case._asdict() | given

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Result":
        case = Case(*(str(record[key]) for key in Case._fields))
        if record["status"] not in STATUSES:
            raise ValueError(f"{case} has the unknown status {record['status']!r}")
        return cls(case, **{key: record[key] for key in cls.__annotations__ if key in record})


@dataclass(frozen=True)
class Report:
    settings: Settings
    torch: str
    kinds: dict[str, str]
    results: list[Result]

    def to_json(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "torch": self.torch,
            "settings": asdict(self.settings),
            "kinds": self.kinds,
            "results": [result.to_json() for result in self.results],
        }

    @classmethod
    def read(cls, path: Path) -> "Report":
        try:
            record = json.loads(path.read_bytes())
            if record["version"] != VERSION:
                raise ValueError(
                    f"its version is {record['version']!r}, and must be the number {VERSION}"
                )
            results = [Result.from_json(result) for result in record["results"]]
            return cls(Settings(**record["settings"]), record["torch"], record["kinds"], results)
        except KeyError as error:
            raise ValueError(f"{path} is not a conformance report: it lacks {error}.") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a usable conformance report: {error}.") from None


def dtype_name(text: str) -> str:
    """A dtype's name as cases have it, from the way that a user typed it."""
    return text.lower().removeprefix("torch.")


def is_named_by(name: str, pattern: str) -> bool:
    """A pattern is a glob, and also names what lies under it, as `linalg` does `linalg.svd`."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")
