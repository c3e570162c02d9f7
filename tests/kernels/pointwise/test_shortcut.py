"""A call with plain inputs skips the iterator, once the op has had one such call."""

import pytest
import torch

from support import FLOATS, assert_same, check_against_cpu, sample

UNARY = "neg sign floor frac sqrt exp sinc sigmoid relu isnan isposinf logical_not"
BINARY = "add sub mul div floor_divide pow xlogy eq lt maximum heaviside copysign logical_and"


def outcome(function, *inputs):
    try:
        return function(*inputs).cpu()
    except (RuntimeError, TypeError) as error:
        return str(error)


def spread_out(tensor):
    return torch.stack([tensor, tensor], -1)[..., 0]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("name", f"{UNARY} {BINARY}".split())
def test_it_ends_as_a_call_with_strided_inputs_does(name, in_place):
    function = getattr(torch.Tensor, name + "_" * in_place, getattr(torch, name))
    for dtype in (*FLOATS, torch.bool, torch.uint8, torch.int64, torch.complex64):
        seeds = range(1 + (name in BINARY.split()))
        inputs = [(sample(3, 5, seed=it).abs() * 4 + 1).to(dtype).to("mapdev") for it in seeds]
        expected = outcome(function, *map(spread_out, inputs))
        for _ in range(2):
            got = outcome(function, *(it.clone() for it in inputs))
            if isinstance(expected, str):
                assert got == expected
            else:
                torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


def test_integers_follow_the_default_dtype():
    x = torch.arange(4, device="mapdev")
    assert x.sin().dtype == x.sin().dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert x.sin().dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_what_is_refused_stays_refused():
    x = torch.arange(8, device="mapdev")
    x.add_(x + x)
    with pytest.raises(RuntimeError, match="refer to a single memory location"):
        x[1:].add_(x[:-1])
    with pytest.raises(RuntimeError, match="must not be a floating point"):
        x.add(x, alpha=1.0)
    with pytest.raises(RuntimeError, match="Boolean alpha"):
        x.add(x, alpha=True)
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.arange(8)
    assert_same(x, torch.arange(8) * 3)


@pytest.mark.parametrize(
    "function",
    [
        lambda z: z.conj() * z,
        lambda z: z.conj().add_(z.flip(0)),
        lambda z: z.conj().clone(),
        lambda z: torch.cat([z.conj(), z], -1),
    ],
)
def test_lazy_bits_are_followed(function):
    for _ in range(2):
        check_against_cpu(function, sample(3, 5, dtype=torch.complex64))


@pytest.mark.parametrize(
    "function",
    [
        torch.neg,
        torch.clone,
        torch.zeros_like,
        lambda x: torch.zeros_like(x, dtype=torch.int8, memory_format=torch.contiguous_format),
        lambda x: torch.cat([x, x], 1),
        lambda x: torch.cat([x, x.contiguous()], -1),
    ],
)
@pytest.mark.parametrize("sizes", [(2, 3, 4, 5), (2, 1, 4, 5), (2, 3, 1, 1), (2, 0, 4, 5)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_strides_are_the_cpus(function, sizes, layout):
    x = torch.empty(sizes, memory_format=layout).fill_(1)
    ours = torch.empty(sizes, memory_format=layout, device="mapdev").fill_(1)
    for _ in range(2):
        assert function(ours).stride() == function(x).stride()
