"""Products and convolutions that are joined with what follows them, against eager mode."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._inductor.utils import run_and_get_code

from support import sample, to_device


def compiled(function, *inputs, **options):
    """Checks it several times, so that its weights are packed. Returns the generated Python."""
    inputs = [to_device(it) for it in inputs]
    function_, expected = torch.compile(function, **options), function(*inputs)
    result, code = run_and_get_code(function_, *inputs)
    tolerance = 2e-5 if expected.dtype == torch.float32 else 2e-2
    for _ in range(5):
        assert result.stride() == expected.stride()
        torch.testing.assert_close(
            result, expected, rtol=0, atol=tolerance * expected.abs().max().item()
        )
        result = function_(*inputs)
    return "\n".join(code)


def layers(x, weight, vector):
    x = F.gelu(F.linear(x, weight, vector))
    x = F.linear(x, weight) * vector + x
    x = F.silu(F.linear(x, weight) - vector)
    x = F.gelu(F.linear(x, weight), approximate="tanh")
    return (x + (F.linear(x, weight) + vector) * vector).relu()


@pytest.mark.parametrize(
    ("dtype", "dynamic"), [(torch.float32, False), (torch.float32, True), (torch.bfloat16, False)]
)
def test_a_stack_of_linear_layers_is_all_products(dtype, dynamic):
    inputs = sample(3, 19, 131), sample(131, 131) / 11, sample(131)
    code = compiled(layers, *(it.to(dtype) for it in inputs), dynamic=dynamic)
    assert code.count("mapdev.fused_mm.default(") == 5
    for name in ("gelu", "silu", "gelu_tanh", "relu"):
        assert f"'{name}')" in code


def test_what_others_need_is_not_fused_away():
    def function(x, weight):
        shared, wide = x @ weight, x @ weight.t()
        cut = (weight @ x.t()).long().float().relu().t()
        return shared.relu() * shared + (wide - x[:, :1]) + (x[0] - x @ (2 * weight)) + cut

    assert "fused_mm" not in compiled(function, sample(9, 40), sample(40, 40))


class Block(nn.Module):
    def __init__(self, *arguments, **options):
        super().__init__()
        self.conv = nn.Conv2d(48, 48, *arguments, **options)
        self.norm = nn.BatchNorm2d(48)
        for seed, it in enumerate((self.norm.weight, self.norm.bias, self.norm.running_mean)):
            it.data = sample(48, seed=seed)

    def forward(self, x):
        y = self.norm(self.conv(x))
        return (y + x if y.shape == x.shape else y).relu()


@torch.no_grad()
def test_batch_norm_is_folded_into_each_kind_of_convolution():
    model = nn.Sequential(
        Block(3, padding=1),
        Block(1, bias=False),
        Block(3, padding=1, groups=48),
        Block(3, padding=1, groups=2),
        nn.MaxPool2d(2, 1),
        Block(3, stride=2),
        Block(1, stride=2),
    )
    model.eval().to("mapdev")
    code = compiled(model, sample(2, 48, 21, 22))
    assert code.count("mapdev.fused_conv2d.default(") == 6
    assert "convolution(" not in code
    model[0].norm.running_var.mul_(3)  # Nothing is folded for good.
    model[0].conv.weight.neg_()
    compiled(model, sample(2, 48, 21, 22))


def test_gradients_pass_through_a_fused_layer():
    model = nn.Sequential(nn.Conv2d(5, 9, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 7), nn.ReLU())
    model, x = model.to("mapdev"), to_device(sample(3, 5, 6, 6))
    ours, expected = (
        torch.autograd.grad(it(x).square().sum(), list(model.parameters()))
        for it in (torch.compile(model), model)
    )
    torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-5)


def test_a_weight_of_bytes_is_never_widened_in_memory():
    """torchao writes its layer so, and turns that option on."""
    weight = (sample(70, 300) * 40).to(torch.int8)
    code = compiled(
        lambda x, weight, scales: x.mm(weight.t().to(x.dtype)) * scales,
        *(sample(1, 300, dtype=torch.bfloat16), weight, sample(70, dtype=torch.bfloat16)),
        options={"coordinate_descent_tuning": True},
    )
    assert "fused_mm" in code
    assert "allocate_buffer" not in code.partition("def call")[2]


@torch.library.custom_op(
    "tests::first_rows", mutates_args=(), tags=torch.Tag.needs_fixed_stride_order
)
def first_rows(x: torch.Tensor) -> torch.Tensor:
    return x.as_strided([6, 6], [6, 1]).clone()


first_rows.register_fake(lambda x: x.new_empty(6, 6))
STRIDES_MATTER = {
    "custom op": lambda x, w: first_rows(F.conv2d(x, w).relu()),
    "bits": lambda x, w: F.conv2d(x, w).relu().view(torch.bfloat16)[..., 1::2].float(),
    "complex": lambda x, w: torch.view_as_complex(F.conv2d(x, w).relu().view(-1, 3, 2)).real * 2,
    "branches": lambda x, w: torch.cond(
        x.sum() > 0, lambda: F.conv2d(x, w).relu(), lambda: F.conv2d(x, w).neg()
    ),
}


@pytest.mark.parametrize("name", STRIDES_MATTER)
def test_a_layout_stays_where_something_counts_on_it(name):
    code = compiled(STRIDES_MATTER[name], sample(2, 4, 8, 8), sample(6, 4, 3, 3))
    assert "fused_conv2d" not in code
