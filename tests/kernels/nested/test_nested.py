"""Nested tensors, strided and jagged, and the transformer modules that make them."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from support import INTEGERS, assert_same, check_against_cpu, sample

pytestmark = pytest.mark.filterwarnings("ignore:.*(prototype stage|enable_nested_tensor)")

LENGTHS = [5, 70, 0, 1, 33]


def sequences(width=16, lengths=LENGTHS):
    return [sample(length, width, seed=length) for length in lengths]


def padding_mask(lengths=LENGTHS, room=72):
    return torch.arange(room) >= torch.tensor(lengths)[:, None]


def check_module(module, call):
    module = module.eval()
    with torch.no_grad():
        result = call(copy.deepcopy(module).mapdev(), "mapdev")
        assert_same(result, call(module, "cpu"), rtol=1e-4, atol=1e-5)
    return result


@pytest.mark.parametrize("activation", ["relu", "gelu"])
@pytest.mark.parametrize("norm", [None, nn.LayerNorm(16)], ids=["plain", "norm"])
def test_an_encoder_skips_the_padding(activation, norm):
    layer = nn.TransformerEncoderLayer(16, 4, 24, activation=activation, batch_first=True)
    x, mask = sample(5, 72, 16), padding_mask()
    out = check_module(
        nn.TransformerEncoder(layer, 2, norm),
        lambda encoder, device: encoder(x.to(device), src_key_padding_mask=mask.to(device)),
    )
    assert not out.cpu()[mask].any()


def test_an_encoder_computes_a_mask_with_holes_densely():
    layer = nn.TransformerEncoderLayer(16, 4, 24, batch_first=True)
    x, mask = sample(2, 9, 16), padding_mask([7, 4], 9).roll(3, 1)
    check_module(
        nn.TransformerEncoder(layer, 1),
        lambda encoder, device: encoder(x.to(device), src_key_padding_mask=mask.to(device)),
    )


def test_a_whole_transformer():
    def call(model, device):
        mask = padding_mask([9, 4], 9).to(device)
        source, target = sample(2, 9, 16).to(device), sample(2, 3, 16).to(device)
        return model(source, target, src_key_padding_mask=mask, memory_key_padding_mask=mask)

    check_module(nn.Transformer(16, 2, 1, 1, 24, batch_first=True), call)


@pytest.mark.parametrize(("weights", "average"), [(False, False), (True, False), (True, True)])
def test_attention_within_each_sequence(weights, average):
    def call(attention, device):
        x = torch.nested.nested_tensor(sequences(lengths=[5, 20, 1]), device=device)
        out, scores = attention(x, x, x, need_weights=weights, average_attn_weights=average)
        return out.unbind(), scores

    check_module(nn.MultiheadAttention(16, 4, batch_first=True), call)


def test_strided_tensors_move_pad_and_unbind():
    parts = [sample(2, 3), sample(4, 1), sample(0, 5)]
    on_host = torch.nested.nested_tensor(parts)
    x = on_host.to("mapdev:1")
    assert_same([x.unbind(), x.to("mapdev:0").unbind()], [parts, parts])
    torch.testing.assert_close(x.cpu().unbind(), tuple(parts))
    assert "mapdev:1" in str(x)
    assert_same(x.transpose(1, 2).to_padded_tensor(-1), on_host.to_padded_tensor(-1).mT)
    assert_same(x.to_padded_tensor(2, (4, 5, 6))[:3], on_host.to_padded_tensor(2, (3, 5, 6)))
    with pytest.raises(RuntimeError, match="Truncation is not supported"):
        x.to_padded_tensor(0, (3, 3, 5))


@pytest.mark.parametrize("sizes", [[[3, 4], [1, 1]], [[-1, 4], [1, 1]], [[1, 4]], [[1], [1]]])
def test_components_must_fit_the_padded_tensor(sizes):
    with pytest.raises(RuntimeError):
        torch._nested_from_padded(torch.ones(2, 2, 4, device="mapdev"), torch.tensor(sizes))


@pytest.mark.cpu_operands
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged], ids=str)
def test_layers_have_gradients(layout):
    def run(parts, weight, scale, shift):
        x = torch.nested.as_nested_tensor(parts, layout=layout)
        x = F.gelu(F.linear(F.layer_norm(x, [16], scale, shift), weight))
        heads = x.reshape(3, -1, 2, 8).transpose(1, 2)
        heads = heads if layout == torch.jagged else heads.contiguous()
        attended = F.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2)
        return torch.nested.to_padded_tensor(attended.contiguous(), 0, (3, 9, 2, 8))

    parts = [part.requires_grad_() for part in sequences(lengths=[5, 9, 1])]
    parameters = [sample(16, 16) / 4, sample(16, seed=1), sample(16, seed=2)]
    check_against_cpu(run, parts, *(p.requires_grad_() for p in parameters), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64, torch.bool], ids=str)
def test_jagged_reductions_and_padding(dtype):
    def run(values, offsets):
        x = torch.nested.nested_tensor_from_jagged(values, offsets)
        padded = torch.nested.to_padded_tensor(x, 1)
        cut = torch.ops.aten._jagged_to_padded_dense_forward(values, [offsets], [4])
        back = torch.ops.aten._padded_dense_to_jagged_forward(padded, [offsets])
        return padded, cut, back, x.amin(1)

    offsets = torch.randint(1, 40, (300,)).cumsum(0)
    offsets = F.pad(offsets, (1, 0))
    check_against_cpu(run, sample(33, int(offsets[-1]), dtype=dtype).t(), offsets)


@pytest.mark.parametrize(
    ("offsets", "error", "message"),
    [
        ([0, 5, 4], IndexError, "not in order"),
        ([-1, 1, 4], IndexError, "not in order"),
        ([0, 1, 3], RuntimeError, "final offset should match"),
        ([0, 0, 4], RuntimeError, "batch item of length 4"),
        ([0, 1, 2, 4], RuntimeError, "does not hold 3 sequences"),
    ],
)
def test_jagged_offsets_are_checked(offsets, error, message):
    padded, offsets = torch.ones(2, 3, device="mapdev"), torch.tensor(offsets, device="mapdev")
    with pytest.raises(error, match=message):
        torch.ops.aten._padded_dense_to_jagged_forward(padded, [offsets], 4).cpu()


def test_an_empty_batch_is_refused():
    padded, mask = torch.ones(0, 3, 4, device="mapdev"), torch.ones(0, 3, device="mapdev").bool()
    with pytest.raises(RuntimeError, match="empty batch"):
        torch._nested_tensor_from_mask(padded, mask)


def test_the_offsets_of_a_view_must_be_on_the_host():
    buffer, ones = torch.ones(2, device="mapdev"), torch.ones(2, 1, dtype=torch.long)
    with pytest.raises(RuntimeError, match="must be on the CPU"):
        torch._nested_view_from_buffer(buffer, ones, ones, torch.arange(2, device="mapdev"))


@pytest.mark.parametrize(
    ("shapes", "dense"),
    [([(2,), (5,)], (2, 1)), ([(2, 3), (5, 3)], (2, 1, 3)), ([(3, 2, 4), (3, 5, 1)], (3, 1, 1))],
)
@pytest.mark.cpu_operands  # A nested tensor's sizes are on the host.
def test_a_dense_operand_broadcasts_as_on_cuda(shapes, dense):
    parts, other = [sample(*shape) for shape in shapes], sample(*dense, seed=1)
    others = other if len(dense) > len(shapes[0]) else [other] * 2
    x, y = torch.nested.nested_tensor(parts, device="mapdev"), other.to("mapdev")
    assert_same(x.add(y, alpha=2).unbind(), [a + 2 * b for a, b in zip(parts, others, strict=True)])
    assert_same((x * y).unbind(), [a * b for a, b in zip(parts, others, strict=True)])


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_a_jagged_extreme_of_integers_ignores_the_padding(dtype):
    limits = torch.iinfo(dtype)
    parts = [torch.tensor(it, dtype=dtype) for it in ([limits.min], [limits.max], [1, 2, 3])]
    x = torch.nested.nested_tensor(parts, layout=torch.jagged, device="mapdev")
    assert_same([x.amax(1), x.amin(1)], [torch.stack([f(it) for it in parts]) for f in (max, min)])


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.cpu_operands  # A nested tensor's sizes are on the host.
def test_cudas_attention_ops_take_nested_tensors(is_causal):
    def run(attend, parts):
        leaves = [[it.detach().requires_grad_() for it in tensors] for tensors in parts]
        results = attend(*leaves)
        loss = sum(it.float().square().sum() for it in results)
        return results, torch.autograd.grad(loss, [it for tensors in leaves for it in tensors])

    def nested(tensors):
        return torch.nested.as_nested_tensor([it.transpose(0, 1) for it in tensors]).transpose(1, 2)

    def flash(*parts):
        op = torch.ops.aten._scaled_dot_product_flash_attention
        return op(*map(nested, parts), is_causal=is_causal)[0].unbind()

    def one_by_one(*parts):
        attend = F.scaled_dot_product_attention
        return [attend(*it, is_causal=is_causal) for it in zip(*parts, strict=True)]

    parts = [[sample(2, n, 8, seed=seed).half() for n in (5, 70, 1)] for seed in range(3)]
    moved = [[it.to("mapdev") for it in tensors] for tensors in parts]
    expected = run(one_by_one, parts)
    assert_same(run(flash, moved), expected, rtol=2e-2, atol=2e-2)
    op = torch.ops.aten._scaled_dot_product_efficient_attention
    result = op(*map(nested, moved), None, False, is_causal=is_causal)[0]
    assert_same(result.unbind(), expected[0], rtol=2e-2, atol=2e-3)


def test_projections_of_nested_sequences_are_padded_to_eight():
    parts, bias = sequences(12, [5, 10]), sample(12)
    x = torch.nested.nested_tensor(parts, device="mapdev")
    expected = torch.zeros(3, 2, 2, 16, 2)
    for i, part in enumerate(parts):
        expected[:, i, :, : len(part)] = (part + bias).view(-1, 3, 2, 2).permute(1, 2, 0, 3)
    expected[0] /= 2**0.5
    assert_same(torch._transform_bias_rescale_qkv(x, bias.to("mapdev"), 2), expected.unbind())


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.cpu_operands  # PyTorch keeps the longest length in a tensor on the host.
def test_jagged_attention_has_a_fused_kernel(is_causal):
    values, lengths = sample(30, 2, 16), [2, 1, 27]
    ours, theirs = values.to("mapdev").requires_grad_(), values.requires_grad_()
    offsets = torch.tensor([0, 2, 3, 30], device="mapdev")
    x = torch.nested.nested_tensor_from_jagged(ours, offsets).transpose(1, 2)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION):
        got = F.scaled_dot_product_attention(x, x, x, is_causal=is_causal).transpose(1, 2).values()
    each = [
        F.scaled_dot_product_attention(it, it, it, is_causal=is_causal)
        for it in theirs.transpose(0, 1).split(lengths, 1)
    ]
    expected = torch.cat(each, 1).transpose(0, 1)
    assert_same(got, expected)
    for result in (got, expected):
        result.square().sum().backward()
    assert_same(ours.grad, theirs.grad, rtol=1e-4, atol=1e-4)


@pytest.mark.cpu_operands
def test_jagged_attention_refuses_sequences_with_holes():
    dense, lengths = sample(3, 6, 2, 16).to("mapdev"), torch.tensor([3, 2, 4], device="mapdev")
    x = torch.nested.narrow(dense, 1, 0, lengths, layout=torch.jagged).transpose(1, 2)
    with pytest.raises(RuntimeError, match="No viable backend"):
        F.scaled_dot_product_attention(x, x, x)
