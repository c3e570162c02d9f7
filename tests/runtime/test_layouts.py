"""Calls every op that the CPU has a sparse, nested, quantized or MKLDNN kernel for.

On mapdev each gives the CPU's result, or raises an error that names the op and the layout.
"""

import functools
import itertools

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from mapdevice_tools._ops import load_ops
from support import sample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DENSE = sample(4, 4).clamp(-0.9, 0.9) * (sample(4, 4, seed=1) > -0.3)
INDICES = torch.tensor([[0, 3], [2, 1]])
# By layout in ops.yaml: the CPU's dispatch key, the name in messages, and how to make a tensor.
LAYOUTS = {
    "sparse_coo": ("SparseCPU", "sparse_coo", torch.Tensor.to_sparse),
    "sparse_compressed": ("SparseCsrCPU", "sparse_csr", torch.Tensor.to_sparse_csr),
    "nested": ("NestedTensorCPU", "nested", lambda x: torch.nested.nested_tensor([x, x[:3]])),
}
BY_TYPE = {
    "int": 1,
    "float": 0.5,
    "number": 2,
    "bool": False,
    "str": "sum",
    "List[int]": [1],
    "List[bool]": [True, True],
}
BY_NAME = {
    "index": INDICES[0],
    "vec": DENSE[0],
    "blocksize": [2, 2],
    "size": [4, 4],
    "dims": [1, 0],
    "sparse_dim": 2,
    "dense_dim": None,
    "normalized_shape": [4],
    "split_sizes": [1, 3],
    "dim": -1,
}
# The CPU does not check the arguments of most of these, and may crash on a guess.
BEYOND_GUESSING = {
    "_native_multi_head_attention",
    "_transform_bias_rescale_qkv",
    "_transformer_encoder_layer_fwd",
    "_nested_tensor_softmax_with_shape",
    "_nested_select_backward",
    "_nested_sum_backward",
    "_sparse_sum_backward",
    "native_layer_norm_backward",
    "value_selecting_reduction_backward",
    "_pin_memory",
    "is_pinned",
    # The guesses are a singular matrix, and a negative dimension that the CPU gets wrong.
    "triangular_solve.X",
    "_sparse_softmax_backward_data",
    "_sparse_log_softmax_backward_data",
}


@functools.cache
def ops_for(key):
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return sorted(name for name in names if name.startswith("aten::") and "_test_" not in name)


def look_up(name):
    packet, _, overload = name.removeprefix("aten::").partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def fit(value, kind):
    if kind == "List[Tensor]":
        return [value, value]
    return [value] if "List" in kind and isinstance(value, int) else value


def guesses(op, special):
    """Arguments that may suit `op`, with `special` tensors in some places and dense in the rest."""
    arguments = [a for a in op._schema.arguments if not a.has_default_value()]
    tensors = [a.name for a in arguments if "Tensor" in str(a.type) and a.name not in BY_NAME]
    for choice in itertools.islice(itertools.product([special, DENSE], repeat=len(tensors)), 16):
        known = BY_NAME | dict(zip(tensors, choice, strict=True))
        values = {a.name: known.get(a.name, BY_TYPE.get(str(a.type))) for a in arguments}
        if any(tensor is special for tensor in choice):
            yield {a.name: fit(values[a.name], str(a.type)) for a in arguments}


def call(op, arguments, device):
    arguments = tree_map_only(torch.Tensor, lambda x: x.to(device, copy=True), arguments)
    return [comparable(x) for x in tree_leaves(op(**arguments))]


def comparable(result):
    if not isinstance(result, torch.Tensor):
        return result
    parts = result.unbind() if result.is_nested else [result.to_dense()]
    return result.layout == torch.strided, [part.cpu() for part in parts]


def accepted_by_the_cpu(op, special):
    for arguments in guesses(op, special):
        try:
            yield arguments, call(op, arguments, "cpu")
        except (RuntimeError, TypeError, IndexError, ValueError):
            continue


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_op_matches_the_cpu_or_names_what_it_lacks(layout, monkeypatch):
    key, spelling, make = LAYOUTS[layout]
    listed, reached = load_ops(layout), set()
    for name in ops_for(key):
        op = look_up(name)
        if name.removeprefix("aten::") in BEYOND_GUESSING:
            continue
        for arguments, expected in accepted_by_the_cpu(op, make(DENSE)):
            reached.add(name)
            monkeypatch.setenv("MAPDEV_FALLBACK", "error")
            if name not in listed:
                with pytest.raises(NotImplementedError, match=f"{name} .* {spelling} tensors"):
                    call(op, arguments, "mapdev")
                monkeypatch.setenv("MAPDEV_FALLBACK", "allow")
            result = call(op, arguments, "mapdev")
            if torch.Tag.nondeterministic_seeded not in op.tags and "empty" not in name:
                torch.testing.assert_close(result, expected, equal_nan=True, msg=name)
    assert len(reached) > 0.6 * len(ops_for(key))


def gradient(function, x):
    out = function(x.requires_grad_())
    return torch.autograd.grad(out, x, out.detach())


@pytest.mark.parametrize(
    ("layout", "function"),
    [
        ("sparse_coo", lambda x: [x / 3, x // 0.3, x.div(0.3, rounding_mode="trunc"), x.div_(2)]),
        ("sparse_coo", lambda x: [x.narrow_copy(0, 1, 2), x[1], x[1, 1], x.norm(1), x.sum(0)]),
        ("sparse_coo", lambda x: [x.clone().sparse_resize_((5, 5), 2, 0), x.sum() * x, x.t_()]),
        ("sparse_coo", lambda x: torch.view_as_complex(torch.view_as_real(x * 1j))),
        ("sparse_compressed", lambda x: [x.sum(dim, keepdim=True) for dim in (0, 1, (0, 1))]),
        (
            "sparse_compressed",
            lambda x: [x[1], x[1, 1], x.t().row_indices(), torch.select_copy(x, 1, 2)],
        ),
        ("nested", lambda x: [x.chunk(2, -1), x.split([1, 3], -1), x.narrow(0, 1, 1), x[1]]),
        ("nested", lambda x: [x.bmm(x.transpose(1, 2)), x @ x.transpose(1, 2), x.view(2, -1, 4)]),
        ("nested", lambda x: [x.masked_fill(x > 0, 2), (x > -9).all(-1, keepdim=True)]),
        ("nested", lambda x: torch.where(x > 0, x[0][0, 0], x)),
        ("nested", lambda x: torch.embedding(x[0], (x > 0).long().select(2, 0).contiguous())),
        ("nested", lambda x: gradient(lambda y: y[1], x)),
    ],
)
def test_calls_that_no_guess_finds(layout, function):
    arguments = {"x": LAYOUTS[layout][2](DENSE)}
    expected = call(function, arguments, "cpu")
    torch.testing.assert_close(call(function, arguments, "mapdev"), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_op_that_the_cpu_lacks_too_names_the_layout(layout):
    key, spelling, make = LAYOUTS[layout]
    x, messages = make(DENSE).to("mapdev"), {}
    for name in ops_for("CPU"):
        # Autograd has no kernel for the quantized RNNs on nested tensors of any device.
        if name in ops_for(key) or name.startswith("aten::quantized_"):
            continue
        for arguments in itertools.islice(guesses(look_up(name), x), 1):
            try:
                look_up(name)(**arguments)
            except (RuntimeError, TypeError, IndexError, ValueError) as error:
                messages[name] = str(error)
    assert not any("Could not run" in m or "INTERNAL ASSERT" in m for m in messages.values())
    for name in ("aten::exp", "aten::cosh_", "aten::cumsum", "aten::gather"):
        assert messages[name].startswith(f"{name} is not implemented for {spelling} tensors")


@pytest.mark.parametrize("policy", ["allow", "error"])
def test_quantized_and_mkldnn_tensors_cannot_be_made(policy, monkeypatch):
    monkeypatch.setenv("MAPDEV_FALLBACK", policy)
    x = DENSE.to("mapdev")
    quantized = torch.quantize_per_tensor(DENSE, 0.1, 0, torch.qint8)
    for make in [
        lambda: quantized.to("mapdev"),
        lambda: torch.empty(2, dtype=torch.qint8, device="mapdev"),
        lambda: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
        lambda: torch.quantize_per_tensor_dynamic(x, torch.qint8, False),
        lambda: torch.quantize_per_channel(x, x[0], x[0].long(), 0, torch.qint8),
        lambda: torch._make_per_tensor_quantized_tensor(x.char(), 0.1, 0),
    ]:
        with pytest.raises(NotImplementedError, match=r"aten::.* quantized tensors.*dequantize"):
            make()
    with pytest.raises(NotImplementedError, match=r"aten::to_mkldnn .* mkldnn tensors.*to_dense"):
        x.to_mkldnn()
    with pytest.raises(NotImplementedError, match="mkldnn"):
        DENSE.to_mkldnn().to("mapdev")


@pytest.mark.parametrize(
    ("key", "make"),
    [
        ("QuantizedCPU", lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8)),
        ("MkldnnCPU", torch.Tensor.to_mkldnn),
    ],
)
def test_host_only_tensors_do_not_mix_with_device_ones(key, make):
    special, messages = make(DENSE), []
    for name in ops_for(key):
        for arguments in guesses(look_up(name), special):
            if not any(value is DENSE for value in arguments.values()):
                continue
            mixed = {k: v.to("mapdev") if v is DENSE else v for k, v in arguments.items()}
            try:
                look_up(name)(**mixed)
            except (RuntimeError, TypeError, IndexError, ValueError) as error:
                messages.append(f"{name}: {error}")
    assert messages
    assert [m for m in messages if "Could not run" in m or "INTERNAL ASSERT" in m] == []
