"""The check of OpInfo's error inputs."""

import re
from collections.abc import Iterator

from mapdevice_tools.conformance._checks.databases import OpInfo
from mapdevice_tools.conformance._checks.sampling import Sampling
from mapdevice_tools.conformance._checks.staging import describe, tensors_in
from mapdevice_tools.conformance._checks.trial import (
    MismatchError,
    Trial,
    UnjudgedError,
    explain,
    synchronize,
)


class ErrorInputs(Trial):
    """Each error input raises its exception, at the latest when the device is synchronised.

    They are made on the device itself, since OpInfo asks less of an accelerator than of the CPU.
    """

    function: OpInfo

    @property
    def provokes_errors(self) -> bool:
        return True

    def run(self, device: str) -> None:
        if self.distrust:
            raise UnjudgedError("The CPU crashes on OpInfo's error inputs.")
        faults = list(self._faults(device))
        # OpInfo marks some of its own error inputs as wrong for every device, without saying which.
        marks = self.function.get_decorators("TestCommon", "test_errors", "any", None, {})
        disowned = list(self._faults("cpu")) if faults and marks else []
        for fault in faults:
            if fault not in disowned:
                raise MismatchError(fault)
        if faults:
            raise UnjudgedError(f"OpInfo expects this of no device: {faults[0]}")

    def _faults(self, device: str) -> Iterator[str]:
        Sampling(0, None).seed_generators()
        for expected in self.function.error_inputs(device, set_seed=False):
            sample = expected.sample_input
            args = (sample.input, *sample.args)
            if not tensors_in((args, sample.kwargs)) and "device" not in sample.kwargs:
                continue  # No device takes part.
            try:
                self.function(*args, **sample.kwargs)
                synchronize(device)
                outcome = "returns."
            except Exception as error:
                is_right = isinstance(error, expected.error_type)
                if is_right and re.search(expected.error_regex, str(error)):
                    continue
                outcome = f"raises {explain(error)}"
            yield (
                f"({describe(args, sample.kwargs)}) should raise {expected.error_type.__name__} "
                f"with {expected.error_regex!r}, but {outcome}"
            )
