"""What torch.profiler shows of the device."""

import itertools
import json

import pytest
import torch
from torch import mapdev
from torch.profiler import ProfilerActivity, profile

from support import keep_busy


def trace_of(profiler, tmp_path):
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    return json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def of_kind(events, category):
    return [event for event in events if event.get("cat") == category]


def launching_ops(events):
    """The name of each kernel's op, in the order that the kernels ran."""
    ops = {op["args"]["External id"]: op["name"] for op in of_kind(events, "cpu_op")}
    kernels = sorted(of_kind(events, "kernel"), key=lambda kernel: kernel["ts"])
    return [ops[kernel["args"]["External id"]] for kernel in kernels]


def test_an_ops_device_time_is_what_events_measure():
    a = torch.ones(512, 512, device="mapdev")
    start, end = mapdev.Event(enable_timing=True), mapdev.Event(enable_timing=True)
    with profile(profile_memory=True) as profiler:
        start.record()
        for _ in range(4):
            a @ a
        end.record()
    row = {row.key: row for row in profiler.key_averages()}["aten::mm"]
    assert row.count == 4
    assert 0 < row.self_device_time_total <= 1000 * start.elapsed_time(end)
    # Not the op's own share: PyTorch matches by time, and may credit the launch just after it.
    assert row.device_memory_usage == 4 * a.nbytes
    assert "Self MAPDEV" in profiler.key_averages().table()


def test_the_trace_has_a_lane_for_each_stream_with_arrows_from_the_launches(tmp_path):
    streams = [mapdev.default_stream(0), mapdev.Stream(0), mapdev.Stream(1)]
    with profile() as profiler:
        for stream in streams:
            with mapdev.stream(stream):
                torch.ones(256, 256, device="mapdev").exp_()
    events = trace_of(profiler, tmp_path)
    kernels = of_kind(events, "kernel")
    lanes = {(stream.device_index, stream.stream_id) for stream in streams}
    assert {(kernel["pid"], kernel["tid"]) for kernel in kernels} == lanes
    named = {(e["pid"], e["tid"]) for e in events if e.get("name") == "thread_name"}
    assert lanes <= named
    assert sorted(launching_ops(events)) == ["aten::exp_"] * 3 + ["aten::fill_"] * 3

    calls = {call["args"]["correlation"]: call for call in of_kind(events, "privateuse1_runtime")}
    ops = {op["args"]["External id"]: op for op in of_kind(events, "cpu_op")}
    arrows = {(arrow["id"], arrow["ph"]) for arrow in of_kind(events, "ac2g")}
    for kernel in kernels:
        number = kernel["args"]["correlation"]
        call, op = calls[number], ops[kernel["args"]["External id"]]
        assert {(number, "s"), (number, "f")} <= arrows
        assert call["tid"] == op["tid"]
        assert call["ts"] <= kernel["ts"]
        assert op["ts"] - 100 <= call["ts"] <= op["ts"] + op["dur"] + 100  # Two clocks, in µs.


def test_a_kernel_is_shown_when_it_ran_and_not_when_it_was_queued(tmp_path):
    with profile() as profiler:
        keep_busy()
    kernels = sorted(of_kind(trace_of(profiler, tmp_path), "kernel"), key=lambda it: it["ts"])
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1 for a, b in itertools.pairwise(kernels))
    assert len(kernels) == 1 + 8 * torch.get_num_threads()


def test_copies_backward_ops_and_replays_are_shown(tmp_path):
    x, graph = torch.ones(8, device="mapdev", requires_grad=True), mapdev.CUDAGraph()
    with mapdev.graph(graph):
        x.detach().neg().exp()
    with profile() as profiler:
        torch.autograd.grad(x.sin(), x, torch.ones(8).to("mapdev"))[0].cpu()
        graph.replay()
    events = trace_of(profiler, tmp_path)
    assert [copy["name"] for copy in of_kind(events, "gpu_memcpy")] == [
        "Memcpy HtoD",
        "Memcpy DtoH",
    ]
    assert launching_ops(events) == [
        "aten::sin",
        "aten::cos",
        "aten::mul",
        *["mapdevGraphLaunch"] * 2,
    ]


def test_a_compiled_kernel_has_its_own_name_and_time(tmp_path):
    compiled, x = torch.compile(lambda x: x.sin() + 1), torch.ones(64, device="mapdev")
    compiled(x)
    with profile() as profiler:
        compiled(x)
    (name,) = launching_ops(trace_of(profiler, tmp_path))
    assert name.startswith("mapdev_fused_add_sin")
    assert any(event.name == name and event.kernels for event in profiler.events())


def test_a_schedule_sees_only_its_active_steps():
    counts = []
    schedule = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2)

    def count(profiler):
        counts.append(sum(event.name == "Exp" for event in profiler.events()))

    with profile(schedule=schedule, on_trace_ready=count) as profiler:
        for _ in range(8):
            torch.ones(4, device="mapdev").exp()
            profiler.step()
    assert counts == [2, 2]


def test_a_profile_of_the_cpu_has_no_kernels(tmp_path):
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        torch.ones(4, device="mapdev")
    assert not of_kind(trace_of(profiler, tmp_path), "kernel")


def test_the_profiler_without_kineto_has_device_times():
    a = torch.ones(256, 256, device="mapdev")
    with torch.autograd.profiler.profile(use_device="mapdev") as profiler:
        a.mm(a)
    assert {row.key: row for row in profiler.key_averages()}["aten::mm"].device_time_total > 0


@pytest.mark.parametrize("name", ["plain", 'with "quotes" and {braces}'])
def test_nvtx_ranges_appear_in_the_profile(name):
    with profile() as profiler, mapdev.nvtx.range(name):
        assert mapdev.nvtx.range_push("inner") == 1
        torch.ones(4, device="mapdev")
        assert mapdev.nvtx.range_pop() == 1
    (inner,) = (event for event in profiler.events() if event.name == "inner")
    assert inner.cpu_parent.name == name
    assert inner.device_time_total > 0
