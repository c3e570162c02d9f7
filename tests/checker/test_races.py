"""Races and early reuse: what orders two streams, and what counts as the same bytes."""

import contextlib
import inspect
import threading

import numpy as np
import pytest
import torch
from torch import mapdev

from support import assert_same, run_python, sample

pytestmark = pytest.mark.usefixtures("checked")


def hazard(text):
    return pytest.raises(mapdev.HazardError, match=text)


def settled(*shape):
    tensor = torch.zeros(shape, device="mapdev")
    mapdev.synchronize()
    return tensor


def next_line():
    return f'File "{__file__}", line {inspect.currentframe().f_back.f_lineno + 1},'


def test_a_report_names_both_ops_their_streams_and_their_lines(side):
    x = settled(8)
    first = next_line()
    x.add_(x)
    with hazard("Race") as caught, mapdev.stream(side):
        second = next_line()
        x.neg()
    parts = ["aten::add_", "writes", "the default stream of mapdev:0", first]
    parts += ["aten::neg", "reads", f"stream {side.stream_id} of mapdev:0", second, "wait_stream"]
    places = [str(caught.value).index(part) for part in parts]
    assert places == sorted(places)


@pytest.mark.parametrize("first", ["read", "write"])
@pytest.mark.parametrize("second", ["read", "write", "item", "download"])
def test_one_of_the_two_must_write(first, second, side):
    x = settled(1)
    deeds = {"read": x.neg, "write": x.zero_, "item": x.item, "download": x.cpu}
    deeds[first]()
    expected = hazard("Race") if "write" in (first, second) else contextlib.nullcontext()
    with expected, mapdev.stream(side):
        deeds[second]()


@pytest.mark.parametrize(
    ("left", "right", "overlap"),
    [
        ("x[:3]", "x[3:]", False),
        ("x[:4]", "x[3:]", True),
        ("x[:, :5]", "x[:, 5:]", False),
        ("x[:, :6]", "x[:, 5:]", True),
        ("x[:, ::2]", "x[:, 1::2]", False),
        ("x[:, ::2]", "x[:, 3::3]", True),
        ("x.diagonal()", "x.diagonal(1)", False),
        ("x.T[2]", "x[4]", True),
        ("x.view(torch.uint8)[:, 0::4]", "x.view(torch.int16)[:, 1::2]", False),
        ("x.view(torch.uint8)[:, 3::4]", "x.view(torch.int16)[:, 1::2]", True),
    ],
)
def test_views_race_only_if_they_share_a_byte(left, right, overlap, side):
    names = {"x": settled(6, 10), "torch": torch}
    eval(left, names).fill_(1)
    with hazard("Race") if overlap else contextlib.nullcontext(), mapdev.stream(side):
        eval(right, names).fill_(2)


def poll(event):
    while not event.query():
        pass


@pytest.mark.parametrize(
    "order",
    [
        lambda event, side: side.wait_event(event),
        lambda event, side: event.synchronize(),
        lambda event, side: poll(event),
        lambda event, side: mapdev.synchronize(),
        lambda event, side: torch.ones(1, device="mapdev").item(),
        lambda event, side: torch.ones(1, device="mapdev").cpu(),
    ],
)
def test_each_kind_of_wait_orders_the_streams(order, side):
    x = torch.ones(8, device="mapdev")
    order(mapdev.current_stream().record_event(), side)
    with mapdev.stream(side):
        assert x.sum().item() == 8


def test_order_passes_through_a_third_stream(side):
    between = mapdev.Stream()
    x = torch.ones(8, device="mapdev")
    between.wait_stream(mapdev.current_stream())
    side.wait_stream(between)
    with mapdev.stream(side):
        assert x.sum().item() == 8


def test_an_event_from_before_the_write_orders_nothing(side):
    x = settled(8)
    event = mapdev.current_stream().record_event()
    x.add_(1)
    side.wait_event(event)
    event.synchronize()
    with hazard("Race"), mapdev.stream(side):
        x.sum()


def test_a_race_is_found_long_after_the_first_op_has_run(side):
    x, other = settled(8), settled(5000)
    x.add_(1)
    for i in range(20_000):
        other[i % 5000].zero_()
    with hazard("Race"), mapdev.stream(side):
        x.sum()


def test_a_copy_between_devices_orders_their_current_streams():
    x = torch.ones(8, device="mapdev:0").to("mapdev:1")
    x.add_(1)
    with hazard("Race"), mapdev.stream(mapdev.Stream(1)):
        x.sum()


def test_two_threads_race_too(side):
    x = settled(8)

    def write():
        with mapdev.stream(side):
            x.add_(1)

    thread = threading.Thread(target=write)
    thread.start()
    thread.join()
    with hazard("Race"):
        x.sum()


def test_autograd_orders_its_own_streams(side):
    def run(device):
        weight = sample(16, 16).to(device).requires_grad_()
        hidden = (weight @ weight).tanh()
        side.wait_stream(mapdev.current_stream())
        with mapdev.stream(side):
            branch = hidden.sin()
        mapdev.current_stream().wait_stream(side)
        return torch.autograd.grad((branch * hidden).sum(), weight)

    assert_same(run("mapdev"), run("cpu"), rtol=1e-4, atol=1e-4)


def test_a_backward_op_is_reported_at_the_call_of_backward(side):
    x, factor = settled(8).requires_grad_(), settled(8)
    loss = (x * factor).sum()
    mapdev.synchronize()
    with mapdev.stream(side):
        factor.data.add_(1)
    with hazard("Race") as caught:
        line = next_line()
        loss.backward()
    assert line in str(caught.value)


def test_memory_may_be_reused_after_its_stream_has_waited(side):
    x = settled(1000)
    address = x.data_ptr()
    with mapdev.stream(side):
        x.sum()
    del x
    mapdev.current_stream().wait_stream(side)
    assert torch.ones(1000, device="mapdev").data_ptr() == address


def test_a_new_tensor_on_another_stream_meets_the_last_owner(side):
    torch.ones(1000, device="mapdev")
    x = torch.empty(1000, device="mapdev")
    with hazard("Memory reused"), mapdev.stream(side):
        x.zero_()


def test_a_compiled_kernel_is_checked(side):
    compiled = torch.compile(lambda x: x.sin() + 1)
    x = settled(64)
    compiled(x)
    x.add_(1)
    with hazard(f"(?s)mapdev_fused_add_sin.* reads.*{__file__}"), mapdev.stream(side):
        compiled(x)


def test_a_replay_races_with_other_work(side):
    x, graph = settled(8), mapdev.CUDAGraph()
    with mapdev.graph(graph):
        captured = next_line()
        x.add_(1)
    replayed = next_line()
    graph.replay()
    with hazard("Race") as caught, mapdev.stream(side):
        x.sum()
    assert captured in str(caught.value)
    assert replayed in str(caught.value)


@pytest.mark.parametrize("is_ordered", [False, True])
def test_the_branches_of_a_graph_race_with_each_other(is_ordered, side):
    x, graph = settled(8), mapdev.CUDAGraph()
    with mapdev.graph(graph):
        first = mapdev.current_stream()
        side.wait_stream(first)
        x.add_(1)
        if is_ordered:
            side.wait_stream(first)
        with mapdev.stream(side):
            total = x.sum()
        first.wait_stream(side)
    with contextlib.nullcontext() if is_ordered else hazard("Race"):
        graph.replay()
    assert not is_ordered or total.item() == 8


def test_blocking_launches_hide_nothing():
    code = "from examples.hazards.race import bug; bug()"
    result = run_python(code, check=False, MAPDEV_CHECK="On", MAPDEV_LAUNCH_BLOCKING="1")
    assert "HazardError: Race" in result.stderr


@pytest.mark.parametrize("launches", [150_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_memory_stays_bounded_without_any_synchronisation(launches):
    code = f"""
        import resource
        x = torch.zeros({launches}, device="mapdev")
        peaks = []
        for part in x.chunk(3):
            for i in range(len(part)):
                part[i].zero_()
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(peaks[2] - peaks[0])
    """
    assert int(run_python(code, MAPDEV_CHECK="1").stdout) < 4096  # In KiB.


@pytest.mark.parametrize(
    ("function", "others", "shared"),
    [
        (lambda x: x[2:5] * 2, np.s_[5:], np.s_[4]),
        (lambda x: x[:, 1::2].flip(0).sum(0), np.s_[:, ::2], np.s_[0, 1]),
        (lambda x: x[2:4] + x[4:6], np.s_[:2], np.s_[5]),
        (lambda x: x[2:5].mul_(2).sum(), np.s_[5:], np.s_[2]),
    ],
)
def test_a_compiled_kernel_touches_only_its_slices(function, others, shared, side):
    compiled, values = torch.compile(function), torch.arange(256.0).view(8, 32)
    x = values.to("mapdev")
    with mapdev.stream(side):
        x[others].mul_(1)
    assert torch.equal(compiled(x).cpu(), function(values))
    with mapdev.stream(side):
        x[shared].mul_(1)
    with pytest.raises(mapdev.HazardError, match=r"^Race"):
        compiled(x)


@pytest.mark.parametrize("layout", ["tensors", "columns"])
def test_a_race_is_found_however_much_work_lies_between(side, layout):
    x, untouched = settled(8), settled(8)
    others = settled(2, 20_000).unbind(1)
    others = others if layout == "columns" else [settled(1) for _ in others]
    with mapdev.stream(side):
        for tensor in (x, *others):
            tensor.add_(1)
    untouched.neg()
    for tensor in (x, others[0]):
        with hazard("Race"):
            tensor.neg()


def test_a_touch_that_later_ones_cover_still_shows_through_them(side):
    x = settled(200)
    with mapdev.stream(side):
        for start in range(100):
            for end in range(100, 200):
                x[start:end].add_(1)
    x[199:].neg()
    with hazard("Race"):
        x[:1].neg()


def test_the_log_does_not_grow_with_the_run():
    code = """
        import resource
        x = torch.zeros(1500, device="mapdev")
        def touch(starts):
            for start in starts:
                for end in range(1000, 1500):
                    x[start:end].neg_()
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(-touch(range(50)) + touch(range(50, 400)))
    """
    # Kept whole, the 175,000 further touches would take 40 MiB.
    assert int(run_python(code, MAPDEV_CHECK="1").stdout) < 8 * 1024
