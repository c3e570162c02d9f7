"""Lists the cases of PyTorch's databases and of the runtime's contract, and finds their trials."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator

import torch

from mapdevice_tools.conformance._checks import (
    arguments,
    distributions,
    ops,
    quirks,
    ranges,
    reuse,
    training,
)
from mapdevice_tools.conformance._checks.contract import PROMISES
from mapdevice_tools.conformance._checks.databases import OpInfo, module_db, optim_db
from mapdevice_tools.conformance._checks.samples import OPS, Samples
from mapdevice_tools.conformance._checks.sampling import Sampling
from mapdevice_tools.conformance._checks.sizes import growing, huge
from mapdevice_tools.conformance._checks.staging import name_of
from mapdevice_tools.conformance._checks.trial import Trial, UnjudgedError
from mapdevice_tools.conformance._records import ANY_DTYPE, Case, Catalogue

MODULES = {info.name: info for info in module_db}
OPTIMIZERS = {f"optim.{info.name}": info for info in optim_db}

_OP_CHECKS: dict[str, Callable[[Samples], Iterator[Trial]]] = {
    "values": ops.values,
    "layouts": ops.layouts,
    "extremes": ops.extremes,
    "zeros": ops.zeros,
    "ranges": ranges.ranges,
    "arguments": arguments.arguments,
    "out": ops.out,
    "inplace": ops.inplace,
    "aliases": reuse.aliases,
    "repeats": reuse.repeats,
    "gradients": ops.gradients,
    "sizes": growing.sizes,
    "errors": ops.errors,
    "compile": ops.compiled,
    "huge": huge.trials,
}


class Databases:
    def __init__(self, device: str, seed: int, samples: int | None) -> None:
        self._device_type = torch.device(device).type
        self._sampling = Sampling(seed, samples)
        # An accelerator is asked for what CUDA has too.
        self._models = ["cpu"] if self._device_type == "cpu" else ["cpu", "cuda"]

    def list_cases(self) -> Catalogue:
        cases = [Case(name, ANY_DTYPE, "runtime") for name in PROMISES]
        kinds = dict.fromkeys(PROMISES, "runtime")
        aliases = defaultdict(list)
        for name, op in OPS.items():
            for dtype in sorted(
                {d for it in self._models for d in op.supported_dtypes(it)}, key=str
            ):
                cases += [Case(name, name_of(dtype), it) for it in self._checks_of(op, dtype)]
            kinds[name] = "sparse" if op.name in quirks.SPARSE else "dense"
            for alias in _aten_names(op):
                aliases[alias].append(name)
        for kind, check, names in [
            ("module", "modules", MODULES.keys()),
            ("optimizer", "optimizers", OPTIMIZERS.keys()),
            ("distribution", "random", distributions.OTHERS.keys()),
        ]:
            cases += [Case(it, name_of(dtype), check) for it in names for dtype in training.DTYPES]
            kinds |= dict.fromkeys(names, kind)
        return Catalogue(str(torch.__version__), cases, kinds, dict(aliases))

    def _checks_of(self, op: OpInfo, dtype: torch.dtype) -> list[str]:
        dtypes = op.supported_dtypes("cpu")
        # Error inputs bring their own dtypes, so they count towards just one of the op's.
        first = torch.float32 if torch.float32 in dtypes else min(dtypes, key=str, default=None)
        applies = {
            "zeros": dtype.is_floating_point and quirks.takes_zeros(op),
            "ranges": quirks.takes_any_value(op, dtype),
            "out": op.supports_out,
            "inplace": op.inplace_variant is not None,
            "gradients": any(dtype in op.supported_backward_dtypes(it) for it in self._models),
            "sizes": quirks.takes_any_size(op, dtype),
            "errors": op.error_inputs_func is not None and dtype == first,
            "huge": dtype == huge.dtype_for(op),
        }
        is_random = op.full_name in distributions.OPS and dtype in dtypes
        return [name for name in _OP_CHECKS if applies.get(name, True)] + ["random"] * is_random

    def trials_of(self, case: Case) -> Iterator[Trial]:
        if case.check == "runtime":
            yield PROMISES[case.op]
            return
        dtype, sampling = getattr(torch, case.dtype), self._sampling
        if case.check == "modules":
            yield from training.module_trials(MODULES[case.op], dtype, sampling)
        elif case.check == "optimizers":
            yield from training.optimizer_trials(OPTIMIZERS[case.op], dtype, sampling)
        elif case.check == "random":
            yield from distributions.distribution_trials(case.op, dtype, sampling)
        elif quirks.is_cuda_source(OPS[case.op]) and self._device_type != "cuda":
            raise UnjudgedError("It takes CUDA source code, which no other backend can be given.")
        else:
            yield from _OP_CHECKS[case.check](Samples(OPS[case.op], dtype, case.check, sampling))


def _aten_names(op: OpInfo) -> set[str]:
    last = op.name.removeprefix("nn.functional.").removeprefix("torch.").removeprefix("ops.aten.")
    names = {op.aten_name, op.aten_backward_name, last, *(alias.name for alias in op.aliases)}
    return {name.replace(".", "_") for name in names if name}


def find_trial(case: Case, label: str, seed: int) -> Trial:
    databases = Databases("cuda", seed, sys.maxsize)  # It has every case, with every sample.
    if case not in databases.list_cases().cases:
        raise ValueError(f"There is no case '{case}' in PyTorch {torch.__version__}.")
    for trial in databases.trials_of(case):
        if found := trial.with_label(label):
            return found
    raise ValueError(f"The case '{case}' has no trial {label!r}.")
