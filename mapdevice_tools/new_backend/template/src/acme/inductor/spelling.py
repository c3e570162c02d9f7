# [14 types]
"""How Inductor's types, numbers and operations are written in C."""

import math
from typing import Any

import torch

TYPES = {
    torch.bool: "bool",
    torch.uint8: "uint8_t",
    torch.int8: "int8_t",
    torch.int16: "int16_t",
    torch.int32: "int32_t",
    torch.int64: "int64_t",
    torch.float16: "float16",
    torch.bfloat16: "bfloat16",
    torch.float32: "float",
    torch.float64: "double",
}


def stored(value: str, dtype: torch.dtype) -> str:
    return f"to_bfloat16({value})" if dtype == torch.bfloat16 else f"({TYPES[dtype]})({value})"


def loaded(value: str, dtype: torch.dtype) -> str:
    widen = {torch.bfloat16: "from_bfloat16", torch.float16: "(float)"}.get(dtype)
    return f"{widen}({value})" if widen else value


def number(value: float) -> str:
    if math.isfinite(value):
        return str(int(value) if value == int(value) and abs(value) < 2**63 else float(value))
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


# [14 operations]
FUNCTIONS = "acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp exp2 expm1 floor lgamma"
FUNCTIONS += " log log10 log1p log2 sin sinh sqrt tan tanh trunc"
OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "truncdiv": "/", "div_rn": "/"}
OPERATORS |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
OPERATORS |= {"and_": "&", "or_": "|", "logical_and": "&&", "logical_or": "||"}
OPERATORS |= {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
OPERATIONS = {
    **{name: name + "({0})" for name in FUNCTIONS.split()},
    **{name: name + "({0}, {1})" for name in ("atan2", "copysign", "fmod", "hypot", "pow")},
    **{name: f"{{0}} {sign} {{1}}" for name, sign in OPERATORS.items()},
    "abs": "{0} <= 0 ? 0 - {0} : {0}",
    "floordiv": "floor_divide({0}, {1})",
    "fma": "{0} * {1} + {2}",
    "identity": "{0}",
    "isinf": "isinf((double){0}) != 0",
    "isnan": "{0} != {0}",
    "logical_not": "!{0}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",  # A NaN wins.
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "mod": "{0} % {1}",
    "neg": "-{0}",
    "rand": "random_uniform({0}, {1})",
    "randn": "random_normal({0}, {1})",
    "reciprocal": "1 / {0}",
    "relu": "{0} < 0 ? 0 : {0}",
    "remainder": "(__typeof__({0}))modulo({0}, {1})",
    "round": "nearbyint({0})",
    "rsqrt": "1 / sqrt({0})",
    "sigmoid": "1 / (1 + exp(-{0}))",
    "sign": "(__typeof__({0}))(({0} > 0) - ({0} < 0))",
    "square": "{0} * {0}",
    "where": "{0} ? {1} : {2}",
}
# Each has the operation that takes in one more value, and its start for floats and for integers.
REDUCTIONS = {
    "sum": ("add", "0", "0"),
    "prod": ("mul", "1", "1"),
    "any": ("logical_or", "0", "0"),
    "max": ("maximum", "-INFINITY", "INT64_MIN"),
    "min": ("minimum", "INFINITY", "INT64_MAX"),
}
# [end]

# [14 indices]
INDEX_FORMS = {
    "Abs": "{0} < 0 ? -({0}) : {0}",
    "CleanDiv": "{0} / {1}",
    "FloorDiv": "floor_divide({0}, {1})",
    "Identity": "{0}",
    "Max": "{0} > {1} ? {0} : {1}",
    "Min": "{0} < {1} ? {0} : {1}",
    "Mod": "{0} % {1}",
    "ModularIndexing": "{0} / {1} % {2}",
    "Pow": "(int64_t)pow({0}, {1})",
    "PythonMod": "{0} - floor_divide({0}, {1}) * {1}",
}


def index(expression: Any) -> str:
    """Sizes and places in buffers are SymPy's expressions."""
    if not getattr(expression, "args", None):
        return str(expression)
    kind, parts = type(expression).__name__, [index(it) for it in expression.args]
    if kind in ("Add", "Mul"):
        return f"({(' + ' if kind == 'Add' else ' * ').join(parts)})"
    if kind not in INDEX_FORMS or (kind in ("Max", "Min") and len(parts) > 2):
        raise NotImplementedError(f"acme cannot compile the index {expression}.")
    return f"({INDEX_FORMS[kind].format(*parts)})"
    # [end]
