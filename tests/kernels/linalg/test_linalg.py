"""Factorisations and solvers. tests/runtime/test_host_tasks.py tests how they are queued."""

import pytest
import torch
from torch import linalg

from support import COMPLEX, assert_same, check_against_cpu, sample, to_device

DTYPES = [torch.float32, torch.float64, *COMPLEX]
NAN, INF = float("nan"), float("inf")


def regular(*shape, dtype=torch.float64):
    """Well-conditioned matrices, whose rows LU must swap."""
    noise = sample(*shape, dtype=dtype) / max(shape[-1], 1) ** 0.5
    return noise + 4 * torch.eye(*shape[-2:], dtype=dtype).flip(0)


def gram(a):
    return a @ a.mH


def ldl_solve(a, b):
    return linalg.ldl_solve(*linalg.ldl_factor(a + a.mH, hermitian=True), b, hermitian=True)


def polar(a):
    """Singular vectors are only determined up to a phase, which this cancels."""
    u, s, vh = linalg.svd(a, full_matrices=False)
    return u @ vh, s


def through_eigh(a):
    values, vectors = linalg.eigh(a + a.mH, UPLO="U")
    return values, vectors * values.sin().unsqueeze(-2) @ vectors.mH


def through_eig(a):
    values, vectors = linalg.eig(a)
    return vectors * values.sin().unsqueeze(-2) @ vectors.inverse()


OPS = {
    "cholesky": lambda a, b: linalg.cholesky(gram(a), upper=True),
    "cholesky_solve": lambda a, b: torch.cholesky_solve(b, linalg.cholesky(gram(a))),
    "cholesky_inverse": lambda a, b: torch.cholesky_inverse(linalg.cholesky(gram(a))),
    "lu": lambda a, b: linalg.lu(a[..., 1:])[1:],
    "lu_unpack": lambda a, b: torch.lu_unpack(*linalg.lu_factor(a.detach())),
    "lu_solve": lambda a, b: linalg.lu_solve(*linalg.lu_factor(a), b.mT, left=False),
    "solve": linalg.solve,
    "inv": lambda a, b: linalg.inv(a),
    "det": lambda a, b: (linalg.det(a / 4), linalg.slogdet(a)),
    "ldl": lambda a, b: ldl_solve(a.detach(), b.detach()),
    "solve_triangular": lambda a, b: linalg.solve_triangular(a.flip(-2), b, upper=False),
    "triangular_solve": lambda a, b: torch.triangular_solve(b, a.flip(-2), transpose=True)[0],
    "qr": lambda a, b: linalg.qr(a[..., 1:]),
    "householder": lambda a, b: linalg.householder_product(*torch.geqrf(a.detach())),
    "ormqr": lambda a, b: torch.ormqr(*torch.geqrf(a.detach()), b, transpose=True),
    "lstsq": lambda a, b: linalg.lstsq(a[..., 1:], b).solution,
    "svd": lambda a, b: polar(a),
    "eigh": lambda a, b: through_eigh(a),
    "eig": lambda a, b: through_eig(a.detach()),
    "eigvals": lambda a, b: linalg.eigvals(a.detach()).exp().sum(-1),
    "matrix_exp": lambda a, b: linalg.matrix_exp(a),
}
each_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)
pytestmark = pytest.mark.filterwarnings("ignore:torch.(triangular_solve|cholesky) is deprecated")


# Several pieces for the pool, one large problem, and nothing to do.
@pytest.mark.parametrize("shape", [(2, 1100, 3, 3), (210, 210), (0, 3, 3)], ids=str)
@each_op
def test_values(op, shape):
    check_against_cpu(op, regular(*shape), sample(*shape[:-1], 2, dtype=torch.float64))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@each_op
def test_gradients_with_strides_and_lazy_bits(op, dtype):
    a = torch._neg_view(regular(2, 2, 5, 5, dtype=dtype)[:, 1].mH)
    b = sample(2, 5, 1, dtype=dtype).expand(2, 5, 3).conj()
    check_against_cpu(op, a.requires_grad_(), b.requires_grad_())


@each_op
def test_other_dtypes_are_refused_at_once(op):
    a = torch.ones(3, 3, dtype=torch.int32, device="mapdev")
    with pytest.raises(RuntimeError, match=r"Int|floating point"):
        op(a, a)


@pytest.mark.parametrize("op", [linalg.cholesky_ex, linalg.svdvals, linalg.eigvals, linalg.qr])
def test_half_is_refused_at_once(op):
    with pytest.raises(RuntimeError, match="Half"):
        op(torch.eye(3, dtype=torch.float16, device="mapdev"))


@pytest.mark.skipif(torch.__version__ >= "2.14", reason="torch 2.14 removes it")
def test_the_old_cholesky():
    check_against_cpu(torch.cholesky, gram(regular(2, 4, 4)))


@pytest.mark.parametrize("batch", [(), (1, 1), (3,), (2, 1), (2, 3)], ids=str)
def test_factors_broadcast(batch):
    a, b = regular(*batch, 4, 4), sample(2, 3, 4, 2, dtype=torch.float64)
    check_against_cpu(lambda a, b: linalg.lu_solve(*linalg.lu_factor(a), b), a, b)
    # The CPU's ldl_solve reads past the factors that it should broadcast.
    assert_same(ldl_solve(to_device(a), to_device(b)), linalg.solve(a + a.mH, b))


@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("view_a", [torch.clone, torch.conj, torch.adjoint, torch._neg_view])
@pytest.mark.parametrize("view_b", [torch.clone, torch.adjoint, torch._neg_view])
def test_a_triangular_solve_in_place(view_a, view_b, left):
    a = view_a(regular(2, 4, 4, dtype=torch.complex128).flip(-2))
    b = view_b(sample(2, 4, 4, dtype=torch.complex128, seed=1))
    check_against_cpu(
        lambda a, b: linalg.solve_triangular(a, b, upper=True, left=left, out=b), a, b
    )


@pytest.mark.parametrize("driver", [None, "gels", "GELSY", "gelsd", "gelss"])
@pytest.mark.parametrize(
    ("shape_a", "shape_b"),
    [((6, 3), (6,)), ((2, 3, 6), (2, 3, 2)), ((2, 1, 6, 3), (1, 3, 6, 2)), ((0, 2), (0, 1))],
    ids=str,
)
def test_least_squares(driver, shape_a, shape_b):
    def solve(a, b):
        outputs = [
            a.new_empty(0, dtype=t) for t in (torch.cfloat, torch.double, torch.long, torch.double)
        ]
        return linalg.lstsq(a, b, driver=driver), linalg.lstsq(a, b, driver=driver, out=outputs)

    dtype = torch.complex128
    check_against_cpu(solve, regular(*shape_a, dtype=dtype), sample(*shape_b, dtype=dtype))


def test_least_squares_of_low_rank_or_with_no_right_hand_side():
    a = torch.ones(4, 2, dtype=torch.float64)
    check_against_cpu(lambda a: linalg.lstsq(a, a, driver="gelsd"), a)
    # This crashes the CPU's.
    result = linalg.lstsq(to_device(a), to_device(a[:, :0]), driver="gelss")
    assert result.solution.shape == (2, 0)
    assert result.rank.item() == 1


def test_the_default_least_squares_of_low_rank_are_always_right():
    a, b = sample(300, 8, 6, dtype=torch.float64), sample(300, 8, 2, dtype=torch.float64)
    a[..., 0] = 0
    for i in range(len(a)):  # Each call's workspace holds what the last one left.
        result = linalg.lstsq(to_device(a[i]), to_device(b[i]))
        assert_same([result.solution, result.rank], [a[i].pinverse() @ b[i], torch.tensor(5)])


@pytest.mark.parametrize("dtype", [*DTYPES, torch.bfloat16, torch.float16])
def test_matrix_exp_scales_each_matrix_by_itself(dtype):
    a = sample(5, 6, 6, dtype=torch.complex128 if dtype.is_complex else torch.float64)
    a = ((a - a.mH) * torch.tensor([0, 1e-3, 0.1, 1, 3]).view(5, 1, 1)).to(dtype)
    expected = linalg.matrix_exp(a.to(torch.promote_types(dtype, torch.float64))).to(dtype)
    assert_same(linalg.matrix_exp(to_device(a)), expected)


@pytest.mark.parametrize("bad", [NAN, INF])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_result(bad):
    a = regular(2, 5, 5)
    a[0, 1] = bad
    check_against_cpu(linalg.matrix_exp, a)
    # This crashes the CPU's.
    values = linalg.eigvals(to_device(a))
    assert values[0].isnan().all()
    assert_same(values[1].sum().real, a[1].trace())


@pytest.mark.parametrize(
    ("op", "value"),
    [
        (linalg.cholesky, 0),
        (linalg.inv, 0),
        (linalg.lu_factor, 0),
        (linalg.ldl_factor, 0),
        (torch.cholesky_inverse, 0),
        (lambda a: linalg.solve(a, a), 0),
        (lambda a: linalg.lstsq(a, a[..., :2, :]), 1),
        (lambda a: linalg.lstsq(a, a.float()), 1),
        (lambda a: linalg.lstsq(a, a, driver="gesv"), 1),
        (linalg.svd, NAN),
        (linalg.eig, INF),
    ],
)
def test_errors_are_the_cpus(op, value):
    a = gram(regular(3, 4, 4))
    a[1] = value
    with pytest.raises(RuntimeError) as expected:
        op(a)
    with pytest.raises(expected.type) as raised:
        op(to_device(a))
    assert str(raised.value).splitlines()[0] == str(expected.value).splitlines()[0]


@pytest.mark.parametrize("op", [linalg.cholesky_ex, linalg.lu_factor_ex, linalg.ldl_factor_ex])
def test_info_is_the_cpus(op):
    check_against_cpu(lambda a: op(a).info, torch.tensor([[1.0, 1, 0], [2, 0, 3]]).diag_embed())


@pytest.mark.parametrize("pivots", [[0, 2, 3], [1, 2, 4], [1, 2, -3], [-(2**31), 2, 3], [1, 2]])
@pytest.mark.parametrize(
    "op",
    [
        torch.lu_unpack,
        lambda a, pivots: linalg.lu_solve(a, pivots, a),
        lambda a, pivots: linalg.ldl_solve(a, pivots, a),
    ],
)
def test_bad_pivots_raise(op, pivots):
    pivots = torch.tensor(pivots, dtype=torch.int32, device="mapdev")
    with pytest.raises((RuntimeError, IndexError, ValueError), match=r"(?i)pivots"):
        op(torch.eye(3, device="mapdev"), pivots)[0].cpu()


@pytest.mark.skipif(torch.__version__ >= "2.14", reason="torch 2.14 refuses such pivots")
def test_an_empty_matrix_has_no_use_for_pivots():
    check_against_cpu(torch.lu_unpack, torch.empty(3, 0), torch.ones(3, dtype=torch.int32))


@pytest.mark.parametrize(
    ("matrix", "factors", "info"),
    [
        ([[1, 2, 3], [4, 5, 6], [7, 8, 10]], [[1, 2, 3], [4, -3, -6], [7, 2, 1]], 0),
        ([[1, 2, 3], [4, 5, 6]], [[1, 2, 3], [4, -3, -6]], 0),
        ([[1, 2], [2, 4]], [[1, 2], [2, 0]], 2),
        ([[0, 1], [1, 0]], [[0, 1], [0, 0]], 1),
    ],
)
def test_lu_without_pivoting_gives_what_an_h100_gave(matrix, factors, info):
    got = linalg.lu_factor_ex(torch.tensor(matrix, device="mapdev").float(), pivot=False)
    assert [it.tolist() for it in got] == [factors, [1, 2, 3][: len(matrix)], info]


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize("shape", [(2, 3, 6, 4), (4, 7), (0, 3, 3), (3, 0)], ids=str)
def test_lu_without_pivoting_multiplies_back(shape, dtype):
    a = sample(*shape, dtype=dtype)
    permutation, lower, upper = linalg.lu(a.to("mapdev"), pivot=False)
    assert permutation.numel() == 0
    assert_same(lower @ upper, a)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("shape", [(3, 300, 300), (40, 100, 100)], ids=str)
def test_a_batch_of_large_inverses_for_any_thread_count(set_threads, threads, shape):
    """After set_num_threads, the CPU's own batched LU returns garbage at the larger size."""
    set_threads(threads)
    a = to_device(regular(*shape))
    assert_same(linalg.inv(a) @ a, torch.eye(shape[-1], dtype=torch.float64).expand(shape))


def test_a_pivot_too_wide_for_an_int_is_still_a_bad_one():
    identity, pivots = torch.eye(2, device="mapdev"), torch.tensor([1, 2 + 2**32], device="mapdev")
    with pytest.raises((IndexError, RuntimeError), match="ivot"):
        linalg.ldl_solve(identity, pivots, identity).cpu()


@pytest.mark.skipif(torch.__version__ < "2.14", reason="torch 2.14 adds them")
def test_the_polar_decomposition_and_the_square_root():
    x = sample(2, 5, 4, dtype=torch.float64)
    check_against_cpu(linalg.polar, x)
    check_against_cpu(linalg.matrix_sqrth, (x.mT @ x).requires_grad_())
