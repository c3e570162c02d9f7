"""Runs cases on the device, inside a worker."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import torch

from mapdevice_tools.conformance._checks.shrinking import smallest_failing
from mapdevice_tools.conformance._checks.staging import Staged
from mapdevice_tools.conformance._checks.tiers import find_tiers
from mapdevice_tools.conformance._checks.trial import (
    AbsentError,
    MismatchError,
    Suite,
    Trial,
    UnjudgedError,
    UnsuitableError,
    explain,
    synchronize,
)
from mapdevice_tools.conformance._records import (
    STATUSES,
    Case,
    Catalogue,
    Distrust,
    Result,
    Settings,
    variant_of,
)
from mapdevice_tools.conformance._runner.build import identify_build

TIERED_TRIALS = 3  # Of each case. Finding tiers is slow, and samples mostly share their ops.
TIERED_CHECKS = ("values", "gradients", "modules", "optimizers")


class Outcome(NamedTuple):
    status: str
    message: str = ""


class Judge:
    def __init__(self, settings: Settings, announce: Callable[[str], None]) -> None:
        self.settings, self.device, self.announce = settings, settings.device, announce
        self.suite = _load_suite(settings)

    def check_device(self) -> None:
        """Raise unless a tensor can go to the device and back, in the way that arguments do."""
        (there,) = Staged((torch.tensor([1.0, 2.0]),), {}, self.device).args
        synchronize(self.device)
        if there.cpu().tolist() != [1.0, 2.0]:
            raise RuntimeError("a tensor that is copied there and back changes")

    def _is_ruined(self) -> bool:
        with suppress(Exception):
            self.check_device()
            return False
        return True

    def catalogue(self) -> Catalogue | ValueError:
        try:
            return self.suite.list_cases()
        except ValueError as error:  # A test file is at fault, and the command says so.
            return error

    def build(self) -> str:
        return identify_build(self.settings)

    def run(self, result: Result, done: int, distrust: Distrust) -> tuple[Result, int | None]:
        """Carry on with a case after `done` trials, up to the first that fails.

        Also returns how many are done if one of them ruins the device, as a failed assertion does
        on CUDA. The rest then need a new process.
        """
        case, start = result.case, time.perf_counter()
        ruined_after = None
        for number, trial in islice(enumerate(self._trials(result, distrust), 1), done, None):
            outcome = self._attempt(trial)
            if outcome.status == "fail" and not self._is_ruined():
                trial, outcome = self._shrink(trial, outcome)
            _record(result, trial, outcome)
            if number <= TIERED_TRIALS and case.check in TIERED_CHECKS:
                self._note_tiers(trial, result)
            is_over = result.failed or result.status == "absent"
            if (is_over or trial.provokes_errors) and self._is_ruined():
                ruined_after = number
            if is_over or ruined_after:
                break
            self.announce("")
        result.seconds = round(result.seconds + time.perf_counter() - start, 3)
        return result, ruined_after

    def _trials(self, result: Result, distrust: Distrust) -> Iterator[Trial]:
        try:
            for trial in self.suite.trials_of(result.case):
                trial.distrust = max(trial.distrust, distrust[variant_of(trial.label)])
                yield trial
        except Exception as error:
            cause = "" if isinstance(error, UnjudgedError) else "Making the samples raises "
            result.status, result.message = "unjudged", f"{cause}{explain(error)}"

    def _attempt(self, trial: Trial) -> Outcome:
        self.announce(trial.label)
        try:
            trial.run(self.device)
        except UnsuitableError as error:
            return Outcome("skip", str(error))
        except UnjudgedError as error:
            return Outcome("unjudged", explain(error))
        except AbsentError as error:
            return Outcome("absent", explain(error))
        except Exception as error:
            with suppress(Exception):
                synchronize(self.device)
            is_absent = trial.is_optional and not isinstance(error, MismatchError)
            return Outcome("absent" if is_absent else "fail", explain(error))
        return Outcome("pass")

    def _shrink(self, trial: Trial, outcome: Outcome) -> tuple[Trial, Outcome]:
        outcomes = {trial.label: outcome}

        def fails(smaller: Trial) -> bool:
            smaller.distrust = trial.distrust
            outcomes[smaller.label] = self._attempt(smaller)
            return outcomes[smaller.label].status == "fail" and not self._is_ruined()

        smallest = smallest_failing(trial, fails)
        return smallest, outcomes[smallest.label]

    def _note_tiers(self, trial: Trial, result: Result) -> None:
        tiers = find_tiers(trial, self.device)
        # An op's tier is that of its forward pass, unless its backward pass leaves the device.
        if result.case.check == "gradients":
            tiers = {name: tier for name, tier in tiers.items() if tier == "host"}
        result.tiers |= tiers

    def rehearse(self, case: Case, label: str, distrust: Distrust) -> str:
        """Repeat without the device a trial that killed a worker, and describe it."""
        for trial in self._trials(Result(case, "skip"), distrust):
            self.announce(trial.label)
            if found := trial.with_label(label):
                found.distrust = trial.distrust
                with suppress(Exception):
                    found.rehearse()
                return str(found)
        return ""


def _load_suite(settings: Settings) -> Suite:
    """Only one is imported, since each changes PyTorch's test library in its own way."""
    if settings.test_files:
        from mapdevice_tools.conformance._checks.generic_tests import GenericTests

        return GenericTests(settings.test_files, settings.device)
    from mapdevice_tools.conformance._checks.catalogue import Databases

    return Databases(settings.device, settings.seed, settings.samples)


def _record(result: Result, trial: Trial, outcome: Outcome) -> None:
    result.trials += outcome.status != "skip"
    is_worse = STATUSES.index(outcome.status) > STATUSES.index(result.status)
    if is_worse or (result.status == outcome.status == "skip" and outcome.message):
        result.status, result.message = outcome
        if outcome.message:
            result.label, result.call = trial.label, str(trial)
