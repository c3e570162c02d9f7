"""Autocast, GradScaler and the autograd engine."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from support import assert_same, keep_busy, sample

HALVES = [torch.bfloat16, torch.float16]


def test_autocast_covers_the_ops_that_cudas_does():
    def covered(key):
        return set(torch._C._dispatch_get_registrations_for_dispatch_key(key))

    assert len(covered("AutocastPrivateUse1")) > 100
    assert covered("AutocastPrivateUse1") == {
        op for op in covered("AutocastCUDA") if "cudnn" not in op
    }


@pytest.mark.parametrize("half", HALVES)
def test_autocast_policies(half):
    x = sample(4, 4).to("mapdev")
    with torch.autocast("mapdev", dtype=half):
        low = x @ x
        assert low.dtype == F.linear(x, x, x[0]).dtype == low.relu().dtype == half
        assert low.exp().dtype == low.sum().dtype == low.softmax(0).dtype == torch.float32
        assert F.layer_norm(low, [4]).dtype == torch.addcmul(low, low, x).dtype == torch.float32
        assert low.sum(dtype=half).dtype == half
        assert (x.double() @ x.double()).dtype == torch.float64
        assert (x.cpu() @ x.cpu()).dtype == torch.float32
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(x.sigmoid(), x.sigmoid())
    rounded = x.cpu().to(half).float()
    assert_same(low, (rounded @ rounded).to(half))


@pytest.mark.parametrize("fused", [False, True])
def test_grad_scaler_skips_an_overflow_and_backs_off(fused):
    weight = torch.ones(3, device="mapdev", requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.25, fused=fused)
    scaler = torch.amp.GradScaler("mapdev", init_scale=8, growth_interval=2)
    history = []
    for factor in (1, float("inf"), 1, 1):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append((weight[0].item(), scaler.get_scale()))
    assert history == [(0.75, 8), (0.75, 4), (0.5, 4), (0.25, 8)]


def test_backward_runs_on_the_stream_of_the_forward():
    side, seen = torch.mapdev.Stream(), []
    with torch.mapdev.stream(side):
        x = torch.ones(100, device="mapdev", requires_grad=True)
        y = x * 3
        y.register_hook(lambda _: seen.append(torch.mapdev.current_stream()) or keep_busy())
        loss = y.sum()
    loss.backward()
    assert x.grad.tolist() == [3] * 100
    assert seen == [side]


def test_backward_crosses_devices():
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    (x.to("mapdev:0").square().to("mapdev:1") * 3).cpu().sum().backward()
    assert x.grad.tolist() == [6, 12]


def test_double_backward_through_a_gradient_penalty():
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.AvgPool2d(2), nn.Flatten(),
        nn.LayerNorm(16), nn.Linear(16, 5), nn.GELU(), nn.LogSoftmax(1),
    ).double()  # fmt: skip

    def penalty_gradients(device):
        x = sample(3, 2, 6, 6, dtype=torch.float64).to(device).requires_grad_()
        (slope,) = torch.autograd.grad(model.to(device)(x)[:, 0].sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), list(model.parameters()))

    assert_same(penalty_gradients("mapdev"), penalty_gradients("cpu"))


def test_forward_mode_gradients():
    x, tangent = sample(5), sample(5, seed=1)
    function = lambda t: (t.sin() * t.detach() + 2).sum()  # noqa: E731
    actual = torch.func.jvp(function, (x.to("mapdev"),), (tangent.to("mapdev"),))
    assert_same(actual, torch.func.jvp(function, (x,), (tangent,)))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_redraws_the_same_dropout(reentrant):
    def block(x):
        attended = F.scaled_dot_product_attention(x, x, x, dropout_p=0.3)
        return F.dropout(attended, 0.5) * x

    def gradient(function):
        torch.manual_seed(1)
        x = sample(2, 2, 9, 4).to("mapdev").requires_grad_()
        out = function(x)
        torch.rand(7, device="mapdev")
        out.sum().backward()
        return x.grad

    assert_same(
        gradient(lambda x: checkpoint(block, x, use_reentrant=reentrant)), gradient(block).cpu()
    )
