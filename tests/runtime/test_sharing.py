"""Tensors and events that several processes use, against CUDA IPC's documented behaviour."""

import os
import signal
import threading
import time
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from torch import mapdev

from support import keep_busy

CONTEXT = torch.multiprocessing.get_context("spawn")
SERVE = """
import time, torch, mapdevice
from torch import mapdev
from support import keep_busy
def serve():
    try:
        code, values = requests.get()
        globals().update(values)
        *statements, last = code.split("; ")
        for statement in statements:
            exec(statement, globals())
        return eval(last)
    except Exception as error:
        return error.with_traceback(None)
while True:
    answers.put(serve())
"""


class Other:
    """A process that runs statements on the values that it is sent, and answers the last."""

    def __init__(self):
        self.requests, self.answers = CONTEXT.Queue(), CONTEXT.Queue()
        names = {"requests": self.requests, "answers": self.answers}
        self.process = CONTEXT.Process(target=exec, args=(SERVE, names), daemon=True)
        self.process.start()

    def __call__(self, code, **values):
        self.requests.put((code, values))
        answer = self.answers.get(timeout=60)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def kill(self):
        self.process.kill()
        self.process.join()


def new_process():
    process = Other()
    yield process
    process.kill()


other = pytest.fixture(new_process, scope="module", name="other")
doomed = pytest.fixture(new_process, name="doomed")


def allocated():
    mapdev.ipc_collect()
    return mapdev.memory_allocated()


def test_both_sides_see_each_others_writes(other):
    x = torch.arange(6.0, device="mapdev:1")
    address, neighbour = x.data_ptr(), torch.ones(3, device="mapdev:1")
    assert x.is_shared()
    assert other("x += 1; mapdev.synchronize(1); x.device", x=x) == x.device
    assert (x.tolist(), x.data_ptr(), neighbour.tolist()) == ([1, 2, 3, 4, 5, 6], address, [1] * 3)
    x.neg_()
    mapdev.synchronize(1)
    assert other("x.tolist()") == [-1, -2, -3, -4, -5, -6]
    assert other("mapdev.memory_allocated(1)") == 0


def test_every_kind_of_tensor_arrives_whole(other):
    large = torch.arange(20 << 20, dtype=torch.int32, device="mapdev")
    parameter = torch.nn.Parameter(torch.ones(2, dtype=torch.bfloat16, device="mapdev"))
    sparse, on_host = torch.eye(3).to_sparse().to("mapdev"), torch.zeros(1)
    sent = [large[5::7], parameter, torch.empty(0, 3, device="mapdev"), sparse, on_host]
    assert other("a, b, c, d, e = sent; e += 1; a[[0, -1]].tolist()", sent=sent) == [5, 20971515]
    assert other("b.requires_grad, b.dtype, c.shape") == (True, torch.bfloat16, (0, 3))
    assert other("c.is_mapdev, d.to_dense().trace().item()") == (True, 3)
    assert other("whole.untyped_storage() is a.untyped_storage()", whole=large)
    assert on_host.item() == 1


def test_a_tensor_is_sent_after_the_work_that_is_queued_for_it(other):
    x = torch.zeros(4, device="mapdev")
    keep_busy()
    assert other("x.tolist()", x=x.add_(2)) == [2] * 4


def test_no_write_is_lost_while_a_segment_is_being_shared():
    mapdev.empty_cache()
    side, rounds, is_over = mapdev.Stream(), [], threading.Event()
    with mapdev.stream(side):
        counters = [torch.zeros(12 << 18, device="mapdev") for _ in range(8)]

    def count():
        with mapdev.stream(side):
            while not is_over.is_set():
                torch._foreach_add_(counters, 1)
                rounds.append(side.synchronize())

    thread = threading.Thread(target=count)
    thread.start()
    for counter in counters:
        ForkingPickler.loads(ForkingPickler.dumps(counter))
    is_over.set()
    thread.join()
    assert [it.unique().tolist() for it in counters] == [[len(rounds)]] * 8


def test_the_sender_keeps_the_memory_until_the_receiver_has_done(other):
    other("x = sent = a = b = d = whole = None; 0")
    before = allocated()
    other("0", x=torch.full((1000,), 7.0, device="mapdev"))
    reuse = [torch.zeros(1000, device="mapdev") for _ in range(4)]
    del reuse
    mapdev.empty_cache()
    assert allocated() == before + 4096
    # Its kernel has yet to run when it lets go.
    other("keep_busy(); total = x.sum(); del x; 0")
    mapdev.ipc_collect()
    torch.zeros(1000, device="mapdev")
    assert other("total.item()") == 7000
    deadline = time.monotonic() + 30
    while allocated() > before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert allocated() == before


def test_a_stream_of_batches_takes_no_more_memory_as_it_goes(other):
    before, descriptors = mapdev.memory_allocated(), set()
    for step in range(200):
        batch = torch.full((1 << 18,), step, dtype=torch.int32, device="mapdev")
        assert other("batch[-1].item()", batch=batch) == step
        descriptors.add(len(os.listdir("/proc/self/fd")))
    assert mapdev.memory_allocated() - before <= 4 << 20
    assert len(descriptors) <= 2
    other("del batch; 0")


def test_a_killed_receiver_gives_the_memory_back(doomed):
    before, files = allocated(), set(os.listdir("/dev/shm"))
    doomed("0", x=torch.ones(1 << 20, device="mapdev"))
    assert allocated() == before + (4 << 20)
    doomed.kill()
    assert allocated() == before
    assert not [it for it in set(os.listdir("/dev/shm")) - files if not it.startswith("sem.")]


def test_a_killed_sender_leaves_its_tensor_whole_and_nothing_else(doomed):
    def mappings():
        with open("/proc/self/maps") as maps:
            return maps.read().count("memfd:mapdev"), len(os.listdir("/proc/self/fd"))

    doomed("0")
    before = mappings()
    x = doomed("torch.ones(9, device='mapdev')")
    doomed("from multiprocessing.reduction import ForkingPickler; 0")
    message = doomed("bytes(ForkingPickler.dumps(torch.ones(9, device='mapdev')))")
    doomed.kill()
    assert x.add_(1).sum().item() == 18
    del x
    assert mappings() <= before
    with pytest.raises(RuntimeError, match=r"invalid resource handle: process \d+ has ended"):
        ForkingPickler.loads(message)


def test_a_message_may_be_read_twice_but_not_after_its_memory_has_gone_back():
    message = ForkingPickler.dumps(torch.ones(3, device="mapdev"))
    first, second = ForkingPickler.loads(message), ForkingPickler.loads(message)
    held = allocated()
    del first
    assert (allocated(), second.tolist()) == (held, [1, 1, 1])
    del second
    assert allocated() < held
    with pytest.raises(RuntimeError, match="received before"):
        ForkingPickler.loads(message)


def test_a_message_that_is_read_again_while_the_device_is_busy_keeps_its_memory():
    message = ForkingPickler.dumps(torch.ones(3, device="mapdev"))
    received = ForkingPickler.loads(message)
    keep_busy()
    del received
    received, held = ForkingPickler.loads(message), allocated()
    mapdev.synchronize()
    time.sleep(0.1)  # The first reading is given back by a worker.
    assert (allocated(), received.tolist()) == (held, [1, 1, 1])


def test_a_received_tensor_is_not_sent_on(other):
    with pytest.raises(RuntimeError, match=r"received from another process.*cloning"):
        other("x", x=torch.ones(2, device="mapdev"))
    assert other("x.clone()").tolist() == [1, 1]


def test_a_failed_kernels_result_raises_on_both_sides(other):
    garbage = torch.ones(4, device="mapdev")[torch.tensor([9], device="mapdev")]
    with pytest.raises(IndexError, match="aten::index"):
        ForkingPickler.dumps(garbage)
    with pytest.raises(IndexError, match=r"could not send.*aten::index"):
        other("0", x=garbage)
    with pytest.raises(IndexError):
        mapdev.synchronize()


def test_hogwild_trains_the_parents_model(other):
    model = torch.nn.Linear(4, 1, bias=False).to("mapdev").share_memory()
    step = "(model(torch.eye(4, device='mapdev')) - 3).square().sum().backward()"
    step += "; torch.optim.SGD(model.parameters(), 0.5).step(); mapdev.synchronize()"
    other(step, model=model)
    torch.testing.assert_close(model.weight.cpu(), torch.full((1, 4), 3.0))
    other("del model; 0")


def test_the_checker_trusts_what_another_process_wrote_and_ordered(other):
    first, second = mapdev.Event(interprocess=True), mapdev.Event(interprocess=True)
    with mapdev.check_hazards():
        x, side = torch.empty(4, device="mapdev"), mapdev.Stream()
        other("x.fill_(1); mapdev.synchronize()", x=x, first=first, second=second)
        x += 1
        first.record()
        other("first.wait(); second.record()")
        with mapdev.stream(side):
            second.wait()
            assert (x * 2).tolist() == [4] * 4


def test_an_event_orders_the_work_of_two_processes(other):
    x, event = torch.zeros(4, device="mapdev"), mapdev.Event(interprocess=True)
    assert other("event.query(), isinstance(event, mapdev.Event)", x=x, event=event) == (True, True)
    for _ in range(5):
        keep_busy()
    x.add_(1)
    mapdev.current_stream().record_event(event)
    assert not other("event.query()")
    other("mapdev.current_stream().wait_event(event); x.mul_(5); keep_busy(); event.record()")
    event.synchronize()
    assert event.query()
    assert x.tolist() == [5] * 4


def test_an_event_opens_from_its_handle(other):
    event = mapdev.Event(interprocess=True)
    handle = event.ipc_handle()
    other("twin = mapdev.Event.from_ipc_handle(0, handle); 0", handle=handle)
    other("[keep_busy() for _ in range(5)]; twin.record()")
    assert not event.query()
    event.wait()
    mapdev.synchronize()
    assert other("twin.query()")
    with pytest.raises(ValueError, match="A handle has"):
        mapdev.Event.from_ipc_handle(0, handle[1:])
    with pytest.raises(RuntimeError, match="enable_timing"):
        mapdev.Event(interprocess=True, enable_timing=True)


def test_an_event_carries_a_kernels_error(other):
    event = mapdev.Event(interprocess=True)
    other("x[torch.tensor([9]).mapdev()]; event.record()", x=torch.ones(2).mapdev(), event=event)
    with pytest.raises(RuntimeError, match="A kernel failed in the process that recorded"):
        event.synchronize()
    with pytest.raises(IndexError):
        other("mapdev.synchronize()")


def test_a_wait_for_a_killed_process_fails(doomed):
    event = mapdev.Event(interprocess=True)
    doomed("[keep_busy() for _ in range(50)]; event.record()", event=event)
    orphan = doomed("import os; os.fork() or (time.sleep(300), os._exit(0))")
    event.wait()
    doomed.process.kill()
    with pytest.raises(RuntimeError, match="ended before its work did"):
        mapdev.synchronize()
    os.kill(orphan, signal.SIGKILL)  # It would raise if the wait had lasted as long as the orphan.


def test_a_weight_that_has_been_packed_follows_another_process(other):
    x, weight = torch.ones(16, 300, device="mapdev"), torch.ones(200, 300, device="mapdev")
    for value in (1, 2, 3):
        assert [(x @ weight.t()).min().item() for _ in range(6)] == [300 * value] * 6
        other("weight.add_(1); mapdev.synchronize()", weight=weight)
