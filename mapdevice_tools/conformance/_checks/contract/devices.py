"""Several devices in one process."""

import io
from collections.abc import Callable

import torch

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    delay,
    expect,
    expect_equal,
    expect_error,
    filled,
    module_of,
    numbers,
    require_accelerator,
)
from mapdevice_tools.conformance._checks.trial import AbsentError


def _neighbour(device: torch.device) -> torch.device:
    require_accelerator(device)
    count = torch.accelerator.device_count()
    if count < 2:
        raise AbsentError("There is only one device.")
    return torch.device(device.type, (device.index + 1) % count)


def _expect_on(tensor: torch.Tensor, device: torch.device, what: str) -> None:
    expect(tensor.device == device, f"{what} is on {tensor.device}, not on {device}.")


devices = Feature("devices", "01-name", _neighbour)


@devices.promise
def keep_their_results(device: torch.device) -> None:
    """An op runs where its operands are, whichever device is current, and leaves that current."""
    other, values = _neighbour(device), numbers(19, 19)
    x = values.to(other).requires_grad_()
    calls: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
        "add": lambda x: x + x,
        "mm": lambda x: x.mm(x),
        "sum": lambda x: x.sum(0),
        "cat": lambda x: torch.cat([x, x]),
        "zeros_like": torch.zeros_like,
        "a gradient": lambda x: torch.autograd.grad((x * x).sum(), x)[0],
    }
    for name, call in calls.items():
        _expect_on(call(x), other, f"The result of {name}")
        expect_equal(call(x), call(values.requires_grad_()), f"The result of {name}", 1e-6)
        current = torch.accelerator.current_device_index()
        expect(current == device.index, f"After {name}, device {current} is current.")


@devices.promise
def follow_the_current_one(device: torch.device) -> None:
    """A device with no index is the current one, and an index past the last is refused."""
    other = _neighbour(device)
    with torch.accelerator.device_index(other.index):
        _expect_on(torch.ones(2, device=device.type), other, "A new tensor")
        _expect_on(torch.ones(2).to(device.type), other, "A moved tensor")
    _expect_on(torch.ones(2, device=device.type), device, "A new tensor, after the block,")
    missing = torch.device(device.type, torch.accelerator.device_count())
    expect_error(lambda: torch.ones(2, device=missing), f"A tensor is made on {missing}.")


@devices.promise
def copy_in_order(device: torch.device) -> None:
    """A copy between devices follows the work that is queued on both."""
    other = _neighbour(device)
    source, target = filled(1, device), filled(0, other)
    delay(device)
    expect_equal(source.add_(1).to(other), 2, "A copy of a result that was pending")
    delay(other)
    target.add_(5)
    expect_equal(target.copy_(source), 2, "A copy over a result that was pending")


@devices.promise
def do_not_mix(device: torch.device) -> None:
    """An op refuses operands from two devices."""
    here, there = numbers(3, 3).to(device), numbers(3, 3).to(_neighbour(device))
    for op in (torch.add, torch.mm, lambda *both: torch.cat(both)):
        complaint = f"An op takes operands on {here.device} and on {there.device}."
        expect_error(lambda op=op: op(here, there), complaint)  # type: ignore[misc]


@devices.promise
def are_saved_with_their_tensors(device: torch.device) -> None:
    """A tensor loads on the device from which it was saved."""
    other, file = _neighbour(device), io.BytesIO()
    torch.save(numbers(5).to(other), file)
    file.seek(0)
    _expect_on(torch.load(file), other, "A loaded tensor")


@devices.promise
def have_generators_of_their_own(device: torch.device) -> None:
    """A draw moves its own device's generator, and a state goes to the device that is named."""
    other, module = _neighbour(device), module_of(device)
    if not hasattr(module, "get_rng_state"):
        raise AbsentError("The device's module has no get_rng_state.")
    torch.manual_seed(1)
    torch.rand(7, device=device)
    ours, theirs = module.get_rng_state(), module.get_rng_state(other)
    expected = torch.rand(99, device=other)
    module.set_rng_state(theirs, other)
    expect_equal(torch.rand(99, device=other), expected, f"A draw from {other}'s restored state")
    expect(module.get_rng_state().equal(ours), f"Work on {other} moves {device}'s generator.")


@devices.promise
def answer_for_themselves(device: torch.device) -> None:
    """A function that is given a device is about that one, and not about the current one."""
    other = _neighbour(device)
    for module in (torch.accelerator, module_of(device)):
        tensor = filled(1, other)
        delay(other)
        tensor.add_(1)
        module.synchronize(other)
        with torch.Stream(other):
            expect_equal(tensor, 2, f"A result, after synchronize({other}),")
        if hasattr(module, "current_stream"):
            stream = module.current_stream(other)
            expect(stream.device == other, f"current_stream({other}) is on {stream.device}.")
        if hasattr(module, "memory_allocated"):
            before = [module.memory_allocated(it) for it in (device, other)]
            copy = tensor.clone()
            ours, theirs = (module.memory_allocated(it) for it in (device, other))
            is_right = ours <= before[0] and theirs >= before[1] + copy.nbytes
            expect(is_right, f"A tensor on {other} is not counted there alone.")
            del copy
