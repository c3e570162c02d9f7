"""Which backend takes which call, by sdp_utils.cpp."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from mapdevice.disguise.cards import GPU

BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
}
IS_2_14 = torch.__version__ >= "2.14.0a0"

# What differs from a plain call in float16, and the backends that take it on an A100.
CALLS = [
    ({}, "flash efficient cudnn"),
    ({"dtype": torch.float32}, "efficient"),
    ({"dtype": torch.float64}, ""),
    ({"mask": True}, "efficient cudnn"),
    ({"head": 12}, "flash"),
    ({"head": 264}, "efficient"),
    ({"keys": 8, "is_causal": True}, "efficient cudnn"),
    ({"key_heads": 2}, "flash cudnn efficient" if IS_2_14 else "flash cudnn"),
    ({"step": 2}, ""),
]


def arguments(dtype=torch.float16, mask=False, head=16, keys=4, key_heads=4, step=1, **options):
    shapes = [(2, 4, 4, head * step), *[(2, key_heads, keys, head * step)] * 2]
    tensors = [torch.randn(shape, device="cuda", dtype=dtype)[..., ::step] for shape in shapes]
    mask = torch.ones(4, keys, dtype=torch.bool, device="cuda").tril() if mask else None
    return *tensors, mask, 0.0, options.get("is_causal", False), key_heads != 4


def attend(query, key, value, mask, dropout, is_causal, enable_gqa):
    return F.scaled_dot_product_attention(
        query, key, value, mask, dropout, is_causal, enable_gqa=enable_gqa
    )


@pytest.mark.parametrize(("changes", "takers"), CALLS, ids=str)
@pytest.mark.parametrize("name", BACKENDS)
def test_a_backend_alone(name, changes, takers):
    given = arguments(**changes)
    is_taken = name in takers and (name == "efficient" or GPU.capability >= (8, 0))
    can_use = getattr(torch.backends.cuda, f"can_use_{name}_attention")
    assert can_use(torch.backends.cuda.SDPAParams(*given)) == is_taken
    wanted = attend(*(it.cpu() if isinstance(it, torch.Tensor) else it for it in given))
    with sdpa_kernel(BACKENDS[name]):
        if is_taken:
            torch.testing.assert_close(attend(*given).cpu(), wanted, atol=1e-2, rtol=1e-2)
        else:
            with pytest.raises(RuntimeError, match=r"(?s)No available kernel.*card's rule"):
                attend(*given)


def test_what_only_cudnn_objects_to():
    def can_use(*given):
        return torch.backends.cuda.can_use_cudnn_attention(torch.backends.cuda.SDPAParams(*given))

    query, key, value, mask, *_ = arguments(mask=True)
    assert can_use(query, key, value, mask, 0.1, False, False) == (GPU.capability >= (8, 0))
    assert not can_use(query, key, value, mask[None], 0.0, False, False)
    assert not can_use(query[:, :, :1], key, value, None, 0.1, False, False)
    assert not can_use(*arguments(key_heads=3))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_the_efficient_backend_puts_the_heads_inside(mode):
    given = arguments(torch.float32)
    for function in (attend, torch.compile(attend, backend="aot_eager", fullgraph=True)):
        with mode():
            result = function(*given)
        assert result.stride() == (256, 16, 64, 1)
        torch.testing.assert_close(
            result.cpu(), attend(*(it.cpu() for it in given[:3]), *given[3:])
        )
    assert attend(*arguments()).is_contiguous() == (GPU.capability >= (8, 0))


def test_the_efficient_backend_keeps_no_copy_of_the_query():
    query = torch.randn(2, 4, 128, 64, device="cuda", requires_grad=True)
    before = torch.cuda.memory_allocated()
    result = F.scaled_dot_product_attention(query, query, query)
    assert torch.cuda.memory_allocated() - before < 1.1 * result.nbytes


def test_the_efficient_backend_takes_a_learned_mask_beside_is_causal():
    query, mask = torch.randn(2, 4, 5, 8), torch.randn(1, 4, 5, 5, requires_grad=True)
    future = torch.full((5, 5), -torch.inf).triu(1)
    expected = F.scaled_dot_product_attention(query, query, query, mask + future)
    result = F.scaled_dot_product_attention(*[query.cuda()] * 3, mask.cuda(), is_causal=True)
    assert result.transpose(1, 2).is_contiguous()
    torch.testing.assert_close(result.cpu(), expected)
    torch.testing.assert_close(*(torch.autograd.grad(it.sum(), mask) for it in (result, expected)))


def test_the_efficient_backend_fails_on_calls_that_it_has_accepted():
    query, key, value, *_ = arguments(torch.float32)
    column = torch.zeros(2, 1, 4, 1, device="cuda")
    with pytest.raises(RuntimeError, match="last dimension must be contiguous"):
        F.scaled_dot_product_attention(query, key, value, column)
    with sdpa_kernel(SDPBackend.MATH):
        F.scaled_dot_product_attention(query, key, value, column)
    sliced = arguments(head=20)[0][..., :16]
    with sdpa_kernel(BACKENDS["efficient"]), pytest.raises(RuntimeError, match="query is not corr"):
        F.scaled_dot_product_attention(sliced, sliced, sliced)
    with sdpa_kernel(BACKENDS["efficient"]), pytest.raises(RuntimeError, match="dtype for bias"):
        F.scaled_dot_product_attention(*arguments()[:3], torch.zeros(4, 4, device="cuda"))


@pytest.mark.skipif(GPU.capability < (8, 0), reason="The card has only one of the three")
@pytest.mark.parametrize(
    ("name", "changes", "bias", "words"),
    [
        ("flash", {"step": 2}, None, "must have contiguous last dimension"),
        ("efficient", {"step": 2}, None, "query: last dimension must be contiguous"),
        ("efficient", {"head": 12}, None, "query is not correctly aligned"),
        ("efficient", {"keys": 8}, (4, 8), "Bias expected in BMHK format"),
        ("efficient", {}, (2, 4, 4, 4), "attn_bias is not correctly aligned"),
        ("cudnn", {"step": 2}, None, "The stride for the last dimension"),
        ("cudnn", {"head": 12}, None, "hidden_dim should be multiple of 8"),
    ],
)
def test_a_direct_call_is_not_padded_or_copied(name, changes, bias, words):
    query, key, value, *_ = arguments(**changes)
    rest = () if name == "flash" else (bias and query.new_zeros(bias), True)
    with pytest.raises(RuntimeError, match=words):
        getattr(torch.ops.aten, f"_scaled_dot_product_{name}_attention")(query, key, value, *rest)


def test_a_mask_may_need_a_gradient():
    query, key, value, *_ = arguments()
    mask = torch.zeros(4, 4, dtype=torch.float16, device="cuda", requires_grad=True)
    with sdpa_kernel(BACKENDS["efficient"]):
        F.scaled_dot_product_attention(query, key, value, mask).sum().backward()
    assert mask.grad.any()


def test_the_batch_size_may_be_symbolic():
    compiled = torch.compile(F.scaled_dot_product_attention, backend="aot_eager", dynamic=True)
    for dtype in (torch.float16, torch.float32):
        given = arguments(dtype)[:3]
        torch.testing.assert_close(compiled(*given), F.scaled_dot_product_attention(*given))


def test_doubles_have_a_second_gradient():
    x = torch.randn(1, 1, 3, 4, device="cuda", dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: F.scaled_dot_product_attention(x, x, x), x)


@pytest.mark.skipif(not GPU.card, reason="Memory is counted as CUDA's only with a card")
def test_the_scores_are_held_where_no_backend_fuses():
    def holds_scores(dtype):
        x = torch.randn(1, 1, 1024, 8, device="cuda", dtype=dtype, requires_grad=True)
        before = torch.cuda.memory_allocated()
        result = F.scaled_dot_product_attention(x, x, x)  # noqa: F841
        return torch.cuda.memory_allocated() - before >= 4 * 1024**2

    holds_scores(torch.float64)  # For cuBLAS's workspace.
    assert not holds_scores(torch.float16)
    assert holds_scores(torch.bfloat16) == (GPU.capability < (8, 0))


def test_jagged_tensors_get_flash_attention_where_the_card_has_it():
    values = torch.ones(5, 2, 8, device="cuda", dtype=torch.float16)
    offsets = torch.tensor([0, 2, 5], device="cuda")
    x = torch.nested.nested_tensor_from_jagged(values, offsets).transpose(1, 2)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        if GPU.capability >= (8, 0):
            assert F.scaled_dot_product_attention(x, x, x).values().eq(1).all()
        else:
            with pytest.raises(RuntimeError, match="No viable backend"):
                F.scaled_dot_product_attention(x, x, x)
