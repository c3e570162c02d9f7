"""A weight that is read again and again is packed once. No result may show it."""

import pytest
import torch
import torch.nn.functional as F

from support import assert_same, run_python, sample, to_device

USES = 6  # More than it takes to be packed.


def linear(x, weight):
    return x.flatten(0, 2) @ weight.flatten(1)[:, :96].t()


def conv(x, weight, **options):
    return F.conv2d(x.permute(0, 3, 1, 2), weight, **options)


LAYERS = {
    "linear": linear,
    "winograd": conv,
    "direct": lambda x, weight: conv(x, weight, stride=2),
    "transposed": lambda x, weight: F.conv_transpose2d(x.permute(0, 3, 1, 2), weight[:96]),
    "pointwise": lambda x, weight: conv(x, weight.permute(0, 2, 3, 1).view(-1, 96, 1, 1)),
}


def operands(dtype=torch.float32):
    """Small whole numbers, so that every sum is exact. Winograd's method avoids many zeros."""
    weight = sample(112, 96, 3, 3).sign() * (1 + (sample(112, 96, 3, 3, seed=1) > 0))
    weight = weight.contiguous(memory_format=torch.channels_last)
    return sample(2, 15, 14, 96).round().to(dtype), weight.to(dtype)


def on_another_stream(weight):
    stream = torch.Stream("mapdev")
    stream.wait_stream(torch.mapdev.current_stream())
    with stream:
        weight.neg_()
    torch.mapdev.current_stream().wait_stream(stream)


def by_a_graph(weight):
    graph = torch.mapdev.CUDAGraph()
    with torch.mapdev.graph(graph):
        weight.neg_()
    graph.replay()


def by_a_kernel_that_then_fails(weight):
    index = torch.zeros(40_000, dtype=torch.long)
    index[-1] = -5
    weight.permute(0, 2, 3, 1).view(-1).scatter_(0, index.to("mapdev"), 7.0)
    with pytest.raises(IndexError):
        torch.mapdev.synchronize()


CHANGES = {
    "in place": lambda weight: weight.mul_(2),
    "data": lambda weight: weight.data.neg_(),
    "first element": lambda weight: weight[0, 0, 0, 0].fill_(9),
    "last element": lambda weight: weight[-1, -1, -1, -1].fill_(9),
    "bits": lambda weight: weight.view(torch.int32).bitwise_xor_(-(2**31)),
    "storage": lambda weight: weight.untyped_storage().copy_((-weight).untyped_storage()),
    "index": lambda weight: weight.index_fill_(0, torch.tensor([5]).to("mapdev"), 3),
    "foreach": lambda weight: torch._foreach_neg_([weight.new_ones(3), weight]),
    "out": lambda weight: torch.neg(weight.clone(), out=weight),
    "upload": lambda weight: weight.copy_(-weight.cpu()),
    "queued upload": lambda weight: weight.copy_((-weight).cpu().pin_memory(), non_blocking=True),
    "other device": lambda weight: weight.copy_(-weight.to("mapdev:1")),
    "stream": on_another_stream,
    "graph": by_a_graph,
    "failure": by_a_kernel_that_then_fails,
}


@pytest.mark.cpu_operands
@pytest.mark.parametrize("change", CHANGES)
def test_each_way_to_change_a_weight_gives_the_new_result(change):
    x, weight = operands()
    there, ours = to_device(x), to_device(weight)
    for layer in LAYERS.values():
        for _ in range(USES):
            layer(there, ours)
    CHANGES[change](ours)
    assert not torch.equal(ours.cpu(), weight)
    for layer in LAYERS.values():
        assert_same(layer(there, ours), layer(x, ours.cpu()), rtol=0, atol=0)


def test_a_new_weight_in_the_memory_of_an_old_one():
    x, addresses = sample(40, 300).round(), set()
    there = to_device(x)
    for seed in range(4):
        if seed % 2:
            torch.mapdev.empty_cache()
        weight = sample(200, 300, seed=seed).round().to("mapdev")
        addresses.add(weight.data_ptr())
        for _ in range(USES):
            assert_same(F.linear(there, weight), F.linear(x, weight.cpu()), rtol=0, atol=0)
        del weight
    assert len(addresses) < 4


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("layer", LAYERS)
def test_layers_give_the_same_bits_each_time(layer, dtype, set_threads):
    x, weight = (to_device(it + sample(*it.shape).to(dtype) / 8) for it in operands(dtype))
    weight = weight.contiguous(memory_format=torch.channels_last)
    results = []
    for use in range(USES):
        set_threads(1 + use % 3)
        results.append(LAYERS[layer](x, weight))
    assert all(torch.equal(it, results[0]) for it in results)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("m", "k", "n"), [(13, 1031, 203), (50, 515, 67), (301, 1500, 531)])
def test_products_give_the_same_bits_each_time(m, k, n, is_transposed, dtype):
    a, b, bias = sample(m, k, dtype=dtype), sample(k, n, dtype=dtype), sample(n, dtype=dtype)
    b = b.t().contiguous().t() if is_transposed else b
    arguments = [to_device(it) for it in (bias, a, b)]
    first, *others = (torch.addmm(*arguments, alpha=0.3) for _ in range(USES))
    assert all(torch.equal(it, first) for it in others)


def test_a_copy_takes_host_memory_only_while_its_weight_is_unchanged():
    run_python("""
        def resident():
            torch.mapdev.synchronize()
            return int(open("/proc/self/statm").read().split()[1]) * __import__("mmap").PAGESIZE

        x, weight = torch.ones(16, 4096, device="mapdev"), torch.ones(4096, 4096, device="mapdev")
        for _ in range(8):  # As in training.
            x @ weight.add_(1).t()
        before, allocated = resident(), torch.mapdev.memory_reserved()
        for _ in range(8):
            x @ weight.t()
        assert weight.nbytes <= resident() - before + 2**20 < 1.2 * weight.nbytes
        assert torch.mapdev.memory_reserved() == allocated
        weight[7, 7] = 0
        assert resident() - before < weight.nbytes / 8
    """)
