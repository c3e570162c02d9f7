"""Fused attention, against the CPU's plain formula in float64."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from support import FLOATS, assert_same, check_against_cpu, sample, to_device

FUSED = [SDPBackend.OVERRIDEABLE]


def attend(query, *others, **options):
    """Insists on the fused kernel on the device, and on the formula on the CPU."""
    with sdpa_kernel(FUSED if query.is_mapdev else SDPBackend.MATH):
        return F.scaled_dot_product_attention(query, *others, **options)


def inputs(queries, keys, features=8, values=8, heads=(2, 2), dtype=torch.float64):
    """Laid out as models make them: the heads of one position lie together."""
    shapes = [(queries, heads[0], features), (keys, heads[1], features), (keys, heads[1], values)]
    tensors = [sample(2, *shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes)]
    return [tensor.transpose(1, 2).requires_grad_() for tensor in tensors]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("sizes", [(1, 1), (1, 300), (50, 7, 3, 21), (49, 257), (600, 530, 5, 1)])
def test_values_and_gradients(sizes, causal):
    check_against_cpu(lambda *qkv: attend(*qkv, is_causal=causal, scale=0.4), *inputs(*sizes))


@pytest.mark.parametrize("dtype", FLOATS)
def test_each_dtype_is_as_accurate_as_its_rounding_allows(dtype):
    low = inputs(70, 300, 16, 16, dtype=dtype)
    upstream = sample(2, 2, 70, 16, dtype=dtype, seed=5)

    def results(tensors):
        out = attend(*tensors)
        return out, *torch.autograd.grad(out, tensors, upstream.to(out))

    exact = results([t.double() for t in low])
    for actual, expected in zip(results([to_device(t) for t in low]), exact, strict=True):
        error = (actual.cpu().double() - expected).norm() / expected.norm()
        assert actual.dtype == dtype
        assert error < torch.finfo(dtype).eps * (1 if dtype.itemsize == 2 else 8)


@pytest.mark.parametrize("shape", [(20, 300), (2, 1, 1, 300), (2, 2, 20, 1), (2, 2, 20, 300)])
@pytest.mark.parametrize("boolean", [False, True])
def test_masks_broadcast_and_may_hide_every_key(shape, boolean):
    mask = sample(*shape, dtype=torch.float64, seed=7)
    mask[0] = mask[..., : min(260, shape[-1] - 1)] = -torch.inf
    check_against_cpu(attend, *inputs(20, 300), mask > 0 if boolean else mask)


def test_a_row_that_a_finite_mask_hides_has_the_right_gradient():
    mask = torch.zeros(5, 300, dtype=torch.float64)
    mask[1] = torch.finfo(torch.float64).min
    check_against_cpu(attend, *inputs(5, 300), mask)


def test_transforms_and_unbatched_double_backward_use_the_formula():
    def loss(x):
        return F.scaled_dot_product_attention(x, x, x).square().sum()

    def transforms(x):
        with sdpa_kernel([*FUSED, SDPBackend.MATH] if x.is_mapdev else SDPBackend.MATH):
            # From 2.14 on, PyTorch gives three dimensions a fourth before it asks any device.
            unbatched = x[0, 0] if torch.__version__ < "2.14" else x[0, 0, 0]
            unbatched = unbatched.clone().requires_grad_()
            (slope,) = torch.autograd.grad(loss(unbatched), unbatched, create_graph=True)
            return (
                torch.func.vmap(torch.func.grad(loss))(x),
                torch.func.jvp(loss, (x[0],), (x[1],)),
                torch.autograd.grad(slope.sum(), unbatched),
            )

    check_against_cpu(transforms, sample(2, 1, 2, 5, 4, dtype=torch.float64))


@pytest.mark.parametrize("is_causal", [False, True])
def test_the_cpus_own_op(is_causal):
    def flash(query, key, value, mask):
        op = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return op(query, key, value, 0.0, is_causal, attn_mask=mask, scale=0.3)

    tensors = [
        sample(2, 3, rows, 8, seed=seed).requires_grad_() for seed, rows in enumerate((5, 7, 7))
    ]
    check_against_cpu(flash, *tensors, sample(5, 7))
    check_against_cpu(flash, *(it.detach()[:0] for it in tensors), sample(5, 7))
    # Compiled code counts on the strides of the gradients.
    tensors = [it.detach().to("mapdev").requires_grad_() for it in tensors]
    result, _ = flash(*tensors, sample(5, 7).to("mapdev"))
    assert all(
        it.transpose(1, 2).is_contiguous() for it in torch.autograd.grad(result.sum(), tensors)
    )


def test_a_mask_and_is_causal_both_apply():
    def masked(query, key, value):
        mask = sample(9, 11, seed=4).to(query)
        if query.is_mapdev:
            return attend(query, key, value, attn_mask=mask, is_causal=True)
        return attend(query, key, value, attn_mask=mask + torch.full((9, 11), -torch.inf).triu(1))

    check_against_cpu(masked, *inputs(9, 11))


def test_grouped_queries_and_unbatched_inputs():
    check_against_cpu(lambda *qkv: attend(*qkv, enable_gqa=True), *inputs(9, 11, heads=(6, 2)))
    check_against_cpu(lambda q, k, v: attend(q[0], k[0], v[0]), *inputs(9, 11, values=3))


def test_a_nan_reaches_its_own_row_alone():
    query, key, value = (t.detach() for t in inputs(5, 300))
    query[0, 0, 2, 0] = torch.nan
    check_against_cpu(attend, query, key, value)


def test_a_nan_query_is_not_lost_among_few_keys():
    query, key, value = (t.detach().to("mapdev") for t in inputs(5, 3))
    query[0, 0, 2, 0] = torch.nan
    lost = F.scaled_dot_product_attention(query, key, value).isnan().cpu()
    assert lost[0, 0, 2].all()
    assert lost.sum() == value.size(-1)


def test_what_the_kernel_cannot_take_goes_to_the_formula():
    mask = sample(5, 6, dtype=torch.float64).requires_grad_()
    check_against_cpu(F.scaled_dot_product_attention, *inputs(5, 6), mask)
    check_against_cpu(
        lambda q, k, v: F.scaled_dot_product_attention(q, k[:1], v[:1]), *inputs(5, 6)
    )
    with pytest.raises(RuntimeError, match="the mask requires a gradient"):
        attend(*map(to_device, [*inputs(5, 6), mask]))


def test_dropout_uses_one_mask_in_both_passes():
    query, key, value = inputs(60, 300)
    on_device = [to_device(t) for t in (query, key, value)]

    def attend_with_dropout(values):
        torch.manual_seed(3)
        return attend(*on_device[:2], values, dropout_p=0.25)

    # With the identity for values, the output is the matrix of weights, and shows the mask.
    identity = torch.eye(300, dtype=torch.float64).expand(2, 2, 300, 300)
    kept = attend_with_dropout(to_device(identity)).cpu() != 0
    assert kept.double().mean().item() == pytest.approx(0.75, abs=0.01)
    assert len(kept.flatten(0, 2).unique(dim=0)) == 2 * 2 * 60
    assert not torch.equal(kept[..., :44], kept[..., 256:])

    expected = ((query @ key.mT / 8**0.5).softmax(-1) * kept / 0.75) @ value
    actual = attend_with_dropout(on_device[2])
    assert_same(
        [actual, torch.autograd.grad(actual.square().sum(), on_device)],
        [expected, torch.autograd.grad(expected.square().sum(), [query, key, value])],
    )
    assert not attend(*on_device, dropout_p=1.0).any()


def test_the_score_matrix_is_never_held():
    x = torch.randn(1, 1, 4096, 8, device="mapdev", requires_grad=True)
    torch.mapdev.reset_peak_memory_stats()
    before = torch.mapdev.memory_allocated()
    F.scaled_dot_product_attention(x, x, x, dropout_p=0.1, is_causal=True).sum().backward()
    assert torch.mapdev.max_memory_allocated() - before < 8 * x.nbytes < 4096 * 4096


def test_bits_do_not_depend_on_the_threads(set_threads):
    tensors = [to_device(t) for t in inputs(200, 300, 32, 32, (4, 2), torch.float32)]
    results = []
    for threads in (1, 2, 5):
        set_threads(threads)
        torch.manual_seed(0)
        out = attend(*tensors, dropout_p=0.1, enable_gqa=True)
        results.append([t.cpu() for t in (out, *torch.autograd.grad(out.sum(), tensors))])
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)


def test_the_choice_of_backend_can_be_asked_for():
    x = to_device(sample(1, 2, 3, 4))
    assert torch._fused_sdp_choice(x, x, x) == int(SDPBackend.OVERRIDEABLE)
    assert torch._fused_sdp_choice(x[0, 0], x[0, 0], x[0, 0]) == int(SDPBackend.MATH)


def test_an_undefined_gradient_gives_no_gradients():
    class DropGradient(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())
        backward = staticmethod(lambda context, grad: None)

    query = to_device(sample(1, 2, 3, 8).requires_grad_())
    DropGradient.apply(attend(query, query, query)).sum().backward()
    assert query.grad is None
