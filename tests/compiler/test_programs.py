"""What whole programs do under torch.compile and torch.export."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from compiling import check_compiled, launches
from examples.train_gpt import GPT
from support import assert_same, sample

LOOSE = {"rtol": 1e-4, "atol": 1e-4}


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


def test_products_convolution_and_attention_call_our_kernels():
    def function(image, weight, q):
        features = F.max_pool2d(F.conv2d(image, weight).relu(), 2).flatten(1)
        return features @ features.t(), F.scaled_dot_product_attention(q, q, q, is_causal=True)

    inputs = sample(2, 3, 8, 8), sample(4, 3, 3, 3), sample(2, 2, 5, 8)
    called = " ".join(launches(check_compiled(function, *inputs, **LOOSE)))
    for name in ("mapdev.fused_conv2d", "extern_kernels.mm", "attention_overrideable"):
        assert name in called


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_a_convolutional_network_trains(layout, dynamic):
    reference = nn.Sequential(
        nn.Conv2d(3, 72, 3, padding=1),
        nn.BatchNorm2d(72),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(72, 8, 1),
        nn.AvgPool2d(2),
    ).to(memory_format=layout)
    model = copy.deepcopy(reference).to("mapdev")
    x = sample(4, 3, 12, 12).contiguous(memory_format=layout)
    actual = torch.compile(model, fullgraph=True, dynamic=dynamic)(x.to("mapdev"))
    expected = reference(x)
    for result in (actual, expected):
        result.square().mean().backward()
    assert actual.stride() == expected.stride()
    assert_same((actual, gradients(model)), (expected, gradients(reference)), **LOOSE)
    assert_same(list(model.buffers()), list(reference.buffers()))


def test_eager_kernels_that_keep_channels_last_unlike_their_meta_functions():
    def function(image, volume):
        padded = F.pad(image, (1, 1, 2, 0), "replicate"), F.pad(volume[None], (1,) * 6, "replicate")
        return *padded, F.max_pool3d(volume, 2) + 1, F.avg_pool3d(volume, 2) + 1

    image, volume = sample(2, 5, 4, 3).movedim(-1, 1), sample(6, 8, 8, 4).movedim(-1, 0)
    check_compiled(function, image.requires_grad_(), volume.requires_grad_())


def test_nonzero_static_has_the_strides_that_compiled_code_expects():
    check_compiled(lambda x: torch.nonzero_static(x > 0, size=9) + 1, sample(3, 4, 2))


def test_a_transformer_trains_on_changing_shapes():
    reference = GPT(width=32, depth=1)
    model = copy.deepcopy(reference).to("mapdev")
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for step, shape in enumerate([(3, 17), (5, 40)]):
        ids = torch.randint(128, shape)
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            actual, expected = compiled(ids.to("mapdev")), reference(ids)
        for result in (actual, expected):
            result.square().mean().backward()
        assert_same((actual, gradients(model)), (expected, gradients(reference)), **LOOSE)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast(dtype):
    def function(x, w):
        with torch.autocast(x.device.type, dtype=dtype):
            hidden = F.gelu(x @ w)
            return hidden, hidden.softmax(-1)

    x, w = sample(20, 16).to("mapdev"), (sample(16, 33) / 4).to("mapdev").requires_grad_()
    actual, expected = torch.compile(function, fullgraph=True)(x, w), function(x, w)
    assert [result.dtype for result in actual] == [dtype, torch.float32]
    actual, expected = ((*r, *torch.autograd.grad(r[1][:, 0].sum(), w)) for r in (actual, expected))
    torch.testing.assert_close(actual, expected, rtol=3e-2, atol=3e-2)


def test_mutated_inputs_and_views():
    def function(x, y):
        x[1:].copy_(x[:-1].flip(1) + 1)
        y.t()[2].mul_(x[0, 0])
        return x.view(-1)[3:], y.sum(0)

    check_compiled(function, sample(40, 50), sample(9, 7)[2:, 1:])


def test_graph_breaks():
    def function(x):
        y = x.sin() + 1
        return y * 2 if y.sum().item() > 0 else y - 1

    code = check_compiled(function, sample(20).requires_grad_(), fullgraph=False)
    assert len(launches(code)) == 4


def test_control_flow_inside_a_graph():
    def function(x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin() * 2, lambda x: x.cos(), (x,))
        start = torch.zeros((), dtype=torch.int64, device=x.device)
        return torch.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * y), (start, y))

    check_compiled(function, sample(20))


@torch.library.custom_op("mapdevice_tests::scaled_sine", mutates_args=())
def scaled_sine(x: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    assert scale.is_cpu
    return x.sin() * scale.item()


scaled_sine.register_fake(lambda x, scale: torch.empty_like(x))
scaled_sine.register_autograd(
    lambda context, gradient: (gradient * context.saved_tensors[0].cos() * 3, None),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(inputs[0]),
)


@torch.library.custom_op("mapdevice_tests::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def test_custom_ops():
    def function(x):
        constant = x.detach() + 1
        double_(constant)
        return scaled_sine(x * 2, torch.tensor(3.0)) * constant

    check_compiled(function, sample(20).requires_grad_())


@pytest.mark.parametrize(
    "make",
    [
        lambda parameters: torch.optim.AdamW(parameters, lr=torch.tensor(0.1)),
        lambda parameters: torch.optim.Adam(parameters, lr=0.1, foreach=False),
        lambda parameters: torch.optim.SGD(parameters, lr=0.1, momentum=0.9),
    ],
    ids=["AdamW", "Adam, one tensor at a time", "SGD"],
)
def test_a_compiled_optimizer_step(make):
    def train(device, wrap):
        parameters = [nn.Parameter(sample(*shape).to(device)) for shape in [(30, 7), (5,), ()]]
        step = wrap(make(parameters).step)
        for number in range(4):
            for parameter in parameters:
                parameter.grad = sample(*parameter.shape, seed=number + 1).to(device)
            step()
        return parameters

    counters = torch._dynamo.utils.counters["stats"]
    graphs = counters["unique_graphs"]
    assert_same(train("mapdev", torch.compile), train("cpu", lambda step: step))
    assert 1 <= counters["unique_graphs"] - graphs <= 2


@pytest.mark.parametrize("options", [{"max_autotune": True}, {"freezing": True}], ids=str)
def test_inductors_other_modes(options):
    reference = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Linear(4, 5)).eval()
    compiled = torch.compile(copy.deepcopy(reference).to("mapdev"), options=options)
    x = sample(2, 3, 6, 6)
    with torch.no_grad():
        assert_same(compiled(x.to("mapdev")), reference(x))


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_export_keeps_or_decomposes_a_recurrent_layer(kind):
    reference, x = kind(4, 5), torch.randn(6, 3, 4)
    model = copy.deepcopy(reference).to("mapdev")
    shapes = [{1: torch.export.Dim("batch")}]
    program = torch.export.export(model, (x.to("mapdev"),), dynamic_shapes=shapes)
    for table, is_kept in [({}, True), (None, False)]:
        lowered = program.run_decompositions(table)
        assert is_kept == any(str(node.target).endswith(".input") for node in lowered.graph.nodes)
        assert_same(lowered.module()(x[:, :2].to("mapdev")), reference(x[:, :2]), **LOOSE)


def test_an_exported_program_is_saved_loaded_and_run(tmp_path):
    reference = GPT(width=32, depth=1).eval()
    model, example = copy.deepcopy(reference).to("mapdev"), torch.randint(128, (3, 9))
    batch, length = torch.export.Dim("batch"), torch.export.Dim("length", max=128)
    whole, decomposed = (
        torch.export.export(model, (example.to("mapdev"),), dynamic_shapes=[shape])
        for shape in ({0: batch, 1: length}, {0: batch})
    )
    for number, program in enumerate([whole, decomposed.run_decompositions()]):
        ids = torch.randint(128, (2, 9 if number else 21))
        torch.export.save(program, tmp_path / f"{number}.pt2")
        loaded = torch.export.load(tmp_path / f"{number}.pt2").module()
        assert_same(loaded(ids.to("mapdev")), reference(ids), **LOOSE)


@pytest.mark.parametrize("mode", ["cpp_wrapper", "fx_wrapper"])
def test_other_wrappers_are_refused_by_name(mode):
    with pytest.raises(Exception, match=f"mapdev does not support {mode}"):
        torch.compile(lambda x: x + 1, options={mode: True})(torch.ones(3, device="mapdev"))


def test_aot_inductor_is_refused_by_name(tmp_path):
    program = torch.export.export(nn.Linear(3, 3).to("mapdev"), (torch.ones(2, 3).to("mapdev"),))
    with pytest.raises(Exception, match="mapdev does not support AOTInductor"):
        torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "a.pt2"))


def test_a_higher_order_op_under_autocast():
    x = torch.ones(2, 2, device="mapdev")
    with torch.autocast("mapdev", torch.bfloat16):
        result = torch.cond(x.sum() > 0, lambda x: x @ x, lambda x: -x @ x, (x,))
    assert (result.dtype, result.tolist()) == (torch.bfloat16, [[2, 2], [2, 2]])
