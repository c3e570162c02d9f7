"""Capture and replay, against eager mode and CUDA's documented rules."""

import copy
import gc
import threading

import pytest
import torch
import torch.nn.functional as F
from torch import mapdev, nn
from torch.utils.checkpoint import checkpoint

from support import assert_same, keep_busy, run_python, sample, size_of_a_new_segment


def capture(function, **options):
    graph = mapdev.CUDAGraph()
    with mapdev.graph(graph, **options):
        result = function()
    return graph, result


def small_model():
    return nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 4))


def test_a_capture_runs_nothing_and_a_replay_reads_new_values():
    x, count = torch.zeros(5, device="mapdev"), torch.zeros((), device="mapdev")
    graph, y = capture(lambda: (count.add_(1), x.sin() * 2)[1])
    assert count.item() == 0
    for seed in range(3):
        x.copy_(sample(5, seed=seed))
        graph.replay()
        assert_same(y, sample(5, seed=seed).sin() * 2)
    assert count.item() == 3


def test_the_accelerators_graph_works_and_can_be_captured_again():
    x, graph, stream = torch.zeros(3, device="mapdev"), torch.accelerator.Graph(), torch.Stream()
    for step in (1, 10):
        graph.reset()
        with stream, graph:
            assert stream.is_capturing()
            assert mapdev.is_current_stream_capturing()
            x += step
        assert not stream.is_capturing()
        graph.replay()
    assert x.tolist() == [11] * 3


def test_a_replay_is_queued_and_outlives_its_graph():
    x = torch.zeros(1000, device="mapdev")
    graph, _ = capture(lambda: x.add_(torch.ones_like(x)))
    keep_busy()
    graph.replay()
    assert not mapdev.current_stream().query()
    del graph, _
    mapdev.empty_cache()
    assert x.sum().item() == 1000


@pytest.mark.parametrize(
    "draw",
    [
        lambda x, generator: torch.randn(50, device="mapdev") + torch.rand(50, device="mapdev"),
        lambda x, generator: x.bernoulli(0.5) + x.clone().normal_(generator=generator),
        lambda x, generator: F.dropout(x, 0.5),
        lambda x, generator: torch.randperm(50, device="mapdev"),
        lambda x, generator: torch.poisson(x * 9),
        lambda x, generator: F.scaled_dot_product_attention(x, x, x, dropout_p=0.5),
    ],
)
def test_each_replay_draws_the_numbers_that_eager_mode_would(draw):
    x, generator = torch.ones(1, 2, 6, 4, device="mapdev"), torch.Generator("mapdev")
    graph, result = capture(lambda: draw(x, generator))

    def three(function):
        torch.manual_seed(1)
        generator.manual_seed(2)
        return [function().cpu() for _ in range(3)]

    replayed = three(lambda: graph.replay() or result)
    assert all(map(torch.equal, replayed, three(lambda: draw(x, generator))))
    assert not torch.equal(replayed[0], replayed[1])


def test_a_generator_can_change_its_state_inside_a_graph():
    default = mapdev.default_generators[0]
    first = default.graphsafe_get_state()
    second = first.clone_state()

    def draw():
        a = torch.rand(9, device="mapdev")
        default.graphsafe_set_state(second)
        b = torch.rand(9, device="mapdev")
        default.graphsafe_set_state(first)
        return a, b

    graph, (a, b) = capture(draw)
    graph.replay()
    assert torch.equal(a, b)
    assert default.get_offset() == second.get_offset() == 4


@pytest.mark.parametrize(
    "deed",
    [
        lambda x, event: x.sum().item(),
        lambda x, event: x.cpu(),
        lambda x, event: x.nonzero(),
        lambda x, event: torch.ones(3).to("mapdev"),
        lambda x, event: torch.ones(3).to("mapdev", non_blocking=True),
        lambda x, event: mapdev.synchronize(),
        lambda x, event: mapdev.current_stream().query(),
        lambda x, event: mapdev.current_stream().record_event().synchronize(),
        lambda x, event: mapdev.default_stream().synchronize(),
        lambda x, event: event.wait(),
        lambda x, event: mapdev.manual_seed(1),
    ],
)
def test_what_a_replay_could_not_repeat_is_an_error(deed):
    x = torch.ones(3, device="mapdev")
    event, graph = mapdev.current_stream().record_event(), mapdev.CUDAGraph()
    with pytest.raises(RuntimeError, match=r"not permitted when .* capturing"), mapdev.graph(graph):
        deed(x.add_(1), event)
    with pytest.raises(RuntimeError, match="without a preceding successful capture"):
        graph.replay()
    assert mapdev.current_stream() == mapdev.default_stream()
    assert x.tolist() == [1] * 3


def test_an_error_that_is_swallowed_still_spoils_the_capture():
    def swallow():
        with pytest.raises(RuntimeError):
            torch.ones(1, device="mapdev").item()

    with pytest.raises(RuntimeError, match=r"capture failed\. A synchronization"):
        capture(swallow)


@pytest.mark.parametrize(("mode", "may_wait"), [("global", False), ("thread_local", True)])
def test_the_mode_says_whether_other_threads_may_wait(mode, may_wait):
    results = []

    def wait():
        try:
            results.append(torch.ones(1, device="mapdev").item())
        except RuntimeError:
            results.append(None)

    def body():
        thread = threading.Thread(target=wait)
        thread.start()
        thread.join()
        return torch.ones(1, device="mapdev")

    try:
        capture(body, capture_error_mode=mode)
    except RuntimeError:
        results.append("spoiled")
    assert results == ([1] if may_wait else [None, "spoiled"])


def test_misuse_is_refused(tmp_path):
    graph, _ = capture(lambda: torch.ones(1, device="mapdev"))
    for deed, message in [
        (mapdev.CUDAGraph().capture_begin, "non-default stream"),
        (mapdev.CUDAGraph().capture_end, "without a preceding"),
        (graph.capture_begin, "already owns"),
        (lambda: capture(graph.replay), "Replaying a graph is not permitted"),
        (lambda: capture(list, pool=(7, 7)), "no memory pool"),
        (lambda: graph.debug_dump(str(tmp_path / "no" / "file")), "Cannot write"),
    ]:
        with pytest.raises((RuntimeError, ValueError), match=message):
            deed()
    with pytest.warns(UserWarning, match="empty"):
        capture(list)


def test_other_streams_can_join_and_must_come_back(tmp_path):
    x, side = torch.ones(4, device="mapdev"), mapdev.Stream()

    def fork(rejoins):
        first = mapdev.current_stream()
        doubled = x + x
        side.wait_stream(first)
        with mapdev.stream(side):
            branch = doubled.neg()
        squared = doubled * doubled
        if rejoins:
            first.wait_stream(side)
        return branch + squared

    with pytest.raises(RuntimeError, match="was not joined"):
        capture(lambda: fork(rejoins=False))
    graph, y = capture(lambda: fork(rejoins=True))
    graph.replay()
    assert y.tolist() == [2] * 4
    graph.debug_dump(str(tmp_path / "graph.dot"))
    assert (tmp_path / "graph.dot").read_text().count("->") == 4


def test_a_graphs_memory_is_its_own_until_it_dies():
    gc.collect()
    mapdev.empty_cache()
    before = mapdev.memory_reserved()
    graph, total = capture(lambda: torch.ones(2**20, device="mapdev").sum())
    mapdev.empty_cache()
    bystanders = [torch.zeros(2**20, device="mapdev") for _ in range(6)]
    graph.replay()
    assert total.item() == 2**20
    assert not any(tensor.any() for tensor in bystanders)
    del graph, total, bystanders
    mapdev.empty_cache()
    assert mapdev.memory_reserved() == before


def test_graphs_can_share_a_pool():
    def work():
        return torch.ones(2**22, device="mapdev").sum()

    first, a = capture(work)
    reserved = mapdev.memory_reserved()
    second, b = capture(work, pool=first.pool())
    assert mapdev.memory_reserved() == reserved
    first.replay()
    second.replay()
    assert a.item() == b.item() == 2**22


def test_a_replay_on_released_memory_is_refused():
    inputs = [torch.ones(size_of_a_new_segment(), dtype=torch.uint8, device="mapdev")]
    graph, _ = capture(lambda: inputs[0].sum())
    inputs.clear()
    mapdev.empty_cache()
    with pytest.raises(RuntimeError, match="has been freed"):
        graph.replay()


def test_pinned_copies_are_replayed_and_their_buffers_kept():
    source = torch.zeros(100).pin_memory()
    graph, y = capture(lambda: source.to("mapdev", non_blocking=True).to("cpu", non_blocking=True))
    source.fill_(3)
    source = None
    torch.accelerator.empty_host_cache()
    torch.zeros(100).pin_memory()
    graph.replay()
    mapdev.synchronize()
    assert y.sum() == 300


def test_a_kernels_error_is_reported_after_the_replay():
    x, index = torch.ones(3, device="mapdev"), torch.tensor([7], device="mapdev")
    graph, y = capture(lambda: x[index])
    graph.replay()
    with pytest.raises(IndexError, match="aten::index"):
        mapdev.synchronize()
    index.fill_(1)
    graph.replay()
    assert y.item() == 1


def test_a_capture_works_with_blocking_launches():
    code = """
        x, graph = torch.zeros(1, device="mapdev"), torch.mapdev.CUDAGraph()
        with torch.mapdev.graph(graph):
            x += 1
        graph.replay()
        assert torch.mapdev.current_stream().query() and x.item() == 1
    """
    run_python(code, MAPDEV_LAUNCH_BLOCKING="1")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.optim.Adam, {"foreach": True}),
        (torch.optim.AdamW, {"fused": True}),
        (torch.optim.NAdam, {"foreach": False}),
        (torch.optim.RMSprop, {}),
    ],
)
def test_a_whole_training_step_matches_the_cpu(kind, options):
    reference = small_model()
    model, x = copy.deepcopy(reference).to("mapdev"), sample(6, 8).to("mapdev")
    ours, theirs = (
        kind(model.parameters(), capturable=True, **options),
        kind(reference.parameters()),
    )

    def step(module, optimizer, batch):
        optimizer.zero_grad()
        module(batch).square().mean().backward()
        optimizer.step()

    step(model, ours, x)
    step(reference, theirs, sample(6, 8))
    graph, _ = capture(lambda: step(model, ours, x))
    for seed in range(1, 5):
        x.copy_(sample(6, 8, seed=seed))
        graph.replay()
        step(reference, theirs, sample(6, 8, seed=seed))
    assert_same(list(model.parameters()), list(reference.parameters()), rtol=1e-4, atol=1e-5)


def test_an_optimizer_that_is_not_capturable_is_refused():
    optimizer = torch.optim.Adam(small_model().to("mapdev").parameters())
    with pytest.raises(RuntimeError, match="capturable is False"):
        capture(optimizer.step)


def test_graphed_callables_train_and_accumulate_as_plain_ones_do():
    reference = nn.ModuleList([small_model(), nn.Linear(4, 2)])
    modules = copy.deepcopy(reference).to("mapdev")
    samples = [torch.ones(6, n, device="mapdev", requires_grad=n == 4) for n in (8, 4)]
    graphed = mapdev.make_graphed_callables(tuple(modules), tuple((x,) for x in samples))
    for (first, second), device in [(graphed, "mapdev"), (reference, "cpu")]:
        for seed in range(3):
            second(first(sample(6, 8, seed=seed).to(device))).square().sum().backward()
    gradients = [[p.grad for p in some.parameters()] for some in (modules, reference)]
    assert_same(*gradients, rtol=1e-4, atol=1e-5)

    other_size = torch.ones(3, 8, device="mapdev")
    with pytest.raises(ValueError, match="was graphed for"):
        graphed[0](other_size)
    assert graphed[0].eval()(other_size).shape == (3, 4)


def test_a_graphed_function_may_take_and_give_structures():
    def function(pair, unused):
        return {"sum": pair[0] * pair[1], "sign": pair[0] > 0}

    def inputs(seed):
        a, b, c = (sample(5, seed=seed + i).to("mapdev").requires_grad_() for i in range(3))
        return (a, b), c

    graphed = mapdev.make_graphed_callables(function, inputs(0), allow_unused_input=True)
    (a, b), c = inputs(5)
    result = graphed((a, b), c)
    result["sum"].sum().backward()
    assert_same([result["sign"], a.grad, c.grad], [a.cpu() > 0, b.detach().cpu(), None])


def test_a_capture_keeps_its_own_pool_inside_another():
    x, graph, stream = torch.ones(8, device="mapdev"), mapdev.CUDAGraph(), mapdev.Stream()
    with mapdev.use_mem_pool(mapdev.MemPool()), mapdev.stream(stream):
        with mapdev.graph(graph, stream=stream):
            y = (x + 1) * 2 + 3
        others = [torch.zeros(8, device="mapdev") for _ in range(4)]
        graph.replay()
        assert y.tolist() == [7] * 8
        assert not torch.stack(others).any()


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_checkpointing_draws_the_same_mask_twice_in_each_replay(is_reentrant):
    x = torch.ones(100, device="mapdev", requires_grad=True)

    def step():
        x.grad = None
        y = checkpoint(torch.dropout, x, 0.5, True, use_reentrant=is_reentrant)
        noise = torch.rand_like(x)
        y.sum().backward()
        return y.detach(), x.grad, noise

    torch.manual_seed(1)
    expected = [[it.cpu() for it in step()] for _ in range(2)]
    graph, results = capture(step)
    torch.manual_seed(1)
    for wanted in expected:
        graph.replay()
        assert_same(results, wanted)
        assert torch.equal(results[0], results[1])


def test_a_graphed_module_may_be_on_any_device_but_have_no_hooks():
    module, x = torch.nn.Linear(4, 4), sample(2, 4)
    expected = module(x).detach()
    hook = module.to("mapdev:1").register_forward_hook(lambda *_: None)
    samples = (torch.zeros(2, 4, device="mapdev:1"),)
    with pytest.raises(ValueError, match="hooks"):
        mapdev.make_graphed_callables(module, samples)
    hook.remove()
    assert_same(mapdev.make_graphed_callables(module, samples)(x.to("mapdev:1")), expected)


def test_a_replay_can_check_that_its_inputs_are_alive():
    inputs = [torch.ones(3, device="mapdev")]
    options = {"check_input_liveness": True, "enable_annotations": True, "pool": mapdev.MemPool()}
    graph, result = capture(lambda: (inputs[0][1:] + 1) * 2, **options)
    graph.replay()
    assert (result.tolist(), graph.pools()) == ([4, 4], [options["pool"].id])
    inputs.clear()
    with pytest.raises(RuntimeError, match=r"1 dead tensor.*size \[3\]"):
        graph.replay()
