"""Matrix products, against float64."""

import itertools

import pytest
import torch

from support import COMPLEX, FLOATS, INTEGERS, assert_same, check_against_cpu, sample, to_device

NAN = float("nan")
# Both sides of each boundary: the few-rows method, a register block, a slab and a tile.
SHAPES = [
    (1, 1, 1),
    (1, 300, 1100),
    (3, 70, 5),
    (300, 4, 33),
    (5, 5, 1),
    (7, 17, 513),
    (101, 290, 40),
]


def layouts(rows, columns, dtype, seed):
    yield sample(rows, columns, dtype=dtype, seed=seed)
    yield sample(columns, rows, dtype=dtype, seed=seed).t()
    yield sample(rows + 1, 2 * columns, dtype=dtype, seed=seed)[1:, ::2]
    yield sample(1, columns, dtype=dtype, seed=seed).expand(rows, columns)


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX + INTEGERS)
@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
def test_addmm_in_every_layout(m, n, k, dtype):
    wide = torch.complex128 if dtype.is_complex else torch.float64
    bias = sample(n, dtype=dtype, seed=2)
    for a, b in itertools.product(layouts(m, k, dtype, 0), layouts(k, n, dtype, 1)):
        actual = torch.addmm(*map(to_device, (bias, a, b)), beta=2, alpha=3)
        expected = 2 * bias.to(wide) + 3 * a.to(wide) @ b.to(wide)
        assert actual.dtype == dtype
        if dtype in INTEGERS:
            assert_same(actual, expected.long().to(dtype))
            continue
        # The usual bound: summing in float, relative to the terms' sizes, then rounding once.
        terms = 2 * bias.to(wide).abs() + 3 * a.to(wide).abs() @ b.to(wide).abs()
        summing = (k**0.5 + 2) * torch.finfo(torch.promote_types(dtype, torch.float)).eps
        bound = summing * terms + torch.finfo(dtype).eps * expected.abs()
        assert ((actual.cpu().to(wide) - expected).abs() <= bound).all()


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_every_product_with_gradients(dtype):
    def products(a, b, c, v):
        return (
            a @ b.conj(),
            a[0].mH @ c,
            torch.baddbmm(c[0], a, b, beta=0.5, alpha=-2),
            torch.addbmm(c, a, b, alpha=2),
            torch.addmv(c[:, 0], a[0], v, beta=3),
            a[1] @ v,
            torch.dot(v, v.conj()),
            torch.vdot(v, b[0, :, 0]),
            c.clone().addmm_(a[0], b[0]),
        )

    shapes = [(3, 9, 6), (3, 6, 20), (9, 20), (6,)]
    inputs = [sample(*s, dtype=dtype, seed=i).requires_grad_() for i, s in enumerate(shapes)]
    check_against_cpu(products, *inputs)


@pytest.mark.parametrize("rows", [2, 20])
def test_out_may_be_strided_or_an_input(rows):
    def write(canvas, a, b):
        torch.mm(a, b, out=canvas[1 : rows + 1, ::2])
        torch.addmm(a[:, :1], a, b, out=canvas.t()[20 : 20 + rows, 21:])

    a, b = sample(rows, 20, dtype=torch.float64), sample(20, 20, dtype=torch.float64, seed=1)
    check_against_cpu(write, torch.zeros(41, 40, dtype=torch.float64), a, b)
    on_device = to_device(a)
    assert_same(torch.mm(on_device, to_device(b), out=on_device), a @ b)


@pytest.mark.parametrize("rows", [2, 20])
def test_empty_sums_and_ignored_addends(rows):
    def edges(a, b, poison):
        nothing = a[:, :0], b[:0]
        return torch.addmm(poison, a, b, beta=0), torch.mm(*nothing), torch.addmm(b[0], *nothing)

    check_against_cpu(edges, sample(rows, 3), sample(3, 30), torch.full((30,), NAN))


def test_bad_operands_are_refused():
    x = torch.ones(2, 2, device="mapdev")
    with pytest.raises(RuntimeError, match="same dtype"):
        x @ x.double()
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        x @ x[:1]
    with pytest.raises(RuntimeError, match="must match the existing size"):
        torch.addmm(torch.ones(3, device="mapdev"), x, x)
    with pytest.raises(NotImplementedError, match="'Bool'"):
        x.bool() @ x.bool()


@pytest.mark.parametrize("shape", [(1, 300, 500, 700), (1, 2, 3000, 300), (9, 40, 50, 300)])
def test_bits_do_not_depend_on_the_threads(shape, set_threads):
    batch, m, n, k = shape
    a, b, bias = map(to_device, (sample(batch, m, k), sample(batch, k, n), sample(n)))
    results = []
    for threads in (1, 2, 5):
        set_threads(threads)
        results.append(
            [torch.baddbmm(bias, a, x, alpha=0.3).cpu() for x in (b, b.mT.contiguous().mT)]
        )
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)
