"""Non-blocking copies, whose other party is the host."""

import pytest
import torch
from torch import mapdev

from support import COMPLEX, FLOATS, INTEGERS, keep_busy, run_python, sample

pytestmark = pytest.mark.usefixtures("checked")


def pinned(*shape):
    return torch.ones(shape).pin_memory()


def upload(tensor):
    return tensor.to("mapdev", non_blocking=True)


@pytest.mark.parametrize(
    ("change", "culprit"),
    [
        (lambda buffer: buffer.add_(1), "aten::add_"),
        (lambda buffer: buffer[7:].zero_(), "aten::zero_"),
        (lambda buffer: torch.neg(torch.ones(8), out=buffer), "aten::neg"),
        (lambda buffer: buffer.numpy().fill(3), "Code outside PyTorch"),
    ],
)
@pytest.mark.parametrize("then", ["synchronize", "upload", "free"])
def test_a_changed_buffer_is_reported(change, culprit, then):
    buffers = [pinned(8)]
    upload(buffers[0])
    change(buffers[0])
    with pytest.raises(mapdev.HazardError, match=f"(?s)^Pinned.*{__file__}.*{culprit}"):  # noqa: PT012
        if then == "upload":
            upload(buffers[0])
        if then == "free":
            buffers.clear()
        mapdev.synchronize()


@pytest.mark.parametrize("write", [lambda p: p.fill_(1), lambda p: p.add_(1).sub_(1)])
@pytest.mark.parametrize("is_downloaded", [False, True])
def test_an_op_is_reported_even_if_the_bytes_end_up_the_same(write, is_downloaded):
    buffer = pinned(8)
    x = upload(buffer)
    if is_downloaded:
        buffer.copy_(x, non_blocking=True)
    write(buffer)
    with pytest.raises(mapdev.HazardError, match=r"^Pinned"):
        mapdev.synchronize()


def test_a_view_op_is_not_blamed():
    buffer = pinned(2, 4)
    upload(buffer)
    buffer.t_().numpy()[0] = 5
    with pytest.raises(mapdev.HazardError, match="Code outside PyTorch"):
        mapdev.synchronize()


def test_a_finding_fails_a_program_that_ends_first():
    code = "p = torch.ones(8).pin_memory(); p.to('mapdev', non_blocking=True); p.zero_()"
    result = run_python(code, check=False, MAPDEV_CHECK="1")
    assert result.returncode == 1
    assert "Pinned buffer changed" in result.stderr


def test_a_child_can_be_forked_while_another_thread_uploads():
    code = """
        import threading
        buffer, is_done = torch.ones(2**22).pin_memory(), threading.Event()
        def upload():
            while not is_done.is_set():
                buffer.to("mapdev", non_blocking=True)
        buffer.to("mapdev", non_blocking=True)
        (thread := threading.Thread(target=upload, daemon=True)).start()
        loader = torch.utils.data.DataLoader(torch.arange(4), 4, num_workers=1, timeout=30)
        assert [batch.sum() for _ in range(10) for batch in loader] == [6] * 10
        is_done.set()
        thread.join()
    """
    run_python(code, MAPDEV_CHECK="1")


def test_other_bytes_and_other_deeds_are_no_fault():
    buffer, pageable = pinned(4, 8), torch.ones(8)
    total = upload(buffer[:, :4]).sum() + upload(pageable).sum()
    buffer[:, 4:] = 5
    buffer.index_fill_(1, torch.tensor([6]), 7).masked_fill_(buffer == 5, 6)
    buffer.unsqueeze_(0).sum()
    pageable.zero_()
    assert total.item() == 24


def test_two_buffers_can_take_turns():
    buffers, events, total = [pinned(8), pinned(8)], [mapdev.Event(), mapdev.Event()], 0
    for step in range(10):
        events[step % 2].synchronize()
        total = total + upload(buffers[step % 2].fill_(step)).sum()
        events[step % 2].record()
    assert total.item() == 8 * 45


def test_a_wait_for_another_stream_settles_nothing(side):
    buffer = pinned(8)
    with mapdev.stream(side):
        upload(buffer)
        result = torch.ones(8, device="mapdev").to("cpu", non_blocking=True)
    mapdev.current_stream().wait_stream(mapdev.Stream())
    mapdev.current_stream().synchronize()
    assert result.isnan().all()
    buffer.zero_()
    with pytest.raises(mapdev.HazardError, match=r"^Pinned"):
        side.synchronize()
    assert result.sum() == 8


@pytest.mark.parametrize("dtype", [*FLOATS, *COMPLEX, *INTEGERS, torch.float8_e4m3fnuz])
def test_a_download_is_unusable_until_the_host_has_waited(dtype):
    values = sample(100, dtype=dtype)
    result = values.to("mapdev").to("cpu", non_blocking=True)
    event = mapdev.current_stream().record_event()
    marked = result.view(torch.uint8) == 0xDB if dtype in INTEGERS else result.isnan()
    assert marked.all()
    event.synchronize()
    assert torch.equal(result.view(torch.uint8), values.view(torch.uint8))


def test_a_later_download_keeps_only_its_own_bytes_back():
    buffer, x = pinned(4, 4), torch.arange(16.0, device="mapdev").view(4, 4)
    buffer[:3].copy_(x[:3], non_blocking=True)
    first = mapdev.current_stream().record_event()
    buffer[:, 1].copy_(-x[:, 1], non_blocking=True)
    first.synchronize()
    expected = torch.arange(16.0).view(4, 4)
    expected[3], expected[:, 1] = 1, torch.nan
    torch.testing.assert_close(buffer, expected, equal_nan=True)
    mapdev.synchronize()
    assert buffer[:, 1].tolist() == [-1, -5, -9, -13]


def test_a_stream_may_go_through_a_buffer_without_the_host():
    buffer = pinned(8)
    keep_busy()
    for _ in range(3):
        buffer.copy_(upload(buffer) * 2, non_blocking=True)
    assert upload(buffer).sum().item() == 64
    assert buffer.sum() == 64


def test_two_streams_race_through_a_buffer(side):
    buffer = pinned(8).copy_(torch.zeros(8, device="mapdev"), non_blocking=True)
    with pytest.raises(mapdev.HazardError, match=r"^Race"), mapdev.stream(side):
        upload(buffer)


def test_a_graphs_copies_are_checked_at_each_replay():
    source, target, graph = pinned(8), pinned(8), mapdev.CUDAGraph()
    with mapdev.graph(graph):
        target.copy_(upload(source) + 1, non_blocking=True)
    source.fill_(4)
    graph.replay()
    assert target.isnan().all()
    source.fill_(5)
    with pytest.raises(mapdev.HazardError, match=r"^Pinned"):
        mapdev.synchronize()
    assert target.tolist() == [5] * 8


def test_a_changed_buffer_is_found_however_many_uploads_lie_between():
    buffer = pinned(5000)
    for element in buffer.split(1):
        upload(element)
    buffer.numpy()[0] = 2
    with pytest.raises(mapdev.HazardError, match="Pinned buffer changed"):
        mapdev.synchronize()
