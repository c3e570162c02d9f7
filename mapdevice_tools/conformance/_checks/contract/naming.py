"""What a backend has before its first tensor: a name, and a module that answers for it."""

import torch

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    expect,
    module_of,
    require_accelerator,
)

name = Feature("name", "01-name", require_accelerator)


@name.promise
def has_a_module(device: torch.device) -> None:
    """`torch.<name>` says that the device is available, and counts it."""
    module = module_of(device)
    expect(module.is_available(), "is_available says that there is no such device.")
    count = module.device_count()
    expect(count > (device.index or 0), f"device_count is {count}, which leaves out {device}.")


@name.promise
def has_a_current_device(device: torch.device) -> None:
    """The module and `torch.accelerator` agree on the current device, and its stream is there."""
    index, stream = torch.accelerator.current_device_index(), torch.accelerator.current_stream()
    answer = module_of(device).current_device()
    expect(answer == index, f"current_device is {answer}, and torch.accelerator says {index}.")
    current = torch.device(device.type, index)
    expect(stream.device == current, f"The current stream is on {stream.device}, not on {current}.")
