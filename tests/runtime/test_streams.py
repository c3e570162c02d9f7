"""Streams, events, devices, and errors that cross the queue."""

import threading

import pytest
import torch

from support import assert_same, keep_busy, run_python, sample


def bad_lookup():
    return torch.ones(4, device="mapdev").index_select(0, torch.full((1,), 9, device="mapdev"))


def test_ops_return_before_they_have_run():
    keep_busy()
    stream = torch.mapdev.current_stream()
    assert not stream.query()
    stream.synchronize()
    assert stream.query()


def test_a_busy_stream_does_not_hold_up_another():
    busy = torch.mapdev.Stream()
    with torch.mapdev.stream(busy):
        keep_busy()
    assert (torch.ones(3, device="mapdev") + 1).tolist() == [2, 2, 2]
    assert not busy.query()


@pytest.mark.parametrize("make", [torch.mapdev.Stream, lambda: torch.Stream("mapdev")])
def test_wait_stream_orders_a_consumer_after_its_producer(make):
    x = torch.zeros(1000, device="mapdev")
    side = make()
    keep_busy()
    x.add_(5)
    side.wait_stream(torch.mapdev.current_stream())
    with torch.mapdev.stream(side):
        assert (x * 2).tolist() == [10] * 1000


def test_stream_context_restores_the_stream_and_device():
    before, other = torch.mapdev.current_stream(), torch.mapdev.Stream("mapdev:1")
    with torch.mapdev.stream(other):
        assert torch.mapdev.current_device() == 1
        assert torch.mapdev.current_stream() == torch.accelerator.current_stream() == other
        with torch.mapdev.stream(None):
            assert torch.mapdev.current_stream() == other
    assert torch.mapdev.current_stream() == before
    assert torch.mapdev.current_stream(1) == torch.mapdev.default_stream(1)


def test_streams_come_from_a_pool_for_each_priority():
    normal = [torch.mapdev.Stream() for _ in range(64)]
    high = torch.mapdev.Stream(priority=-5)
    assert len(set(normal)) == 32
    assert (normal[0].priority, high.priority) == (0, -1)
    assert high not in normal
    assert torch.mapdev.default_stream() not in normal


def test_current_device_and_stream_belong_to_the_thread():
    seen = []
    with torch.mapdev.stream(torch.mapdev.Stream(1)):
        thread = threading.Thread(target=lambda: seen.append(torch.mapdev.current_stream()))
        thread.start()
        thread.join()
    assert seen == [torch.mapdev.default_stream(0)]


def test_events_are_queried_and_timed():
    start, end = (torch.mapdev.Event(enable_timing=True) for _ in range(2))
    assert isinstance(end, torch.mapdev.Event)
    assert end.query()
    start.record()
    keep_busy()
    torch.accelerator.current_stream().record_event(end)
    assert not end.query()
    with pytest.raises(RuntimeError, match="must be completed"):
        start.elapsed_time(end)
    end.synchronize()
    assert start.elapsed_time(end) == -end.elapsed_time(start) > 0


def test_event_can_be_subclassed():
    class Named(torch.mapdev.Event):
        name = "step"

    event = Named()
    event.record()
    assert event.name == "step"
    assert isinstance(event, torch.mapdev.Event)
    assert not isinstance(torch.mapdev.Event(), Named)


def test_event_misuse_is_refused():
    event = torch.mapdev.current_stream().record_event()
    event.synchronize()
    with pytest.raises(ValueError, match="enable_timing"):
        event.elapsed_time(event)
    with pytest.raises(RuntimeError, match="does not match recording stream's device"):
        event.record(torch.mapdev.current_stream(1))


@pytest.mark.parametrize(
    "use",
    [
        lambda: torch.ones(1, device="mapdev:2"),
        lambda: torch.ones(1).to("mapdev:100"),
        lambda: torch.mapdev.set_device(2),
        lambda: torch.mapdev.set_device(256),
        lambda: torch.mapdev.Stream(2),
        lambda: torch.mapdev.synchronize(-2),
        lambda: torch.mapdev.memory_allocated(2),
        lambda: torch.Generator("mapdev:2"),
        lambda: torch.accelerator.set_device_index(2),
    ],
)
def test_a_device_that_does_not_exist_is_refused(use):
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        use()
    assert torch.mapdev.current_device() == 0


def test_a_made_up_stream_is_refused():
    real = torch.mapdev.current_stream()
    stream = torch.Stream(stream_id=9999, device_index=0, device_type=real.device_type)
    with pytest.raises(RuntimeError, match="no stream with the id 9999"):
        torch.mapdev.set_stream(stream)
    with pytest.raises(ValueError, match="Expected a mapdev device"):
        torch.mapdev.set_stream(torch.Stream("cpu"))


def test_ops_run_on_the_device_of_their_tensors():
    x = sample(5, 5)
    on_one = x.to("mapdev:1")
    result = on_one @ on_one + 1
    assert result.device == torch.device("mapdev:1")
    assert torch.mapdev.current_device() == 0
    assert_same(result, x @ x + 1)
    with torch.mapdev.device_of(result):
        assert torch.empty(1, device="mapdev").device == result.device


@pytest.mark.parametrize("other", ["cpu", "mapdev:1"])
@pytest.mark.parametrize(
    "op",
    [
        torch.add,
        torch.mm,
        torch.Tensor.mul_,
        lambda a, b: torch.cat([a, b]),
        lambda a, b: torch.where(a > 0, a, b),
        lambda a, b: torch.neg(a, out=b),
        lambda a, b: torch.nn.functional.layer_norm(a, [2], b[0]),
        lambda a, b: torch.nn.functional.conv1d(a[None], b[..., None]),
        lambda a, b: torch._foreach_add_([a], [b]),
    ],
)
def test_mixing_devices_raises(op, other):
    a, b = torch.ones(2, 2, device="mapdev"), torch.ones(2, 2, device=other)
    for pair in [(a, b), (b, a)]:
        with pytest.raises(RuntimeError, match=r"same device|to have device|should be the same"):
            op(*pair)


def test_only_cpu_scalars_mix_and_only_as_inputs():
    x = torch.ones(2, device="mapdev")
    assert_same(torch.tensor(3.0) - x, torch.full((2,), 2.0))
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.tensor(3.0, device="mapdev:1")
    with pytest.raises(RuntimeError, match=r"same device|to have device"):
        torch.tensor(3.0).add_(x[0])


@pytest.mark.parametrize(
    "synchronize",
    [
        lambda _: torch.mapdev.synchronize(),
        lambda _: torch.accelerator.synchronize(),
        lambda _: torch.mapdev.current_stream().record_event().synchronize(),
        torch.Tensor.cpu,
        torch.Tensor.item,
    ],
)
def test_a_kernel_error_is_raised_once_by_the_next_synchronisation(synchronize):
    result = bad_lookup()
    with pytest.raises(IndexError, match=r"(?s)aten::index_select.*9.*MAPDEV_LAUNCH_BLOCKING"):
        synchronize(result)
    assert torch.ones(2, device="mapdev").tolist() == [1, 1]


def test_an_error_follows_the_data_to_another_device():
    moved = bad_lookup().to("mapdev:1")
    with pytest.raises(IndexError, match="aten::index_select"):
        moved.cpu()


def test_launch_blocking_raises_at_the_op():
    code = """
        x, index = torch.ones(4, device="mapdev"), torch.tensor([9], device="mapdev")
        try:
            x.index_select(0, index)
        except IndexError as error:
            print(error)
    """
    output = run_python(code, MAPDEV_LAUNCH_BLOCKING="1").stdout
    assert "aten::index_select" in output
    assert "MAPDEV_LAUNCH_BLOCKING" not in output


def test_torch_accelerator_sees_the_device():
    assert torch.accelerator.current_accelerator(check_available=True).type == "mapdev"
    assert torch.accelerator.device_count() == torch.mapdev.device_count() == 2
    with torch.accelerator.device_index(1):
        assert torch.mapdev.current_device() == 1
    supported = torch.accelerator.get_device_capability()["supported_dtypes"]
    assert torch.bfloat16 in supported
    assert torch.qint8 not in supported
