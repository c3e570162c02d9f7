"""A backend with planted faults, for `mapdevice conformance --import faulty_vendor`."""

import ctypes
import math
import os
import signal
import time

import torch

import mapdevice  # noqa: F401

HOSTILE = "</script><img src=x onerror=\"document.title='hacked'\">\x1b[31m\x00"
library = torch.library.Library("aten", "IMPL")


def replaces(name):
    return lambda kernel: library.impl(name, kernel, "PrivateUse1", allow_override=True)


def on_host(function, *tensors):
    return function(*(tensor.cpu() for tensor in tensors)).to(tensors[0].device)


@replaces("sinh")
def ignores_strides(x):
    if 0 not in x.stride():
        x = x.as_strided(x.shape, torch.empty(x.shape).stride())
    return on_host(torch.sinh, x)


@replaces("relu")
def loses_nan(x):
    return torch.where(x > 0, x, 0)


@replaces("tanh_backward")
def has_a_wrong_gradient(grad, y):
    return grad * (1 - y * y) * 1.001


@replaces("cosh")
def crashes_on_strides(x):
    if not x.is_contiguous():
        ctypes.string_at(0)
    return on_host(torch.cosh, x)


@replaces("erf")
def hangs_on_nan(x):
    if x.isnan().any():
        time.sleep(3600)
    return on_host(torch.erf, x)


@replaces("asin.out")
def overruns_its_output(x, *, out):
    was_empty = out.numel() == 0
    out.resize_(x.shape).copy_(torch.asin(x))
    if not was_empty:
        out.as_strided((1,), (1,), out.storage_offset() + out.numel()).zero_()
    return out


@replaces("atan")
def changes_its_input(x):
    result = on_host(torch.atan, x)
    if x.is_contiguous() and not x.requires_grad:
        x.zero_()
    return result


@replaces("floor_")
def forgets_to_write(x):
    return x


@replaces("expm1")
def is_sloppy_in_half_precision(x):
    return on_host(torch.expm1, x) * (1.004 if x.dtype == torch.float16 else 1)


@replaces("trace")
def accepts_bad_input(x):
    return x.diagonal().sum()


@replaces("exponential_")
def is_biased(x, lambd=1, *, generator=None):
    return x.copy_(torch.rand_like(x).neg().log1p() * (-1.15 / lambd))


@replaces("cauchy_")
def ignores_the_seed(x, median=0, sigma=1, *, generator=None):
    own = torch.Generator().manual_seed(time.time_ns())
    return x.copy_(torch.empty(x.shape, dtype=x.dtype).cauchy_(median, sigma, generator=own))


@replaces("log_normal_")
def repeats_numbers(x, mean=1, std=2, *, generator=None):
    draws = torch.randn(math.ceil(x.numel() / 2), device=x.device) * std + mean
    return x.copy_(draws.exp().repeat_interleave(2)[: x.numel()].view(x.shape))


@replaces("randperm.generator_out")
def draws_with_replacement(n, *, generator, out):
    return out.resize_(n).copy_(torch.randint(n, (n,), device=out.device))


@replaces("nan_to_num")
def keeps_infinities(x, nan=None, posinf=None, neginf=None):
    return torch.where(x.isnan(), nan or 0, x)


@replaces("nextafter")
def is_off_by_one_bit(x, towards):
    return torch.broadcast_tensors(x, towards)[0].clone()


@replaces("flip")
def returns_its_input(x, dims):
    return on_host(lambda t: t.flip(dims), x) if dims else x.view(x.shape)


@replaces("hardswish_backward")
def breaks_a_module(grad, x):
    return grad.clone()


@replaces("addcdiv_")
def breaks_an_optimizer(x, numerator, denominator, *, value=1):
    return x.add_(numerator / denominator, alpha=value * 1.01)


@replaces("acos")
def raises_hostile_text(x):
    raise RuntimeError(HOSTILE)


def ruin_the_device():
    """As a failed assertion in a CUDA kernel does."""

    def refuse(*arguments):
        raise RuntimeError("device-side assert")

    replaces("_copy_from")(refuse)
    refuse()


@replaces("asinh")
def asserts_on_infinity(x):
    return ruin_the_device() if x.isinf().any() else on_host(torch.asinh, x)


@replaces("argmin")
def rightly_refuses_an_empty_vector(x, dim=None, keepdim=False):
    if x.shape == (0,) and dim is None:
        ruin_the_device()
    return on_host(lambda t: t.argmin(dim, keepdim), x)


library.impl("log10", lambda x: os.abort(), "CPU", allow_override=True)
library.impl("rad2deg", lambda x: os.abort(), "CPU", allow_override=True)


@replaces("rad2deg")
def is_wrong_where_the_cpu_crashes(x):
    return x * 57


@replaces("log2")
def presses_ctrl_c(x):
    if os.path.exists(marker := os.environ.get("INTERRUPT_WHILE_EXISTS", "")):
        os.remove(marker)
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(3600)
    return on_host(torch.log2, x)
