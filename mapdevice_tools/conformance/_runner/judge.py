"""Runs cases on the device, inside a worker."""

import time
from collections.abc import Callable
from contextlib import suppress

import torch

from mapdevice_tools.conformance._checks.catalogue import list_cases, trials_of
from mapdevice_tools.conformance._checks.sampling import Sampling
from mapdevice_tools.conformance._checks.tiers import trace_tiers
from mapdevice_tools.conformance._checks.trial import (
    CpuFailsError,
    Trial,
    UnsuitableError,
    explain,
    synchronize,
)
from mapdevice_tools.conformance._records import STATUSES, Case, Catalogue, Result, Settings

TRACED_TRIALS = 3  # Of each case. Tracing is slow, and samples mostly reach the same ops.
TRACED_CHECKS = ("values", "gradients", "modules", "optimizers")


class Judge:
    def __init__(self, settings: Settings, announce: Callable[[str], None]) -> None:
        self.device = settings.device
        self.sampling = Sampling(settings.seed, settings.samples)
        self.announce = announce

    def check_device(self) -> None:
        """Raise unless a tensor can go to the device and back."""
        device = torch.device(self.device)
        if device.index is not None and device.type != "cpu":
            torch.accelerator.set_device_index(device.index)
        if torch.tensor([1.0, 2.0]).to(device).cpu().tolist() != [1.0, 2.0]:
            raise RuntimeError("a tensor that is copied there and back changes")
        synchronize(self.device)

    def is_healthy(self) -> bool:
        """On CUDA, one failed assertion ruins the process's device for good."""
        with suppress(Exception):
            self.check_device()
            return True
        return False

    def catalogue(self) -> Catalogue:
        return list_cases()

    def run(self, case: Case) -> Result:
        """Run the case's trials, up to the first that fails."""
        result, start = Result(case, "skip"), time.perf_counter()
        try:
            for trial in trials_of(case, self.sampling):
                self.announce(trial.label)
                self._run_trial(trial, result)
                if result.trials <= TRACED_TRIALS and case.check in TRACED_CHECKS:
                    self._trace(trial, result)
                if result.failed:
                    break
                self.announce("")
        except Exception as error:
            result.status = "cpu-fails"
            result.message = f"Making the samples on the CPU raises {explain(error)}"
        result.seconds = round(time.perf_counter() - start, 3)
        return result

    def _run_trial(self, trial: Trial, result: Result) -> None:
        status, message = _attempt(trial, self.device)
        # The control: a trial that the CPU fails as well says nothing about the device.
        if status == "fail" and (self.device == "cpu" or _attempt(trial, "cpu")[0] == "fail"):
            status = "cpu-fails"
        result.trials += status != "skip"
        if STATUSES.index(status) > STATUSES.index(result.status):
            result.status = status
            if message:
                result.label, result.call, result.message = trial.label, str(trial), message

    def _trace(self, trial: Trial, result: Result) -> None:
        tiers = trace_tiers(trial, self.device)
        # An op's tier is that of its forward pass, unless its backward pass leaves the device.
        if result.case.check == "gradients":
            tiers = {name: tier for name, tier in tiers.items() if tier == "host"}
        result.tiers |= tiers

    def control(self, case: Case, label: str) -> str:
        """Repeat on the CPU a trial that killed a worker, and describe it if that returns."""
        for trial in trials_of(case, self.sampling):
            self.announce(trial.label)
            if trial.label == label:
                _attempt(trial, "cpu")
                return str(trial)
        return ""


def _attempt(trial: Trial, device: str) -> tuple[str, str]:
    try:
        trial.run(device)
    except UnsuitableError:
        return "skip", ""
    except CpuFailsError as error:
        return "cpu-fails", explain(error)
    except Exception as error:
        with suppress(Exception):
            synchronize(device)
        return "fail", explain(error)
    return "pass", ""
