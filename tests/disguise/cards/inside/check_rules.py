"""What CUDA refuses is refused in its words, and what only CUDA has runs."""

import pickle
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf")
CAPABILITY = torch.cuda.get_device_capability()


def refused(words, kind=RuntimeError):
    return pytest.raises(kind, match=rf"(?s){words}.*the card's rule")


def ones(*shape, dtype=torch.float32, grad=False):
    return torch.ones(shape, device="cuda").to(dtype).requires_grad_(grad)


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def test_the_properties_are_all_there():
    card = torch.cuda.get_device_properties(1)
    assert (card.major, card.minor) == CAPABILITY
    assert card.name == card.gcnArchName == torch.cuda.get_device_name()
    assert card.shared_memory_per_block < card.shared_memory_per_block_optin
    assert card.uuid != torch.cuda.get_device_properties(0).uuid
    assert pickle.loads(pickle.dumps(card)) == card
    assert torch.cuda.is_bf16_supported(including_emulation=False) == (card.major >= 8)
    assert torch.cuda.nccl.version() > (2, 20)
    assert torch.backends.cudnn.is_available()


def test_a_missing_dtype_is_refused_in_every_form():
    x = ones(2, 2, dtype=torch.int64)
    for product in (lambda: x @ x, lambda: torch.mm(x, x, out=x.clone()), lambda: x.addmm_(x, x)):
        with refused("\"addmm_cuda\" not implemented for 'Long'", NotImplementedError):
            product()
    assert (x.cpu() @ x.cpu()).tolist() == [[2, 2], [2, 2]]
    assert (x[:0] @ x).shape == (0, 2)


def test_the_promoted_dtype_is_what_counts():
    half = ones(3, dtype=torch.float16)
    assert_close(torch.igamma(half, ones(3)).cpu(), torch.igamma(torch.ones(3), torch.ones(3)))
    with refused("not implemented for 'Half'"):
        torch.igamma(half, half)


@pytest.mark.parametrize(("dtype", "name"), [(torch.float16, "Half"), (torch.bfloat16, "BFloat16")])
@pytest.mark.parametrize("make", [lambda: nn.LayerNorm(4), lambda: nn.GroupNorm(2, 4)])
def test_a_norm_takes_parameters_of_its_inputs_dtype(make, dtype, name):
    norm, x = make().cuda(), ones(2, 4, dtype=dtype)
    with refused(f"expected scalar type {name} but found Float"):
        norm(x)
    with torch.autocast("cuda", dtype):
        assert norm(x).dtype == torch.float32
    assert norm.to(dtype)(x).dtype == nn.BatchNorm1d(4).cuda()(x).dtype == dtype


def test_bool_is_clamped_on_one_side_only():
    x = ones(2, dtype=torch.bool)
    assert x.clamp(max=~x).tolist() == [False, False]
    with refused("\"clamp_cuda\" not implemented for 'Bool'", NotImplementedError):
        x.clamp(x, x)


def test_the_maximum_of_a_bag_has_no_gradient_in_bfloat16():
    weight = ones(2, 2, dtype=torch.bfloat16, grad=True)
    F.embedding_bag(labels(2, 2), weight, mode="mean").sum().backward()
    with refused("embedding_bag_backward_cuda_max.* 'BFloat16'", NotImplementedError):
        F.embedding_bag(labels(2, 2), weight, mode="max").sum().backward()


def test_a_missing_op_is_refused():
    with refused("Could not run 'aten::histogram.bin_ct' .* 'CUDA' backend", NotImplementedError):
        torch.histogram(ones(4), 2)


def test_only_dimensions_that_cannot_merge_are_too_many():
    bits = torch.ones((2,) * 26, dtype=torch.uint8, device="cuda")
    assert (bits + bits).flatten()[-1].item() == 2
    with refused(r"too many \(>25\) dims"):
        bits + bits.permute(*reversed(range(26)))


@pytest.mark.parametrize(
    ("sizes", "words"),
    [((16, 8, 8), "greater than 16"), ((17, 4, 8), "self.size.1."), ((17, 8, 9), "mat2.size.1.")],
)
def test_int_mm(sizes, words):
    def product(m, k, n):
        return torch._int_mm(ones(m, k, dtype=torch.int8), ones(k, n, dtype=torch.int8))

    assert product(17, 8, 8).unique().tolist() == [8]
    with refused(words):
        product(*sizes)


def test_int_mm_needs_signed_bytes_and_strides_of_four():
    def codes(*shape):
        return ones(*shape, dtype=torch.int8)

    for a in (
        codes(8, 20).t(),
        codes(8, 20)[:, :17].t(),
        codes(17, 12)[:, :8],
        codes(17, 17)[:, 1::2],
    ):
        assert torch._int_mm(a, codes(8, 8)).unique().tolist() == [8]
    for a, b in [(codes(8, 18).t(), codes(8, 8)), (codes(17, 8), codes(8, 9)[:, :8])]:
        with refused("CUBLAS_STATUS_NOT_SUPPORTED"):
            torch._int_mm(a, b)
    with refused("expected scalar type Char but found Byte"):
        torch._int_mm(codes(17, 8).byte(), codes(8, 8))


def test_packed_weights_need_rows_and_int4_contiguous_ones():
    codes, x = ones(16, 32, dtype=torch.uint8), ones(2, 64, dtype=torch.bfloat16)
    tiles, scales = torch._convert_weight_to_int4pack(codes, 2), x.new_ones(2, 16, 2)
    assert torch._weight_int4pack_mm(x, tiles, 32, scales).unique().tolist() == [-416]
    with refused(r"in\.is_contiguous"):
        torch._convert_weight_to_int4pack(codes[::2], 2)
    with refused(r"A\.is_contiguous"):
        torch._weight_int4pack_mm(x[:1].expand(2, 64), tiles, 32, scales)
    with refused(r"B\.is_contiguous"):
        torch._weight_int4pack_mm(x, tiles.transpose(0, 1), 32, scales)
    with refused("invalid argument", torch.AcceleratorError):
        torch._weight_int4pack_mm(x[:0], tiles, 32, scales)
    with refused("invalid argument", torch.AcceleratorError):
        torch._weight_int8pack_mm(x[:0], ones(16, 64, dtype=torch.int8), x.new_ones(16))


def test_a_plain_product_takes_no_float8():
    x = ones(16, 16, dtype=torch.float8_e4m3fn)
    with refused("\"addmm_cuda\" not implemented for 'Float8_e4m3fn'", NotImplementedError):
        F.linear(x, x)


@pytest.mark.skipif(CAPABILITY < (8, 9), reason="The card has no float8")
def test_the_dtypes_of_a_scaled_result():
    x = ones(16, 16, dtype=torch.float8_e4m3fn)

    def product(dtype, bias=torch.float16, b=x, scales=((), ())):
        scale_a, scale_b = (ones(*shape) for shape in scales)
        return torch._scaled_mm(x, b.t(), scale_a, scale_b, ones(16, dtype=bias), out_dtype=dtype)

    by_row = ((16, 1), (1, 16))
    assert product(torch.float16, scales=by_row).unique().tolist() == [17]
    assert product(None).dtype == x.dtype
    assert product(torch.float8_e5m2, b=x.to(torch.float8_e5m2)).dtype == torch.float8_e5m2
    with refused("Bias must be BFloat16 to compute BFloat16 output, but got Half"):
        product(torch.bfloat16)
    with refused("Bias must be Float16 to compute Half output, but got BFloat16"):
        product(torch.float16, torch.bfloat16)
    with refused("CUBLAS_STATUS_NOT_SUPPORTED"):
        product(torch.float8_e5m2)
    with refused("CUBLAS_STATUS_INVALID_VALUE"):
        product(None, scales=by_row)


def test_scaled_mm():
    def product(k, n, dtype=torch.float8_e4m3fn, **options):
        a, b = ones(3, k, dtype=dtype), ones(n, k, dtype=dtype).t()
        return torch._scaled_mm(a, b, ones(), ones(), out_dtype=torch.float32, **options)

    if CAPABILITY < (8, 9):
        with refused("compute capability >= 9.0 or 8.9"):
            product(16, 16)
        return
    assert product(32, 16).unique().tolist() == [32]
    with refused("trailing dimension of mat1 to be divisible by 16"):
        product(8, 16)
    with refused("must be divisible by 16"):
        product(16, 8)
    with refused("two Float8_e5m2", ValueError):
        product(16, 16, torch.float8_e5m2)
    with refused("Bias is not supported"):
        product(16, 16, bias=ones(16, dtype=torch.bfloat16))


def labels(*shape):
    return torch.zeros(shape, dtype=torch.int64, device="cuda")


NONDETERMINISTIC = {
    "avg_pool3d": lambda x: F.avg_pool3d(x[None], 2),
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x, 3),
    "adaptive_avg_pool3d": lambda x: F.adaptive_avg_pool3d(x, 3),
    "adaptive_max_pool2d": lambda x: F.adaptive_max_pool2d(x, 3),
    "fractional_max_pool2d": lambda x: F.fractional_max_pool2d(x, 2, output_size=2),
    "fractional_max_pool3d": lambda x: F.fractional_max_pool3d(x, 2, output_size=2),
    "max_unpooling2d": lambda x: F.max_unpool2d(x, labels(*x.shape), 2),
    "upsample_linear1d": lambda x: F.interpolate(x[0], scale_factor=2, mode="linear"),
    "upsample_bicubic2d": lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"),
    "reflection_pad1d": lambda x: F.pad(x[0], (1, 1), "reflect"),
    "nll_loss2d": lambda x: F.cross_entropy(x, labels(4, 4, 4)),
    "ctc_loss": lambda x: F.ctc_loss(x[0].log_softmax(2), labels(4, 1) + 1, [4] * 4, [1] * 4),
    "embedding_bag": lambda x: F.embedding_bag(labels(2, 2), x[0, 0], mode="max"),
    "put_": lambda x: x.put(labels(1), ones(1), accumulate=True),
    "index_reduce": lambda x: x.index_reduce(0, labels(4), x, "prod"),
    "histc": lambda x: x.detach().histc(),
    "bincount": lambda x: labels(3).bincount(ones(3)),
    "median": lambda x: x.median(0).values,
    "grid_sampler_2d": lambda x: F.grid_sample(x, ones(4, 1, 1, 2), align_corners=False),
    "scatter_reduce": lambda x: x.scatter_reduce(0, labels(1, 1, 1, 1), x, "prod"),
}


@pytest.mark.parametrize("kernel", NONDETERMINISTIC)
def test_deterministic_mode_refuses_or_warns(kernel, deterministic):
    def run():
        result = NONDETERMINISTIC[kernel](ones(4, 4, 4, 4, grad=True))
        if result.requires_grad:
            result.sum().backward()

    with refused(f"{kernel}.* does not have a deterministic implementation"):
        run()
    torch.use_deterministic_algorithms(True, warn_only=True)
    with pytest.warns(UserWarning, match="does not have a deterministic implementation"):
        run()


def test_deterministic_mode_lets_the_rest_pass(deterministic):
    x = ones(2, 3, 4, 4, grad=True)
    scaled = F.interpolate(F.pad(x, (1,) * 4, "replicate"), scale_factor=2, mode="bilinear")
    pooled = F.adaptive_avg_pool2d(scaled, 1).flatten(1)
    F.cross_entropy(pooled.cumsum(1), labels(2)).backward()
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("name", ["fft", "ifft2", "rfft", "rfftn", "irfft", "hfft2", "ihfft"])
def test_half_ffts(name):
    function, x = getattr(torch.fft, name), torch.randn(4, 9 if name in ("irfft", "hfft2") else 8)
    given, exact = x.half().cuda().requires_grad_(), x.half().float().requires_grad_()
    got, wanted = function(given), function(exact)
    assert got.dtype == (torch.complex32 if wanted.is_complex() else torch.float16)
    assert_close(got.cpu().to(wanted.dtype), wanted, atol=1e-2, rtol=2e-3)
    got.to(wanted.dtype).abs().sum().backward(), wanted.abs().sum().backward()
    assert_close(given.grad.cpu().float(), exact.grad, atol=5e-2, rtol=1e-2)
    with refused("powers of two"):
        function(given[:, :7])


def test_a_half_fft_goes_by_the_length_that_is_asked_for():
    assert torch.fft.rfft(ones(7, dtype=torch.float16), n=8).shape == (5,)
    with refused(r"signal size of\[9\]"):
        torch.fft.rfft(ones(8, dtype=torch.float16), n=9)


@pytest.mark.parametrize(
    "name", ["acos", "asinh", "cos", "exp", "log", "rsqrt", "sigmoid", "sqrt", "tanh", "angle"]
)
def test_complex32(name):
    x = torch.randn(33, dtype=torch.complex64).to(torch.complex32)
    wanted = getattr(torch, name)(x.to(torch.complex64))
    assert_close(
        getattr(torch, name)(x.cuda()).cpu().to(wanted.dtype), wanted, atol=1e-3, rtol=1e-3
    )


def test_other_dtypes_that_the_cpu_lacks():
    assert torch.tensor([True, False]).cuda().abs().tolist() == [True, False]
    x = torch.tensor([1 + 2j, complex(0, torch.nan), complex(torch.nan, 1), 3j])
    assert x.cuda().nansum().item() == 1 + 5j


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_cudnns_recurrent_layers(kind):
    layer = kind(3, 3).cuda()

    def second_gradient():
        x = ones(2, 1, 3, grad=True)
        (slope,) = torch.autograd.grad(layer(x)[0].sum(), x, create_graph=True)
        assert slope.isfinite().all()
        return torch.autograd.grad(slope.square().sum(), layer.weight_hh_l0)

    with refused("Double backwards is not supported for CuDNN RNNs", NotImplementedError):
        second_gradient()
    output, _ = layer.eval()(nn.utils.rnn.pack_sequence([ones(2, 3)]))
    assert torch.autograd.grad(output.data.sum(), output.data)[0].all()
    with refused("cudnn RNN backward can only be called in training mode"):
        output.data.sum().backward()
    with torch.backends.cudnn.flags(enabled=False):
        assert second_gradient()[0].any()


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_autocast_runs_cudnns_layers_in_float16(kind, mode):
    layer, x = kind(3, 3).cuda(), ones(2, 1, 3)
    with mode(), torch.autocast("cuda", torch.bfloat16):
        output, state = layer(x)
        assert output.dtype == state[0].dtype == torch.float16
        assert layer(nn.utils.rnn.pack_sequence([x[:, 0]]))[0].data.dtype == torch.float16
        with torch.backends.cudnn.flags(enabled=False):
            assert layer(x)[0].dtype != torch.float16
    assert_close(output.float(), layer(x)[0], atol=5e-3, rtol=0)
    if output.requires_grad:
        output.sum().backward()
        assert layer.weight_ih_l0.grad.any()


def test_running_out_of_memory():
    total = torch.cuda.get_device_properties(0).total_memory
    words = r"(?s)^CUDA out of memory\. Tried to allocate .* GPU 0 has a total capacity .*--dry-run"
    with pytest.raises(torch.OutOfMemoryError, match=words):
        torch.empty(2**40 + total, dtype=torch.uint8, device="cuda")


def test_a_pointwise_op_refuses_a_dtype_even_with_no_elements():
    with refused("bessel_j0_cuda", NotImplementedError):
        torch.special.bessel_j0(ones(1, 0, 3, dtype=torch.float16))


def test_a_direct_call_of_flash_attention():
    def attend(features):
        x = ones(1, 1, 2, features, dtype=torch.float16)
        return torch.ops.aten._scaled_dot_product_flash_attention(x, x, x)[0]

    if CAPABILITY < (8, 0):
        with refused("only supports Ampere GPUs"):
            attend(8)
        return
    assert attend(8).unique().tolist() == [1]
    for features, words in [(12, "multiple of 8"), (264, "at most 256")]:
        with refused(words):
            attend(features)


# Each op in a form that waits for the device on CUDA, and in one that does not.
WAITS = {
    "masked_fill": (
        lambda x: x.masked_fill(x > 0, x[0]),
        lambda x: x.masked_fill(x > 0, torch.tensor(1)),
    ),
    "masked_fill_": (lambda x: x.masked_fill_(x > 0, x.sum()), lambda x: x.masked_fill_(x > 0, 1)),
    "searchsorted": (
        lambda x: torch.searchsorted(x, x, sorter=x.argsort()),
        lambda x: torch.searchsorted(x, x),
    ),
    "isin": (lambda x: torch.isin(x, x), lambda x: torch.isin(x, x[:4])),
}


@pytest.mark.parametrize("name", WAITS)
def test_what_waits_on_cuda_cannot_be_captured(name):
    (waits, goes_on), x = WAITS[name], ones(16)
    assert waits(x).shape == (16,)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        goes_on(x)
    with pytest.raises(RuntimeError, match="captur"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        waits(x)


def test_the_usual_calls_of_common_ops_do_not_enter_a_rule():
    x, entered = ones(2, 5, 4, 8), []
    heads, weight, mask = x.transpose(1, 2), ones(8), ones(5, 5, dtype=torch.bool)
    sys.setprofile(lambda frame, event, _: entered.append((event, frame.f_code.co_name)))
    try:
        F.layer_norm(x, [8], weight)
        F.scaled_dot_product_attention(heads, heads, heads, mask)
        F.scaled_dot_product_attention(heads.contiguous(), heads, heads)
    finally:
        sys.setprofile(None)
    assert ("call", "_norm") not in entered
    assert entered.count(("call", "_as_if_efficient")) == 1
