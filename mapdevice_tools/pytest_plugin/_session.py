"""Waits for the devices after each phase of a test, so that a late error blames the right one."""

from collections.abc import Generator
from typing import Any

import pytest

from mapdevice import _summary, device
from mapdevice_tools._options import AS_CUDA_NOTICE


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._synchronizations = 0
        self._workers: dict[str, list[str]] = {}

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        # A header would be hidden by --quiet.
        reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        if reporter and self._config.option.mapdev_as_cuda:
            reporter.write_line(AS_CUDA_NOTICE)

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        """Setup, call, teardown and each subtest end here, in unittest's classes too."""
        if error := self._wait():
            # A kernel's error is the likelier cause. pytest shows the test's own beside it.
            error.__context__ = call.excinfo.value if call.excinfo else None
            call.excinfo = pytest.ExceptionInfo.from_exception(error)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A module may launch work as it is imported."""
        report = yield
        if (error := self._wait()) and not report.failed:
            report.outcome, report.longrepr = "failed", f"{type(error).__name__}: {error}"
        return report

    def _wait(self) -> Exception | None:
        """Return the first error, having cleared them all. An unused device is left unstarted."""
        __tracebackhide__ = True
        errors = []
        for index in range(device.device_count() if device.is_initialized() else 0):
            self._synchronizations += 1
            try:
                device.synchronize(index)
            except Exception as error:
                errors.append(error)
        return errors[0] if errors else None

    # Under pytest-xdist the tests run in workers, which send their summaries back.
    def pytest_sessionfinish(self) -> None:
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output["mapdev"] = _summary.describe(self._synchronizations)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        lines = getattr(node, "workeroutput", {}).get("mapdev", [])
        self._workers[f"mapdev summary of {node.gateway.id}"] = lines

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._config.option.mapdev_summary:
            return
        summaries = self._workers or {"mapdev summary": _summary.describe(self._synchronizations)}
        for title, lines in summaries.items():
            terminalreporter.section(title)
            terminalreporter.write_line("\n".join(lines))
