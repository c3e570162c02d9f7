"""Lists every case, and finds the trials of one."""

from collections.abc import Iterator

import torch

from mapdevice_tools.conformance._checks import distributions, quirks, training
from mapdevice_tools.conformance._checks._torch_private import module_db, optim_db
from mapdevice_tools.conformance._checks.ops import OPS, OpChecks
from mapdevice_tools.conformance._checks.sampling import Sampling
from mapdevice_tools.conformance._checks.staging import name_of
from mapdevice_tools.conformance._checks.trial import Trial
from mapdevice_tools.conformance._records import Case, Catalogue

MODULES = {info.name: info for info in module_db}
OPTIMIZERS = {f"optim.{info.name}": info for info in optim_db}


def list_cases() -> Catalogue:
    """Every device is asked for the dtypes that the CPU supports."""
    cases, kinds = [], {}
    for name, op in OPS.items():
        for dtype in sorted(op.supported_dtypes("cpu"), key=str):
            checks = OpChecks.names(op, dtype) + ["random"] * (name in distributions.OPS)
            cases += [Case(name, name_of(dtype), check) for check in checks]
            kinds[name] = "sparse" if op.name in quirks.SPARSE else "dense"
    for kind, check, names in [
        ("module", "modules", MODULES.keys()),
        ("optimizer", "optimizers", OPTIMIZERS.keys()),
        ("distribution", "random", distributions.OTHERS.keys()),
    ]:
        cases += [Case(name, name_of(dtype), check) for name in names for dtype in training.DTYPES]
        kinds |= dict.fromkeys(names, kind)
    return Catalogue(str(torch.__version__), cases, kinds)


def trials_of(case: Case, sampling: Sampling) -> Iterator[Trial]:
    dtype = getattr(torch, case.dtype)
    if case.check == "modules":
        yield from training.module_trials(MODULES[case.op], dtype, sampling)
    elif case.check == "optimizers":
        yield from training.optimizer_trials(OPTIMIZERS[case.op], dtype, sampling)
    elif case.check == "random":
        yield from distributions.distribution_trials(case.op, dtype, sampling)
    else:
        yield from getattr(OpChecks(OPS[case.op], dtype, sampling), case.check)()


def find_trial(case: Case, label: str, seed: int) -> Trial:
    if case not in list_cases().cases:
        raise ValueError(f"There is no case '{case}' in PyTorch {torch.__version__}.")
    for trial in trials_of(case, Sampling(seed, None)):
        if trial.label == label:
            return trial
    raise ValueError(f"The case '{case}' has no trial {label!r}.")
