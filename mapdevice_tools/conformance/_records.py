"""What passes between the workers, the journal and the reports, and its form in JSON."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

VERSION = 2

CHECKS = {
    "values": "each sample's results, and that its inputs are untouched",
    "layouts": "strided, offset, expanded, channels-last and conjugate inputs",
    "extremes": "NaN, infinities and empty tensors",
    "zeros": "zeros of both signs",
    "ranges": "large, small, shifted and tied values, large integers, and full and empty masks",
    "arguments": "special numbers, changed defaults, negative dimensions and mixed operands",
    "out": "the out= form, and no write outside it",
    "inplace": "the in-place form, and no write outside it",
    "aliases": "one tensor as two arguments, as in x.add_(x)",
    "repeats": "a second call, with other values in the same tensors",
    "gradients": "the gradient of each input",
    "sizes": "results and gradients across vectors, tiles and threads, and with large indices",
    "errors": "the exception for each of OpInfo's error inputs",
    "random": "the distribution, independence and seeding of random numbers",
    "modules": "module_db: outputs, gradients and buffers, in training and evaluation",
    "optimizers": "optim_db: parameters and state after some steps, in each implementation",
    "runtime": "streams, events, the allocator, autocast and the rest of the runtime's contract",
    "compile": "each op under torch.compile; it runs only if --check names it",
    "huge": "tensors of more than 2**31 elements; it runs only with --huge, or if --check names it",
    "tests": "the tests of each --test-file, which run in place of the other checks",
}
ANY_DTYPE = "any"  # That of a case which is about no single one.

# From best to worst. "skip" means that no sample suits the check, "unjudged" that no reference can
# say whether some result is right, and "absent" that the device lacks something optional.
STATUSES = ("skip", "pass", "unjudged", "absent", "fail", "hang", "crash")
FAILURES = ("fail", "hang", "crash")

# The CPU, the CPU in double precision, and OpInfo's own formula. Each judges where those before it
# cannot.
REFERENCES = 3
# For each variant of a case's samples, how many of the references have killed a worker.
Distrust = Counter[str]


def variant_of(label: str) -> str:
    """`strided`, of the trial `3/strided@67x5`."""
    return label.partition("@")[0].partition("/")[2]


class Case(NamedTuple):
    """One check of one op, module or optimizer in one dtype, or one promise or test."""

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
    test_files: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Catalogue:
    """What a worker can run."""

    torch: str
    cases: list[Case]
    kinds: dict[str, str]  # For each name, its row of the score.
    aliases: dict[str, list[str]] = field(default_factory=dict)  # From ATen's names to OpInfo's.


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
    version: int = VERSION  # That in which it was written.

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
            if record["version"] == 1:
                _migrate_from_1(record)
            elif record["version"] != VERSION:
                raise ValueError(
                    f"its version is {record['version']!r}, and must be a number up to {VERSION}"
                )
            results = [Result.from_json(result) for result in record["results"]]
            settings = Settings(**record["settings"])
            return cls(settings, record["torch"], record["kinds"], results, record["version"])
        except KeyError as error:
            raise ValueError(f"{path} is not a conformance report: it lacks {error}.") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a usable conformance report: {error}.") from None


def _migrate_from_1(record: dict[str, Any]) -> None:
    """Version 1 did not judge a device where the CPU failed too."""
    for result in record["results"]:
        if result["status"] == "cpu-fails":
            result["status"] = "unjudged"
