# [15 tables]
"""Turns TTIR, the text into which Triton's front end turns a kernel, into C.

Each value becomes an array, of one element for a scalar, and each op a loop over it. This knows
blocks of one dimension, and no control flow.
"""

import re

TYPES = {"i1": "bool", "i32": "int32_t", "i64": "int64_t"}
TYPES |= {"f16": "float16", "f32": "float", "f64": "double"}
OPERATORS = {"addi": "+", "subi": "-", "muli": "*", "divsi": "/", "remsi": "%", "andi": "&"}
OPERATORS |= {"addf": "+", "subf": "-", "mulf": "*", "divf": "/", "ori": "|", "xori": "^"}
COMPARISONS = {"eq": "==", "ne": "!=", "slt": "<", "sle": "<=", "sgt": ">", "sge": ">="}
COMPARISONS |= {"oeq": "==", "une": "!=", "olt": "<", "ole": "<=", "ogt": ">", "oge": ">="}
PROGRAM_IDS = ("program_x", "program_y", "program_z")
CASTS = ("extf", "extsi", "fptosi", "sitofp", "truncf", "uitofp")
FORMS = {
    **{f"arith.{name}": f"{{0}} {sign} {{1}}" for name, sign in OPERATORS.items()},
    **{f"math.{name}": name + "({0})" for name in ("cos", "erf", "exp", "log", "sin", "sqrt")},
    "arith.maxnumf": "fmax({0}, {1})",
    "arith.minnumf": "fmin({0}, {1})",
    "arith.select": "{0} ? {1} : {2}",
    "math.absf": "fabs({0})",
    "tt.addptr": "{0} + {1}",
    "tt.reshape": "{0}",
    "tt.splat": "{0}",
}


def c_type(name: str) -> str:
    if name not in TYPES:
        raise NotImplementedError(f"acme's Triton has no type {name}.")
    return TYPES[name]


# [15 expressions]
def expression(op: str, values: list[str], line: str) -> str:
    """Element i of the op's result."""
    word = line.partition(op)[2].replace(",", " ").split()[0]  # The first after the op's name.
    result_type = re.findall(r"(?:b?f|i)\d+\w*", line)[-1]
    match op.split("."):
        case ["tt", "get_program_id"]:
            return f"program_{word}"
        case ["tt", "get_num_programs"]:
            return f"(int32_t)numbers[{'xyz'.index(word)}]"
        case ["tt", "make_range"]:
            start = re.findall(r"start = (\d+)", line)[0]
            return f"{start} + i"
        case ["tt", "load"]:
            pointer, mask, other = [*values, *["", "true", "0"][len(values) :]]
            return f"{mask} ? *{pointer} : {other}"
        case ["arith", "cmpi" | "cmpf"] if word in COMPARISONS:
            return f"{values[0]} {COMPARISONS[word]} {values[1]}"
        case ["arith", cast] if cast in CASTS:
            return f"({c_type(result_type)}){values[0]}"
        case ["arith", "constant"]:
            number = word.removeprefix("dense<").removesuffix(">")
            if number.startswith("0x"):  # An infinity or a NaN, as its bits.
                union = f"union {{ uint{result_type[1:]}_t bits; {c_type(result_type)} value; }}"
                return f"(({union}){{{number}}}).value"
            return number if number in ("true", "false") else f"({c_type(result_type)}){number}"
    if op not in FORMS:
        raise NotImplementedError(f"acme's Triton cannot compile: {line}")
    return FORMS[op].format(*values)
    # [end]


# [15 statements]
class Program:
    """The C of one instance of the kernel."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.lengths: dict[str, int] = {}
        self.reduction: tuple[str, str] = ("", "")  # The result and the input of the open one.

    def define(self, name: str, element: str, length: int = 1) -> None:
        self.lengths[name] = length
        self.lines.append(f"__typeof__({element}) {name}[{length}];")
        self.lines.append(f"for (int i = 0; i < {length}; ++i) {name}[i] = {element};")

    def add(self, line: str) -> None:
        names = re.findall(r"\bv_\w+", line)
        result = names.pop(0) if line.startswith("v_") else ""
        op = line.removeprefix(f"{result} = ").split()[0].partition("(")[0].strip('"')
        values = [f"{it}[{'i' if self.lengths.get(it, 1) > 1 else 0}]" for it in names]
        length = int(next(iter(re.findall(r"tensor<(\d+)x", line)), 1))
        if re.search(r"tensor<\d+x\d", line):
            raise NotImplementedError(f"acme's Triton has blocks of one dimension only: {line}")
        if op == "tt.store":
            pointer, value, mask = [*values, "true"][:3]
            self.lines.append(
                f"for (int i = 0; i < {length}; ++i) if ({mask}) *{pointer} = {value};"
            )
        elif op == "tt.reduce":  # The lines that follow say how to combine two values.
            self.reduction = (result, names[0])
            self.define(result, f"{names[0]}[0]")
            self.lines.append(f"for (int j = 1; j < {self.lengths[names[0]]}; ++j) {{")
        elif op == "^bb0":
            self.define(names[0], f"{self.reduction[0]}[0]")
            self.define(names[1], f"{self.reduction[1]}[j]")
        elif op == "tt.reduce.return":
            self.lines.append(f"{self.reduction[0]}[0] = {values[0]}; }}")
        elif op not in ("})", "}", "tt.return"):
            self.define(result, expression(op, values, line), length)

    # [end]


# [15 lower]
def lower(ttir: str) -> str:
    """The body of a kernel, whose first three numbers are the grid."""
    ttir = re.sub(r"%([\w.$-]+)", lambda it: "v_" + it[1].encode().hex(), ttir)  # Names for C.
    _, header, *lines = (it.strip() for it in ttir.strip().splitlines())
    program, pointers, numbers = Program(), 0, 3
    for name, is_pointer, kind in re.findall(r"(v_\w+): (!tt\.ptr<)?(\w+)", header):
        if is_pointer:
            program.define(name, f"({c_type(kind)}*)operands[{pointers}].data")
            pointers += 1
        else:
            source = "((const double*)launch->args)" if kind.startswith("f") else "numbers"
            program.define(name, f"({c_type(kind)}){source}[{numbers}]")
            numbers += 1
    for line in lines:
        program.add(line)
    grid = [f"for (int {it} = 0; {it} < numbers[{i}]; ++{it})" for i, it in enumerate(PROGRAM_IDS)]
    return "\n".join(["int i;", *grid, "{", *program.lines, "}"])
    # [end]
