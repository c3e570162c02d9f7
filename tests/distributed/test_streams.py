"""NCCL's rules of order, and what the checker, the profiler and a trace show of a collective."""

import datetime
import json
import signal
import time

import pytest
import torch
import torch.distributed as dist
from torch import mapdev

import mapdevice


def full(value, count=4):
    return torch.full((count,), float(value), device="mapdev")


def meet():
    """A barrier of the hosts alone, which is how these tests hold a rank back."""
    dist.all_reduce(torch.zeros(1))


def test_neither_the_call_nor_wait_blocks_the_host(rank):
    x = full(rank + 1)
    if rank == 0:
        work = dist.all_reduce(x, async_op=True)
        work.wait()
        doubled = 2 * x
        assert not work.is_completed()
        assert not mapdev.current_stream().query()
        meet()
    else:
        meet()
        dist.all_reduce(x)
        doubled = 2 * x
    assert doubled.tolist() == [6] * 4


def test_the_callers_stream_runs_on_until_it_waits(rank):
    x = full(1)
    if rank == 1:
        meet()
    work = dist.all_reduce(x, async_op=True)
    assert full(3).sum().item() == 12
    if rank == 0:
        meet()
    work.wait()
    assert x.tolist() == [2] * 4
    assert work.is_completed()


def test_a_collective_follows_its_stream_and_wait_orders_another(rank):
    with mapdev.stream(mapdev.Stream()):
        ones = torch.ones(512, 512, device="mapdev")
        x = (ones @ ones @ ones)[0]
        work = dist.all_reduce(x, async_op=True)
    with mapdev.stream(mapdev.Stream()):
        work.wait()
        assert x.unique().tolist() == [2 * 512**2]


def test_a_dropped_tensors_memory_is_not_reused_too_early(rank):
    gathered = full(0, 2048)
    if rank == 1:
        meet()
    source = full(rank + 1, 1024)
    address = source.data_ptr()
    work = dist.all_gather_single(gathered, source, async_op=True)
    del source
    if rank == 0:
        assert address not in [it.data_ptr() for it in [full(-1, 1024) for _ in range(8)]]
        meet()
    work.wait()
    assert gathered.tolist() == [1] * 1024 + [2] * 1024


def test_dense_tensors_need_no_staging(rank):
    part, whole = full(1, 2**16), full(0, 2**17)
    mapdev.reset_peak_memory_stats()
    before = mapdev.max_memory_allocated()
    dist.all_reduce(part)
    dist.broadcast(part, 0)
    dist.all_gather_single(whole, part)
    assert mapdev.max_memory_allocated() == before


def test_a_future_orders_its_callback_and_its_waiter(rank):
    if rank == 1:
        meet()
    future = dist.all_reduce(full(rank + 1), async_op=True).get_future()
    chained = future.then(lambda done: done.value()[0] * 10)
    with mapdev.stream(mapdev.Stream()):
        result = chained.wait() + 1
        if rank == 0:
            meet()
        assert result.tolist() == [31] * 4


def test_a_wait_with_a_timeout_blocks_the_host(rank):
    if rank == 1:
        meet()
    work = dist.all_reduce(x := full(1), async_op=True)
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="timed out after 20 ms"):
            work.wait(datetime.timedelta(milliseconds=20))
        assert mapdev.current_stream().query()
        meet()
    work.wait(datetime.timedelta(seconds=60))
    assert work.is_completed()
    assert x.tolist() == [2] * 4


WAITS = {
    "timeout": lambda work: work.wait(datetime.timedelta(seconds=20)),
    "barrier": lambda work: work.wait(),
}


@pytest.mark.parametrize("kind", WAITS)
def test_ctrl_c_ends_a_wait_of_the_host(rank, kind):
    if rank == 1:
        meet()
    work, start = dist.barrier(async_op=True, device_ids=[rank]), time.monotonic()
    if rank == 0:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            WAITS[kind](work)
        assert time.monotonic() - start < 10
        meet()
    work.wait()


@pytest.mark.filterwarnings("ignore:barrier")
@pytest.mark.parametrize("backend", [None, "mapccl", "cpu:gloo,mapdev:mapccl"])
@pytest.mark.parametrize("names_device", [False, True])
def test_a_barrier_waits_for_every_ranks_stream(rank, tmp_path, names_device):
    ones = torch.ones(512, 512, device="mapdev")
    (ones @ ones @ ones).sum()
    (tmp_path / str(rank)).touch()
    dist.barrier(device_ids=[rank] if names_device else None)
    assert mapdev.current_stream().query()
    assert (tmp_path / str(1 - rank)).exists()


def test_a_rank_may_use_any_of_its_devices(rank):
    tensors = [torch.full((2,), rank + i, device=f"mapdev:{i % 2}") for i in range(4)]
    for work in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
        work.wait()
    assert [tensor.tolist() for tensor in tensors] == [[1, 1], [3, 3], [5, 5], [7, 7]]
    assert mapdev.current_device() == rank


def test_messages_from_two_devices_keep_their_order(rank):
    first, second = (torch.full((2,), i * (1 - rank), device=f"mapdev:{i - 1}") for i in (1, 2))
    if rank == 0:
        ones = torch.ones(512, 512, device=first.device)
        (ones @ ones @ ones).sum()  # It delays the first.
    for work in [(dist.irecv if rank else dist.isend)(it, 1 - rank) for it in (first, second)]:
        work.wait()
    assert (first.tolist(), second.tolist()) == ([1, 1], [2, 2])


def test_more_tags_than_streams(rank):
    for tag in range(200):
        message = full(tag if rank == 0 else -1)
        (dist.recv if rank else dist.send)(message, 1 - rank, tag=tag)
        assert message[0].item() == tag


@pytest.mark.parametrize("use", ["sum", "zero_"])
def test_the_checker_reports_a_use_before_wait(rank, use):
    work = dist.all_reduce(x := full(1), async_op=True)
    with pytest.raises(mapdev.HazardError) as report:
        getattr(x, use)()
    work.wait()
    for part in ("mapccl:all_reduce", f"aten::{use}", "call wait()", "test_streams.py"):
        assert part in str(report.value), report.value


def test_the_checker_lets_an_input_be_read_meanwhile(rank):
    work = dist.all_gather_single(whole := full(0, 8), part := full(rank), async_op=True)
    assert part.sum().item() == 4 * rank
    work.wait()
    assert whole.sum().item() == 4


def test_the_profiler_shows_a_collective_on_a_stream_of_its_own(rank, tmp_path):
    with torch.profiler.profile() as profiler:
        dist.all_reduce(x := full(1, 2**16))
        x.neg_()
    profiler.export_chrome_trace(str(file := tmp_path / f"{rank}.json"))
    events = json.loads(file.read_text())["traceEvents"]
    kernels = sorted((it for it in events if it.get("cat") == "kernel"), key=lambda it: it["ts"])
    fill, agree, reduce, negate = kernels
    assert (agree["name"], reduce["name"]) == ("mapccl:agree", "mapccl:all_reduce")
    assert fill["tid"] == negate["tid"] != reduce["tid"]
    assert {row.key: row for row in profiler.key_averages()}["c10d::allreduce_"].device_time > 0


def test_a_trace_shows_a_collective(rank):
    x = full(1)
    with mapdevice.trace() as trace:
        dist.all_reduce(x)
    assert "mapccl:all_reduce" in str(trace), trace
    assert "a communication stream of mapdev" in trace.floors(0), trace.floors(0)
