"""The profiler."""

import time
from typing import Any

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    delay,
    expect,
    require_accelerator,
    wait_for,
)
from mapdevice_tools.conformance._checks.trial import AbsentError


def _profiled(device: torch.device, repeats: int = 1) -> tuple[Any, float]:
    """The events of some slow products, and the microseconds that those took."""
    require_accelerator(device)
    activity = getattr(ProfilerActivity, device.type.upper(), ProfilerActivity.PrivateUse1)
    delay(device)
    wait_for(device)
    with profile(activities=[ProfilerActivity.CPU, activity]) as recording:
        start = time.perf_counter()
        for _ in range(repeats):
            delay(device)
        wait_for(device)
        microseconds = (time.perf_counter() - start) * 1e6
    return recording.events(), microseconds


def _kernels(events: Any) -> list[Any]:
    return [event for event in events if event.device_type != DeviceType.CPU]


def _require_kernels(device: torch.device) -> None:
    if not _kernels(_profiled(device)[0]):
        raise AbsentError("A profile has no event of the device.")


profiler = Feature("profiler", "12-profiler", _require_kernels)


@profiler.promise
def times_kernels(device: torch.device) -> None:
    """A kernel's time is that of its run, on the host's clock, and counts towards its op."""
    events, clock = _profiled(device)
    products = [event for event in events if event.name == "aten::mm"]
    timed = sum(event.device_time_total for event in products)
    expect(clock / 10 < timed < clock * 2, f"Products of {clock:.0f} µs are timed as {timed:.0f}.")
    lead = products[0].time_range.start - min(it.time_range.start for it in _kernels(events))
    expect(abs(lead) < clock, f"The first kernel starts {lead:.0f} µs before its op is called.")


@profiler.promise
def starts_afresh(device: torch.device) -> None:
    """A profile has each kernel of its own span once, and none from before."""
    twice, once = (len(_kernels(_profiled(device, repeats)[0])) for repeats in (2, 1))
    expect(twice == 2 * once, f"Some work has {once} kernels, and twice that work {twice}.")
