"""Streams and events. Each promise delays one stream, so that a missing wait gives an old value."""

import time
from concurrent.futures import ThreadPoolExecutor

import torch

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    delay,
    expect,
    expect_equal,
    filled,
    module_of,
    require_accelerator,
    wait_for,
)


def _new_stream(device: torch.device) -> torch.Stream:
    require_accelerator(device)
    stream = torch.Stream(device)
    stream.synchronize()
    return stream


def _new_event(device: torch.device) -> torch.Event:
    event = _new_stream(device).record_event()
    event.synchronize()
    return event


def _add_late(tensor: torch.Tensor, stream: torch.Stream) -> None:
    with stream:
        delay(tensor.device)
        tensor.add_(1)


def _seen_by_another_stream(tensor: torch.Tensor) -> torch.Tensor:
    with _new_stream(tensor.device):
        return tensor.cpu()


streams = Feature("streams", "08-streams", _new_stream)


@streams.promise
def become_current(device: torch.device) -> None:
    """A stream is current inside its `with` block, and only on that thread."""
    before, first, second = torch.accelerator.current_stream(), *map(_new_stream, [device] * 2)
    expect(first.device == device, f"A stream is on {first.device}, not on {device}.")
    with first:
        with second:
            expect(torch.accelerator.current_stream() == second, "A stream is not current.")
            with ThreadPoolExecutor(1) as pool:
                theirs = pool.submit(torch.accelerator.current_stream, device).result()
            expect(theirs == before, "A stream has become current on another thread too.")
        expect(torch.accelerator.current_stream() == first, "The outer stream is not restored.")
    expect(torch.accelerator.current_stream() == before, "The first stream is not restored.")


@streams.promise
def run_in_order(device: torch.device) -> None:
    """Work on a stream runs in the order of its calls, and a read waits for all of it."""
    for read in (lambda it: it.cpu(), lambda it: torch.tensor(it[-1].item())):
        tensor = filled(1, device)
        with _new_stream(device):
            delay(device)
            expect_equal(read(tensor.add_(1).mul_(3).add_(1)), 7, "(1 + 1) * 3 + 1")


@streams.promise
def synchronize(device: torch.device) -> None:
    """`Stream.synchronize` returns when the stream's work is done."""
    tensor, stream = filled(0, device), _new_stream(device)
    _add_late(tensor, stream)
    stream.synchronize()
    expect_equal(_seen_by_another_stream(tensor), 1, "A result, after synchronize,")
    expect(stream.query(), "After synchronize, query says that the stream is busy.")


@streams.promise
def answer_queries(device: torch.device) -> None:
    """`Stream.query` is true only when the stream's work is done."""
    tensor, stream = filled(0, device), _new_stream(device)
    _add_late(tensor, stream)
    while not stream.query():
        time.sleep(0.001)
    expect_equal(_seen_by_another_stream(tensor), 1, "A result, once query is true,")


@streams.promise
def all_finish_with_the_device(device: torch.device) -> None:
    """Synchronising the device waits for each of its streams, and not only the current one."""
    for wait in (torch.accelerator.synchronize, module_of(device).synchronize):
        tensor = filled(0, device)
        _add_late(tensor, _new_stream(device))
        wait()
        expect_equal(_seen_by_another_stream(tensor), 1, "A side stream's result")


@streams.promise
def wait_for_each_other(device: torch.device) -> None:
    """After `wait_stream`, a stream's work follows all that the other had been given."""
    tensor, first, second = filled(0, device), _new_stream(device), _new_stream(device)
    _add_late(tensor, first)
    second.wait_stream(first)
    with second:
        expect_equal(tensor * 5, 5, "What a stream computes after wait_stream")


@streams.promise
def serve_autograd(device: torch.device) -> None:
    """A backward op runs on its forward op's stream, and the caller's stream waits for it."""
    leaf, stream = filled(1, device).requires_grad_(), _new_stream(device)
    weights = filled(3, device)
    with stream:
        result = leaf * leaf
    result.register_hook(lambda _: delay(device))
    torch.accelerator.current_stream().wait_stream(stream)
    (gradient,) = torch.autograd.grad(result, leaf, weights)
    expect_equal(gradient, 6, "A gradient from a side stream")


events = Feature("events", "08-streams", _new_event)


@events.promise
def order_streams(device: torch.device) -> None:
    """A stream that waits for an event follows the work before its record."""
    tensor, first, second = filled(0, device), _new_stream(device), _new_stream(device)
    _add_late(tensor, first)
    second.wait_event(first.record_event())
    with second:
        expect_equal(tensor * 5, 5, "What a stream computes after wait_event")


@events.promise
def can_be_recorded_again(device: torch.device) -> None:
    """A wait is for the latest record at the time of its call, and for no other."""
    tensor, event = filled(0, device), torch.Event(device)
    first, second, idle = map(_new_stream, [device] * 3)
    event.record(idle)
    _add_late(tensor, first)
    event.record(first)
    second.wait_event(event)
    event.record(idle)
    with second:
        expect_equal(tensor * 5, 5, "What follows a wait for an event that was recorded again")


@events.promise
def tell_the_host(device: torch.device) -> None:
    """`Event.synchronize` returns, and `query` is true, only when the work before it is done."""
    expect(torch.Event(device).query(), "An event that was never recorded is pending.")
    for is_polled in (False, True):
        tensor, stream = filled(0, device), _new_stream(device)
        _add_late(tensor, stream)
        event = stream.record_event()
        while is_polled and not event.query():
            time.sleep(0.001)
        if not is_polled:
            event.synchronize()
        expect_equal(_seen_by_another_stream(tensor), 1, "A result, once its event is complete,")


@events.promise
def measure_milliseconds(device: torch.device) -> None:
    """`elapsed_time` is the device's time between two records, in milliseconds."""
    start, end = (torch.Event(device, enable_timing=True) for _ in range(2))
    delay(device)
    wait_for(device)
    for repeats in (0, 1, 0):  # Loops use one pair of events again and again.
        began = time.perf_counter()
        start.record()
        for _ in range(repeats):
            delay(device)
        end.record()
        wait_for(device)
        clock, elapsed = (time.perf_counter() - began) * 1000, start.elapsed_time(end)
        is_right = repeats * clock / 10 <= elapsed < clock * 2 + 1
        expect(is_right, f"Work of {clock:.1f} ms is timed as {elapsed:g}.")
