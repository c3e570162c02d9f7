"""The ways in which people write a name, in an option or in a file of expected failures."""

import pytest

from mapdevice_tools.conformance._names import Names
from mapdevice_tools.conformance._records import Case, Catalogue

OPS = ["mm", "tan", "tanh", "linalg.svd", "nn.functional.relu", "nn.functional.conv2d", "nn.GRU"]
OVERLOAD = "torch.ops.aten._safe_softmax.default"
OPS.append(OVERLOAD)
DTYPES = ["float16", "bfloat16", "float32", "int64", "uint8"]
NAMES = Names(
    Catalogue(
        "2.13.0",
        [Case(op, dtype, check) for op in OPS for dtype in DTYPES for check in ("values", "sizes")],
        {},
        {"mm": ["mm"], "linalg_svd": ["linalg.svd"], "relu": ["nn.functional.relu"]},
    )
)


@pytest.mark.parametrize(
    ("field", "spellings", "name"),
    [
        ("op", "aten::mm aten::mm.out aten.mm.default torch.ops.aten.mm torch.mm MM", "mm"),
        ("op", "aten::linalg_svd torch.linalg.svd linalg", "linalg.svd"),
        ("op", "aten::relu_ F.relu torch.nn.functional.relu", "nn.functional.relu"),
        ("op", f"{OVERLOAD} aten::_safe_softmax", OVERLOAD),
        ("dtype", "fp32 FP32 f32 float torch.float32 torch.float", "float32"),
        ("dtype", "half fp16", "float16"),
        ("dtype", "bf16 BFloat16", "bfloat16"),
        ("dtype", "long i64", "int64"),
    ],
)
def test_a_spelling_is_understood(field, spellings, name):
    assert [NAMES.matching(field, text) for text in spellings.split()] == [{name}] * len(
        spellings.split()
    )


@pytest.mark.parametrize(
    ("field", "text", "name"),
    [
        ("op", "tnah", "tanh"),
        ("op", "conv2d", "nn.functional.conv2d"),
        ("op", "aten::covn2d", "nn.functional.conv2d"),
        ("dtype", "flaot32", "float32"),
        ("check", "vaules", "values"),
    ],
)
def test_a_misprint_gets_the_nearest_name(field, text, name):
    assert NAMES.matching(field, text) == set()
    assert NAMES.advice(field, text) == f"Did you mean {name}?"
