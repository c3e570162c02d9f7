"""Copies between the host and the device, pinned memory, and copies that do not wait."""

from collections.abc import Callable
from itertools import product

import torch
from torch import nn
from torch.utils.data import DataLoader

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    delay,
    expect,
    expect_equal,
    expect_error,
    filled,
    numbers,
    require_accelerator,
    wait_for,
)
from mapdevice_tools.conformance._checks.trial import UnsuitableError

copies = Feature("copies", "02-memory", lambda device: numbers(2).to(device))


@copies.promise
def keep_every_byte(device: torch.device) -> None:
    """A tensor of any length comes back as it went."""
    for size in (0, 1, 3, 63, 4099, 2**20 + 1, 2**24 + 3):
        sent = torch.arange(size, dtype=torch.int32).remainder(251).to(torch.uint8)
        expect_equal(sent.to(device), sent, f"A copy of {size:,} bytes")


@copies.promise
def follow_strides(device: torch.device) -> None:
    """Either side may have gaps, an offset, another dtype or a shape to broadcast."""

    def copied(source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        target[1::2, 3:].copy_(source.t()[2:7, 1:])
        target[0].copy_(source[2, 5])
        return target

    cpu = torch.device("cpu")
    for source_device, target_device in [(cpu, device), (device, cpu), (device, device)]:
        for dtype in (torch.float32, torch.float16, torch.int32):
            source, target = numbers(35, 9) * 9, numbers(10, 37, seed=1).to(dtype)
            actual = copied(source.to(source_device), target.to(target_device, copy=True))
            what = f"A strided copy from {source_device} to {dtype} on {target_device}"
            expect_equal(actual, copied(source, target), what)


# Each is a 5 x 6 view of 100 elements. A backend has a quick path for some pairs of them.
_VIEWS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "dense": lambda it: it.as_strided((5, 6), (6, 1)),
    "offset": lambda it: it.as_strided((5, 6), (6, 1), 7),
    "transposed": lambda it: it.as_strided((5, 6), (1, 5), 3),
    "padded": lambda it: it.as_strided((5, 6), (9, 1)),
    "gapped": lambda it: it.as_strided((5, 6), (12, 2), 1),
}


@copies.promise
def touch_only_their_target(device: torch.device) -> None:
    """Between any two views, a copy changes neither its source nor what lies around its target."""
    cpu = torch.device("cpu")
    for here, there in [(cpu, device), (device, cpu), (device, device)]:
        for (first, read), (second, written) in product(_VIEWS.items(), repeat=2):
            for dtype in (torch.float32, torch.float16, torch.int64):
                values, expected = numbers(100) * 16, (numbers(100, seed=1) * 16).to(dtype)
                source, target = values.to(here, copy=True), expected.to(there, copy=True)
                written(target).copy_(read(source))
                written(expected).copy_(read(values))
                what = (
                    f"a copy from a {first} view on {here} to a {second} one of {dtype} on {there}"
                )
                expect_equal(target, expected, f"The target's storage, after {what},")
                expect_equal(source, values, f"The source's storage, after {what},")


@copies.promise
def cast_on_the_way(device: torch.device) -> None:
    """A copy to or from the device casts as the CPU does, and so does `item`."""
    names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32"
    dtypes = [getattr(torch, name) for name in names.split()]
    for given, wanted in product(dtypes, repeat=2):
        values = (numbers(131).abs() * 33.3).to(given)
        what = f"{given} as {wanted}, on its way"
        expect_equal(values.to(device, wanted), values.to(wanted), f"{what} there,")
        expect_equal(values.to(device).to("cpu", wanted), values.to(wanted), f"{what} back,")
    wide = [torch.tensor([0, 2**53 + 1, -(2**31) - 1]), torch.tensor([0, 1e-38, 3e38])]
    for values in [*wide, *(torch.tensor([0, 0, 77]).to(it) for it in dtypes)]:
        items = [values.to(device).as_strided((), (), i).item() for i in range(3)]
        expect(items == values.tolist(), f"The items of {values} are {items}.")


@copies.promise
def own_their_memory(device: torch.device) -> None:
    """Tensors that are alive together share no byte, and none shares with the host's."""
    host = torch.zeros(5)
    there = host.to(device, copy=True)
    host += 1
    expect_equal(there, 0, "A tensor whose source has changed since the copy")
    sizes = [1, 127, 128, 129, 4099, 2**18 + 1] * 3
    alive = {i: filled(i, device, size) for i, size in enumerate(sizes)}
    for i in range(0, len(sizes), 2):
        del alive[i]
        alive[100 + i] = filled(100 + i, device, sizes[i - 1])
    for i, tensor in alive.items():
        expect_equal(tensor, i, f"One of {len(alive)} tensors that were filled in turn")


@copies.promise
def survive_a_resize(device: torch.device) -> None:
    """A tensor that grows keeps its elements, and its views follow it to the new memory."""
    tensor = numbers(100).to(device)
    view = tensor[10:]
    tensor.resize_(100_000)
    expect_equal(tensor[:100], numbers(100), "The start of a tensor that has grown")
    tensor[10:100].copy_(numbers(90, seed=1))
    expect_equal(view, numbers(90, seed=1), "A view from before its base grew")


@copies.promise
def keep_weights_tied(device: torch.device) -> None:
    """`Module.to` moves each parameter in place, so one that two layers share stays one."""
    first, second = nn.Linear(3, 3), nn.Linear(3, 3)
    second.weight = first.weight
    nn.Sequential(first, second).to(device)
    expect(first.weight is second.weight, "Two layers no longer share their weight.")


@copies.promise
def are_never_implicit(device: torch.device) -> None:
    """An op refuses a tensor that was left on the CPU, unless that is a single number."""
    if device.type == "cpu":
        raise UnsuitableError
    there, here = numbers(3, 3).to(device), numbers(3, 3)
    for op in (torch.add, torch.mul, torch.mm, torch.atan2):
        complaint = f"{op.__name__} takes a matrix on {device} and one on the CPU."
        expect_error(lambda op=op: op(there, here), complaint)  # type: ignore[misc]
    expect_equal(there * torch.tensor(2.0), here * 2, "A product with a number on the CPU")


def _pinned(device: torch.device, value: float = 1) -> torch.Tensor:
    require_accelerator(device)
    return torch.full((2**18 + 3,), float(value)).pin_memory()


pinned = Feature("pinned", "10-pinned", _pinned)


@pinned.promise
def is_known_as_such(device: torch.device) -> None:
    """`is_pinned` is true of pinned memory and its views, and of nothing else."""
    tensor = numbers(4099).pin_memory()
    expect(tensor.is_cpu, f"A pinned tensor is on {tensor.device}.")
    expect_equal(tensor, numbers(4099), "A tensor that has been pinned")
    expect(tensor.is_pinned() and tensor[7:].is_pinned(), "A pinned tensor says that it is not.")
    expect(torch.empty(5, pin_memory=True).is_pinned(), "A factory ignores pin_memory=True.")
    expect(not numbers(4099).is_pinned(), "An ordinary tensor says that it is pinned.")
    expect(tensor.pin_memory().data_ptr() == tensor.data_ptr(), "Pinning twice makes a copy.")


@pinned.promise
def serves_a_data_loader(device: torch.device) -> None:
    """A DataLoader with `pin_memory=True` gives pinned batches, each with its own data."""
    rows = numbers(12, 5)
    batches = list(DataLoader(list(rows), batch_size=4, pin_memory=True))  # type: ignore[arg-type]
    expect(all(batch.is_pinned() for batch in batches), "A batch is not pinned.")
    expect_equal(torch.cat(batches), rows, "The batches")


non_blocking = Feature(
    "non_blocking", "10-pinned", lambda it: _pinned(it).to(it, non_blocking=True)
)


@non_blocking.promise
def keeps_its_place(device: torch.device) -> None:
    """A copy runs after the work that was queued before it, and before what follows."""
    source, target = _pinned(device, 5), _pinned(device, 0)
    tensor = filled(0, device, len(source))
    delay(device)
    tensor.add_(1)
    tensor.copy_(source, non_blocking=True)
    tensor.add_(2)
    target.copy_(tensor, non_blocking=True)
    wait_for(device)
    expect_equal(target, 7, "What was uploaded, changed and downloaded")


@non_blocking.promise
def holds_pinned_memory(device: torch.device) -> None:
    """Pinned memory that is freed before its copy has run is not handed out until then."""
    source = _pinned(device, 1)
    delay(device)
    tensor = source.to(device, non_blocking=True)
    del source
    others = [_pinned(device, 2) for _ in range(3)]
    expect_equal(tensor, 1, "An upload whose source was freed")
    delay(device)
    others.pop().copy_(tensor, non_blocking=True)
    others += [_pinned(device, 2) for _ in range(3)]
    wait_for(device)
    for other in others:
        expect_equal(other, 2, "A tensor that was pinned while a download was pending")


@non_blocking.promise
def reads_pageable_memory_at_once(device: torch.device) -> None:
    """A source that is not pinned may be changed or freed as soon as the call returns."""
    source = torch.ones(4099)
    delay(device)
    tensor = source.to(device, non_blocking=True)
    source.fill_(2)
    expect_equal(tensor, 1, "An upload whose source changed afterwards")


@non_blocking.promise
def waits_unless_asked(device: torch.device) -> None:
    """Without `non_blocking`, a copy is complete on return, even with pinned memory."""
    source, target = _pinned(device, 1), _pinned(device, 0)
    delay(device)
    tensor = source.to(device)
    source.fill_(2)
    delay(device)
    target.copy_(tensor)
    expect_equal(target.clone(), 1, "A blocking upload and download")


@non_blocking.promise
def follows_strides(device: torch.device) -> None:
    """A copy that does not wait may still transpose and cast."""
    source = numbers(67, 131).pin_memory()
    delay(device)
    tensor = source.t()[1:].to(device, torch.float16, non_blocking=True)
    back = tensor.t().to("cpu", torch.float32, non_blocking=True)
    wait_for(device)
    expect_equal(back, source[:, 1:], "A transposed round trip through float16")
