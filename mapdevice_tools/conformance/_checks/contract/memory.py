"""The allocator, its statistics, and running out of memory."""

import gc
from contextlib import suppress
from typing import Any

import torch
from torch import nn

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
    wait_for,
)
from mapdevice_tools.conformance._checks.trial import AbsentError

MIB = 1 << 20
_LIMIT = "set_per_process_memory_fraction"


def _counters(device: torch.device) -> list[Any]:
    """A backend may count memory in `torch.accelerator`, in its own module, or in both."""
    require_accelerator(device)
    found = []
    for module in (torch.accelerator, module_of(device)):
        with suppress(Exception):
            module.memory_allocated()
            found.append(module)
    if not found:
        raise AbsentError("Neither torch.accelerator nor the device's module has memory_allocated.")
    gc.collect()
    return found


def _bytes(count: int, device: torch.device) -> torch.Tensor:
    return torch.empty(count, dtype=torch.uint8, device=device)


allocator = Feature("allocator", "09-allocator", _counters)


@allocator.promise
def counts_tensors(device: torch.device) -> None:
    """`memory_allocated` rises by a tensor's size, and falls again when that is freed."""
    for counter in _counters(device):
        for size in (1000, 3 * MIB, 40 * MIB):
            before = counter.memory_allocated()
            tensor = _bytes(size, device)
            view = tensor[1:]
            rise = counter.memory_allocated() - before
            expect(size <= rise < size + 2 * MIB, f"{size:,} bytes are counted as {rise:,}.")
            expect(counter.memory_reserved() >= before + rise, "Less is reserved than allocated.")
            del tensor, view
            left = counter.memory_allocated() - before
            expect(left == 0, f"{left:,} bytes are still counted after their tensor is freed.")


@allocator.promise
def remembers_the_peak(device: torch.device) -> None:
    """`max_memory_allocated` is the most since `reset_peak_memory_stats`."""
    for counter in _counters(device):
        for size in (40 * MIB, 8 * MIB):
            counter.reset_peak_memory_stats()
            before = counter.memory_allocated()
            _bytes(size, device)
            _bytes(MIB, device)
            peak = counter.max_memory_allocated() - before
            expect(size <= peak < size + 2 * MIB, f"A peak of {size:,} is counted as {peak:,}.")
            stated = counter.memory_stats()["allocated_bytes.all.peak"] - before
            expect(stated == peak, f"memory_stats has a peak of {stated:,}, not of {peak:,}.")


@allocator.promise
def resets_only_the_peak(device: torch.device) -> None:
    """A reset brings each peak down to what is in use, and leaves that as it is."""
    for counter in _counters(device):
        kept = _bytes(3 * MIB, device)
        _bytes(40 * MIB, device)
        counter.empty_cache()
        before = counter.memory_allocated(), counter.memory_reserved()
        counter.reset_peak_memory_stats()
        after = counter.memory_allocated(), counter.memory_reserved()
        peaks = counter.max_memory_allocated(), counter.max_memory_reserved()
        expect(after == before, f"The allocated and reserved bytes go from {before} to {after}.")
        expect(peaks == after, f"With {after} bytes allocated and reserved, the peaks are {peaks}.")
        del kept


@allocator.promise
def knows_what_is_free(device: torch.device) -> None:
    """`mem_get_info` gives the free bytes and then the total. A new tensor lowers the first."""
    counter, ask = _counters(device)[0], getattr(module_of(device), "mem_get_info", None)
    if ask is None:
        raise AbsentError("The device's module has no mem_get_info.")
    for _ in range(5):  # Another program may free as much at that moment.
        counter.empty_cache()
        free, total = ask()
        expect(0 < free <= total, f"{free:,} of {total:,} bytes are free.")
        tensor = torch.zeros(256 * MIB, dtype=torch.uint8).to(device)
        fall = free - ask()[0]
        del tensor
        if fall >= 128 * MIB:
            return
    expect(False, f"A tensor of 256 MiB lowers the free memory by {fall:,} bytes.")


@allocator.promise
def gives_back_its_cache(device: torch.device) -> None:
    """`empty_cache` releases freed memory, and leaves live tensors alone."""
    for counter in _counters(device):
        counter.empty_cache()
        kept = filled(3, device)
        before = counter.memory_reserved()
        _bytes(256 * MIB, device)
        counter.empty_cache()
        left = counter.memory_reserved() - before
        expect(left < 64 * MIB, f"{left:,} freed bytes are still reserved after empty_cache.")
        expect_equal(kept, 3, "A live tensor, after empty_cache,")


@allocator.promise
def does_not_leak(device: torch.device) -> None:
    """Each step of training leaves as much allocated as the last, and reuses what that freed."""
    counter = _counters(device)[0]
    model = nn.Sequential(nn.Linear(64, 512), nn.LayerNorm(512), nn.GELU(), nn.Linear(512, 9))
    optimizer = torch.optim.Adam(model.to(device).parameters())
    figures = []
    for _ in range(12):
        model(numbers(1024, 64).to(device)).softmax(1).square().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        wait_for(device)
        figures.append((counter.memory_allocated(), counter.memory_reserved()))
    allocated, reserved = (
        last - early for early, last in zip(figures[3], figures[-1], strict=True)
    )
    expect(allocated <= 0, f"Eight steps leave {allocated:,} more bytes allocated.")
    expect(reserved < 32 * MIB, f"Eight steps leave {reserved:,} more bytes reserved.")


@allocator.promise
def keeps_blocks_to_their_stream(device: torch.device) -> None:
    """Memory that is freed while a kernel is still to read it is not given to another stream."""
    _check_reuse(device, recorded=None)


@allocator.promise
def honours_record_stream(device: torch.device) -> None:
    """After `record_stream`, freed memory is not reused until that stream is done with it."""
    for start in (0, 1031):  # The whole tensor, and a view from within its block.
        _check_reuse(device, recorded=slice(start, None))


def _check_reuse(device: torch.device, recorded: slice | None) -> None:
    """A late kernel on `reader` reads a freed tensor, while `writer` allocates and fills."""
    size, reader, writer = 3 * MIB + 5, torch.Stream(device), torch.Stream(device)
    result = filled(0, device, size)
    with writer if recorded else reader:
        tensor = filled(1, device, size)
    with reader:
        delay(device)
        result.add_(tensor)
    if recorded:
        tensor[recorded].record_stream(reader)
    del tensor
    with writer:
        others = [torch.empty(size, device=device).fill_(7) for _ in range(3)]
    wait_for(device)
    expect_equal(result, 1, f"What a kernel read, after {len(others)} more allocations,")


def _fail_to_allocate(device: torch.device) -> Exception:
    return expect_error(lambda: _bytes(2**50, device), "A tensor of 1 PiB is allocated.")


oom = Feature("oom", "09-allocator", require_accelerator)


@oom.promise
def has_its_own_error(device: torch.device) -> None:
    """An allocation that cannot be met raises `torch.OutOfMemoryError`, which programs catch."""
    error = _fail_to_allocate(device)
    expect(isinstance(error, torch.OutOfMemoryError), f"It raises {type(error).__name__}.")


@oom.promise
def leaves_the_device_usable(device: torch.device) -> None:
    """After the error, tensors keep their values and a smaller batch runs."""
    kept = filled(3, device)
    for _ in range(3):
        _fail_to_allocate(device)
    expect_equal(kept + filled(1, device), 4, "A sum after the error")


@oom.promise
def comes_after_the_cache_is_emptied(device: torch.device) -> None:
    """Memory that is only cached is given up for a tensor that needs it."""
    counter, limit = _counters(device)[0], getattr(module_of(device), _LIMIT, None)
    if limit is None:
        raise AbsentError(f"The device's module has no {_LIMIT}.")
    counter.empty_cache()
    total = module_of(device).mem_get_info()[1]
    limit(min((counter.memory_reserved() + 300 * MIB) / total, 1.0))
    try:
        before = counter.memory_allocated()
        for size in (120, 160, 200):
            _bytes(size * MIB, device)
        expect_error(lambda: _bytes(400 * MIB, device), "An allocation passes the limit.")
        expect(counter.memory_allocated() == before, "An allocation that failed is counted.")
    finally:
        limit(1.0)
        counter.empty_cache()
