"""Sparse tensors against the CPU. tests/runtime/test_layouts.py calls every op once."""

import copy
import io
import itertools

import pytest
import torch
from torch import nn

from support import COMPLEX, assert_same, check_against_cpu, sample

pytestmark = pytest.mark.filterwarnings("ignore:Sparse.*(beta state|invariant checks)")

COO, CSR, CSC = torch.sparse_coo, torch.sparse_csr, torch.sparse_csc
BSR, BSC = torch.sparse_bsr, torch.sparse_bsc
LAYOUTS = [COO, CSR, CSC, BSR, BSC]


def holes(*shape, dtype=torch.float32, seed=0):
    """A dense tensor that is mostly zeros, with a whole row of them."""
    dense = sample(*shape, dtype=dtype, seed=seed) * (sample(*shape, seed=seed + 1) > 0.7)
    dense[..., 1:2, :] = 0
    return dense


def convert(tensor, layout):
    return tensor.to_sparse(layout=layout, blocksize=(2, 2) if layout in (BSR, BSC) else None)


def scattered(shape, nnz, sparse_dim=2, dtype=torch.float32, seed=0):
    """A COO tensor whose entries repeat and are in no order."""
    generator = torch.Generator().manual_seed(seed)
    rows = [torch.randint(size, (nnz,), generator=generator) for size in shape[:sparse_dim]]
    values = sample(nnz, *shape[sparse_dim:], dtype=dtype, seed=seed)
    return torch.sparse_coo_tensor(torch.stack(rows), values, shape)


def check(function, *inputs, **tolerance):
    assert_same(function(*(x.to("mapdev") for x in inputs)), function(*inputs), **tolerance)


def train(device, make_layer, make_optimizer, scaled=False):
    torch.manual_seed(0)
    layer = make_layer(50, 20, sparse=True, padding_idx=3).to(device)
    optimizer = make_optimizer(layer.parameters())
    scaler = torch.amp.GradScaler(device, init_scale=4.0, enabled=scaled)
    for step in range(3):
        optimizer.zero_grad(set_to_none=step == 1)
        for _ in range(3):
            loss = layer(torch.randint(50, (4, 6)).to(device)).square().sum()
            scaler.scale(loss * (torch.inf if scaled and step == 1 else 1)).backward()
        scaler.unscale_(optimizer)
        norm = layer.weight.grad.norm()
        nn.utils.clip_grads_with_norm_(layer.parameters(), 5.0, norm)
        scaler.step(optimizer)
        scaler.update()
    return layer.weight, layer.weight.grad.coalesce(), scaler.get_scale()


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("make_layer", [nn.Embedding, nn.EmbeddingBag])
@pytest.mark.parametrize(
    "make_optimizer",
    [
        lambda parameters: torch.optim.SparseAdam(parameters, lr=0.1),
        lambda parameters: torch.optim.SGD(parameters, lr=0.1, momentum=0.5),
        lambda parameters: torch.optim.Adagrad(parameters, lr=0.1),
    ],
    ids=["SparseAdam", "SGD", "Adagrad"],
)
def test_embeddings_train_with_sparse_gradients(make_layer, make_optimizer, scaled):
    results = [train(device, make_layer, make_optimizer, scaled) for device in ("mapdev", "cpu")]
    assert results[0][1].is_sparse
    assert_same(*results)


@pytest.mark.parametrize("width", [0, 1, 3, 16, 21, 64, 203])
@pytest.mark.parametrize("layout", [COO, CSR, CSC])
def test_products_of_any_width(layout, width):
    a, b = convert(holes(12, 10), layout), sample(width, 10).t()
    check(lambda a, b: (a @ b, b.t() @ a.t()), a, b)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.bfloat16, torch.uint8, torch.int64, *COMPLEX], ids=str
)
def test_products_of_any_layout_and_dtype(layout, dtype):
    a, b, c = holes(6, 8, dtype=dtype), sample(8, 38, dtype=dtype), sample(38, dtype=dtype)
    x, y, z = convert(a, layout).to("mapdev"), b.to("mapdev").conj(), c.to("mapdev")
    assert_same(torch.addmm(z, x, y, beta=2, alpha=3), torch.addmm(c, a, b.conj(), beta=2, alpha=3))
    assert_same(x.mv(y[:, 1]), a.mv(b.conj()[:, 1]))


@pytest.mark.parametrize("layout", [COO, CSR])
@pytest.mark.parametrize(
    "product",
    [
        torch.sparse.mm,
        torch.mm,
        torch.matmul,
        lambda a, b: torch.sparse.addmm(b[0], a, b, beta=0.5, alpha=2),
        lambda a, b: torch.sparse.mm(a, a.t() if a.is_sparse else b).to_dense(),
    ],
)
def test_products_have_gradients(layout, product):
    def run(device):
        a = convert(holes(7, 9), layout).to(device).requires_grad_()
        b = sample(9, 5).to(device).requires_grad_()
        out = product(a, b)
        out.backward(sample(*out.shape).to(device))
        return out, a.grad.layout, a.grad.to_dense(), b.grad

    assert_same(run("mapdev"), run("cpu"))


def test_products_write_strided_outputs_and_ignore_an_input_times_zero():
    a, b = convert(holes(5, 4), CSR).to("mapdev"), sample(4, 3).to("mapdev")
    canvas = torch.full((5, 6), torch.nan, device="mapdev")
    canvas[:, ::2].addmm_(a, b, beta=0)
    assert_same(canvas[:, ::2], holes(5, 4) @ sample(4, 3))
    assert canvas[:, 1::2].isnan().all()


@pytest.mark.parametrize("layout", [COO, CSR, CSC])
def test_two_sparse_factors(layout):
    a, b = holes(8, 6), holes(6, 10, seed=2)
    x, y = convert(a, layout).to("mapdev"), convert(b, layout).to("mapdev")
    assert (x @ y).layout == (COO if layout == COO else CSR)
    assert_same([(x @ y).to_dense(), (x @ torch.zeros_like(y)).to_dense()], [a @ b, a @ b * 0])


def test_large_inputs_give_the_same_bits_for_any_threads(set_threads):
    a, b = scattered((900, 700), 40_000), sample(700, 70)
    rows = scattered((300, 40), 40_000, sparse_dim=1, dtype=torch.float64)
    batch, dense = scattered((3, 90, 70), 4000, sparse_dim=3), sample(3, 70, 20)

    def run(a, b, rows, batch, dense):
        csr = a.to_sparse_csr()
        return a @ b, csr.t() @ (csr @ b), rows.coalesce().values(), a.to_dense(), batch.bmm(dense)

    check(run, a, b, rows, batch, dense, rtol=1e-4, atol=1e-3)
    results = []
    for threads in (1, 2, 5):
        set_threads(threads)
        results.append([x.cpu() for x in run(*(x.mapdev() for x in (a, b, rows, batch, dense)))])
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax", "amin"])
@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
def test_products_with_a_reduction(reduce, index_dtype):
    def run(device):
        a = convert(holes(30, 20), CSR)
        parts = a.crow_indices().to(index_dtype), a.col_indices().to(index_dtype), a.values()
        a = torch.sparse_csr_tensor(*parts, a.shape, device=device, requires_grad=True)
        b = sample(20, 19)
        b[3, 4] = torch.nan
        b = b.to(device).requires_grad_()
        out = torch.sparse.mm(a, b, reduce)
        return out, torch.autograd.grad(out, (a, b), sample(30, 19).to(device))

    assert_same(run("mapdev"), run("cpu"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128], ids=str)
def test_sampled_products(dtype):
    def run(pattern, a, b):
        return torch.sparse.sampled_addmm(pattern, a, b.conj(), beta=0.5, alpha=2)

    pattern = holes(9, 7, dtype=dtype)
    a, b = sample(2, 9, 21, dtype=dtype), sample(2, 21, 7, dtype=dtype, seed=1)
    check(run, convert(pattern, CSR), a, b)
    factors = a[0].requires_grad_(), b[0].requires_grad_()
    check_against_cpu(lambda p, a, b: run(convert(p, CSR), a, b).to_dense(), pattern, *factors)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bool, torch.int8, torch.complex64], ids=str)
@pytest.mark.parametrize(("shape", "sparse_dim"), [((5, 4, 3), 3), ((5, 4, 3), 1), ((5, 0), 1)])
def test_coalescing(shape, sparse_dim, dtype):
    def run(x):
        return x.coalesce().indices(), x.coalesce().values(), x.to_dense()

    check(run, scattered(shape, 30, sparse_dim, dtype))


@pytest.mark.parametrize("source", [torch.strided, *LAYOUTS], ids=str)
@pytest.mark.parametrize("target", LAYOUTS, ids=str)
def test_conversions(source, target):
    dense = holes(6, 8)
    x = dense.to("mapdev") if source == torch.strided else convert(dense.to("mapdev"), source)
    if source in (BSR, BSC) and target in (CSR, CSC):
        x = x.to_sparse()
    result = convert(x, target)
    assert result.layout == target
    assert_same([result.to_dense(), result.t().to_dense()], [dense, dense.t()])
    if source not in (BSR, BSC):
        assert_same(result.coalesce() if target == COO else result, convert(dense, target))


def test_batched_and_hybrid_conversions():
    def run(dense):
        csr = dense.to_sparse_csr(dense_dim=1)
        return csr, csr.to_sparse_csc(), csr.to_sparse(), csr.to_dense(), csr[1], dense.to_sparse(2)

    check(run, holes(4, 5)[None, None, :, :, None] * sample(2, 3, 1, 1, 2))
    check_against_cpu(lambda x: x.to_sparse().to_dense(), holes(4, 5).requires_grad_())
    check(lambda x: (x.to_sparse(), x.to_sparse().to_dense()), torch.tensor(2.0))


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_moving_printing_and_saving(layout):
    on_host = convert(holes(4, 6), layout)
    x = on_host.to("mapdev:1")
    file = io.BytesIO()
    torch.save(x, file)
    file.seek(0)
    loaded = torch.load(file)
    assert loaded.device == x.device
    assert_same([x.to("mapdev:0"), loaded, x.double().float(), x.clone()], [on_host] * 4)
    assert "device='mapdev:1'" in str(x)
    assert f"nnz={on_host._nnz()}" in str(x)
    if layout == COO:
        assert_same(copy.deepcopy(x), on_host)


def test_arithmetic_on_repeated_entries():
    def run(a, b, dense):
        pairs = [(a, b), (a.coalesce(), b.coalesce()), (a, b * 0), (a, torch.zeros_like(b))]
        sums = [x.add(y, alpha=3) for x, y in pairs]
        masks = [a.sparse_mask(b), dense.sparse_mask(b), a._sparse_mask_projection(b, True)]
        products = [(x * y).to_dense() for x, y in [*pairs, (a, dense), (dense[0], a)]]
        strided = dense.clone().transpose(0, 1).sub_(a.transpose(0, 1), alpha=2)
        return [s.coalesce() for s in sums], sums[1].values(), masks, products, strided

    check(run, scattered((6, 7, 3), 15), scattered((6, 7, 3), 20, seed=1), sample(6, 7, 3))


@pytest.mark.parametrize("dims", [(0,), (1, 2), (0, 1), (2,), (0, 1, 2)])
def test_sums_have_gradients(dims):
    def run(x):
        total = torch.sparse.sum(x.requires_grad_(), dims).to_dense()
        return total, torch.autograd.grad(total, x, sample(*total.shape).to(x.device))

    check(run, scattered((6, 7, 3), 25).coalesce())


@pytest.mark.parametrize("layout", [None, CSR, CSC], ids=str)
def test_diagonals(layout):
    def run(diagonals, offsets):
        return torch.sparse.spdiags(diagonals, offsets, (5, 6), layout)

    check(run, sample(4, 6), torch.tensor([0, -2, 3, 5]))
    with pytest.raises(RuntimeError, match="duplicate values"):
        run(sample(2, 6).mapdev(), torch.tensor([1, 1]).mapdev())


@pytest.mark.parametrize("narrow", [False, True])
def test_index_conversions(narrow):
    def run(rows):
        offsets = torch._convert_indices_from_coo_to_csr(rows, 9000, out_int32=narrow)
        back = torch._convert_indices_from_csr_to_coo(offsets, rows.flip(0), transpose=narrow)
        return offsets, back

    check(run, torch.randint(5, 8000, (50_000,)).sort().values)


@pytest.mark.parametrize(
    ("offsets", "plain"),
    [
        ([1, 1, 2], [0, 1]),
        ([0, 1, 1], [0, 1]),
        ([0, 3, 2], [0, 1]),
        ([0, 1, 2], [0, 2]),
        ([0, 1, 2], [-1, 0]),
        ([0, 2, 2], [1, 1]),
    ],
)
@pytest.mark.parametrize("layout", [CSR, CSC], ids=str)
def test_invariants_are_checked_in_the_cpus_words(layout, offsets, plain):
    def message(device):
        with pytest.raises(RuntimeError) as caught:
            torch.sparse_compressed_tensor(
                offsets, plain, [1, 2], (2, 2), layout=layout, device=device, check_invariants=True
            )
        return str(caught.value)

    assert message("cpu") in message("mapdev")


@pytest.mark.parametrize(
    "make",
    [
        lambda **on: torch.sparse_coo_tensor([[0, 2], [0, 1]], [1.0, 2], (2, 2), **on),
        lambda **on: torch.sparse_coo_tensor([[0, 1], [0, -1]], [1.0, 2], (2, 2), **on),
        lambda **on: torch.sparse_csr_tensor([0, 1, 2], [0, 1 << 40], [1.0, 2], (2, 2), **on),
        lambda **on: torch.sparse_csr_tensor([0, 9, 2], [0, 1], [1.0, 2], (2, 2), **on),
        lambda **on: torch.sparse_csc_tensor([0, 1, 2], [0, 2], [1.0, 2], (2, 2), **on),
        lambda **on: torch.sparse_csc_tensor([-5, 1, 2], [0, 1], [1.0, 2], (2, 2), **on),
    ],
)
def test_kernels_trust_no_index(make):
    x, dense = make(device="mapdev"), torch.ones(2, 2, device="mapdev")
    for use in (lambda: x @ dense, lambda: dense @ x, lambda: dense + x):
        with pytest.raises(IndexError, match=r"out of bounds|not in order|must run from 0"):
            use().cpu()
        forget_errors()


def forget_errors():
    """The kernels after a failed one run on garbage, and may fail too."""
    for _ in range(10):
        try:
            return torch.mapdev.synchronize()
        except IndexError:
            continue


def test_bad_operands_are_refused():
    a, b = torch.eye(2).to_sparse().mapdev(), torch.eye(2).mapdev()
    for call, message in [
        (lambda: a @ torch.ones(3, 2).mapdev(), "cannot be multiplied"),
        (lambda: a @ b.double(), "mat1 dtype Float does not match mat2 dtype Double"),
        (lambda: a @ b.cpu(), "same device"),
        (lambda: b.cpu() + a, "same device"),
        (lambda: a + a.to("mapdev:1"), "same device"),
        (lambda: b[0] + a, "same size"),
        (lambda: b.cpu().to_sparse(1).mapdev() @ b, "scalar values expected"),
        (lambda: torch.addmm(a, a, b), "not implemented for Sparse"),
        (lambda: torch.sparse_coo_tensor([[2]], [1], (2,), device="mapdev", check_invariants=True),
         "size is 2 but found index 2"),
    ]:  # fmt: skip
        with pytest.raises(RuntimeError, match=message):
            call()


@pytest.mark.parametrize("softmax", [torch.sparse.softmax, torch.sparse.log_softmax])
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_softmax_has_a_gradient(softmax, dim):
    def run(x, upstream):
        x = x.detach().requires_grad_()
        y = softmax(x * 30, dim)
        return y, torch.autograd.grad(y, x, upstream)[0].to_dense()

    inputs = (scattered((9, 40, 3), 200, dtype=torch.float64, seed=seed) for seed in (0, 1))
    check(run, *inputs)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_index_select_repeats_slices(dim):
    x, index = scattered((9, 7, 5), 60), torch.tensor([4, 0, -1 if dim < 2 else 1, 4, 2])
    check(lambda x, index: x.index_select(dim, index).coalesce(), x, index)
    check(lambda x, index: x.index_select(dim, index[:0]).coalesce(), x, index)
    with pytest.raises(IndexError, match="index contains 9 that is out of range"):
        x.to("mapdev").index_select(dim, torch.tensor([1, 9]).to("mapdev"))


@pytest.mark.parametrize("entries", [0, 1, 30])
def test_hspmm_has_the_rows_with_entries(entries):
    check(lambda a, b: torch.hspmm(a, b).coalesce(), scattered((20, 7), entries), sample(7, 19))


@pytest.mark.parametrize("dims", [[0], [1], [0, 1]])
def test_a_product_over_stored_entries(dims):
    x = holes(6, 9, dtype=torch.complex64).to_sparse_csr()
    check(lambda x: torch._sparse_csr_prod(x, dims, True).to_dense(), x)


def test_a_batch_of_csr_matrices_multiplies():
    a, b, c = sample(3, 6, 7) * (holes(6, 7) != 0), sample(3, 7, 19), sample(3, 6, 19)
    x, y, z = a.to_sparse_csr().to("mapdev"), b.to("mapdev"), c.to("mapdev")
    assert_same([x.bmm(y), z.baddbmm(x, y, beta=2, alpha=3)], [a @ b, 2 * c + 3 * (a @ b)])


@pytest.mark.parametrize("layout", [CSR, BSR])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("flags", itertools.product([False, True], repeat=3), ids=str)
@pytest.mark.filterwarnings("ignore:torch.triangular_solve is deprecated")
def test_a_triangular_solve_matches_the_dense_one(layout, dtype, flags):
    a, b = holes(40, 40, dtype=dtype) / 4 + 2 * torch.eye(40), sample(40, 37, dtype=dtype)
    solved = torch.triangular_solve(b.to("mapdev"), convert(a, layout).to("mapdev"), *flags)
    assert_same(solved.solution, torch.triangular_solve(b, a, *flags).solution)


@pytest.mark.parametrize("layout", [CSR, CSC])
def test_alpha_scales_the_compressed_operand_as_on_the_cpu(layout):
    check(lambda x, y: x.add(y, alpha=3), convert(holes(4, 6), layout), sample(4, 6))


@pytest.mark.parametrize("layout", [CSR, CSC])
def test_an_empty_compressed_tensor_is_a_valid_matrix(layout):
    torch.full((64,), 7, device="mapdev")  # What the allocator hands out next.
    with torch.sparse.check_sparse_tensor_invariants():
        empty = torch.empty(2, 3, 5, layout=layout, device="mapdev")
        check(lambda x, y: (x * y).to_dense(), holes(4, 6).to_sparse_csr(), sample(4, 6))
    assert_same(empty.to_dense(), torch.zeros(2, 3, 5))


def test_a_number_keeps_the_entries_of_an_uncoalesced_one():
    repeated = torch.sparse_coo_tensor(torch.zeros(0, 4, dtype=torch.long), sample(4), ())
    check(lambda a, b: [(a * b)._nnz(), (b * a)._nnz()], repeated, torch.tensor(2.0).to_sparse())


def test_the_gradient_of_softmax_along_a_negative_dimension():
    """The CPU's is wrong there, so the reference is the dense op."""
    x, upstream = sample(5, 7).requires_grad_(), sample(5, 7, seed=1)
    sparse = x.detach().to_sparse().to("mapdev").requires_grad_()
    torch.sparse.log_softmax(sparse, -1).backward(upstream.to_sparse().to("mapdev"))
    assert_same(sparse.grad.to_dense(), torch.autograd.grad(x.log_softmax(-1), x, upstream)[0])
