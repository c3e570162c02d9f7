"""Seeded programs of several ops in mixed precision, and a check of their compiled results.

Fused ops skip the rounding between them, so no result is the right one to the bit. The reference is
the same program in float64 on the CPU. How far a result may be from it is measured too: by eager
mode's own distance, and by disturbing each step of the reference as rounding could.
"""

import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F

STEPS = 7
FLOATS = ["float32", "float32", "bfloat16", "bfloat16", "float16", "float16", "float64"]
# Rows and columns: whole registers, ragged ones, and enough for threads and for a sum in parts.
SIZES = [(64, 128), (32, 32), (16, 512), (3, 5), (7, 19), (33, 33), (50, 77), (129, 67), (2, 1000)]
SIZES += [(1, 40), (23, 1), (300, 401), (3, 40_003), (5000, 17)]

# In these, {a} and {b} are any earlier values. {e} and {f} are exact ones, which are the same in
# all precisions and so may be compared. {t} and {u} are dtypes, and {d} is a dimension.
KEEP_EXACTNESS = {
    "cast": ["{a}.to({t})", "{a}.to({t}).to({u})", "{a}.to(float32)", "{a}.type_as({b})"],
    "view": [
        *("{a}.transpose(0, -1)", "{a}.flatten()", "{a}[..., 1:]", "{a}[::2]", "{a}[..., ::3]"),
        *("{a}[-1]", "{a}.unsqueeze({d})", "{a}.expand(3, *{a}.shape)", "{a}.flip({d})"),
        *("{a}.transpose(0, -1).contiguous()", "{a}.unflatten(-1, (-1, 4))", "{a}.roll(3, {d})"),
    ],
    "index": [
        *("{a}[index % {a}.shape[0]]", "{a}.index_select({d}, index % {a}.shape[{d}])"),
        *("{a}.gather({d}, ({e} * 8).long() % {a}.shape[{d}])", "torch.cat([{a}, {b}], {d})"),
        *("F.pad({a}, (1, 2))", "F.embedding(index % {a}.shape[0], {a})", "{a}.tril()"),
    ],
    "choice": [
        *("torch.where({e} > 0, {a}, {b})", "{a}.masked_fill({e} < {f}, 0.5)", "{e}.relu()"),
        *("{e}.abs()", "torch.maximum({e}, {f})", "{e}.amax({d}, keepdim=True)", "{e}.amin()"),
        *("({e} >= {f}).to({t})", "{e}.to(torch.int32).to({t})", "({e} > 1).any({d}).to({t})"),
        *("({e}.argmax({d}) % 4).to({t})", "{e}.clamp(-1, 0.5)", "{a} * ({e} != 0)"),
    ],
}
ROUND = {
    "pointwise": [
        *("{a} + {b}", "{a} * {b}", "{a} - 0.3 * {b}", "{a} / ({b}.square() + 1)", "{a} / 3"),
        *("F.silu({a})", "F.gelu({a})", "F.gelu({a}, approximate='tanh')", "{a}.tanh()"),
        *("{a}.sigmoid()", "({a}.square() + 1).rsqrt()", "({a}.square() + 1).log()", "{a}.sin()"),
        *("(-{a}.square()).exp()", "{a}.erf()", "F.softplus({a})", "{a}.addcmul({b}, {e})"),
        "{a} + torch.arange({a}.shape[-1], device={a}.device) % 5",
    ],
    "reduction": [
        *("{a}.sum({d})", "{a}.mean({d}, keepdim=True)", "{a}.mean()", "{a}.sum({d}, dtype={t})"),
        *("{a}.var({d}, correction=0)", "{a}.softmax({d})", "{a}.log_softmax({d})"),
        *("{a}.logsumexp({d})", "F.layer_norm({a}, {a}.shape[-1:], eps=0.1)", "{a}.cumsum({d})"),
        *("F.rms_norm({a}, {a}.shape[-1:], eps=0.1)", "{a} @ {b}.mT / 8", "{a}.mT @ {b} / 8"),
        "F.cross_entropy({a}, index % {a}.shape[-1])",
    ],
    "mutation": [
        *("{a}.clone().add_({b})", "{a}.clone().index_add_(0, index % {a}.shape[0], {b})"),
        *("put({a}.clone(), {b})", "{a}.clone().copy_({b}).mul_(0.7)"),
    ],
}
# These change an input or an earlier value, and so its views too. They keep it exact.
IN_PLACE = ["{a}.neg_()", "{a}[..., ::2].zero_()", "{a}.masked_fill_({e}.clone() > 0, 1)"]
IN_PLACE_ENDS = tuple(it.rpartition("}")[2] for it in IN_PLACE)


def put(target, source):
    target[..., 1::2] += source[..., 1::2]
    return target


def namespace(in_double=False):
    dtypes = {name: torch.float64 if in_double else getattr(torch, name) for name in FLOATS}
    return {"torch": torch, "F": F, "put": put, **dtypes}


@dataclass
class Step:
    name: str
    expression: str
    rounding: float  # The relative error that it may add.


class Graph:
    def __init__(self, seed):
        self.random = choose = random.Random(seed)
        self.has_backward, self.is_dynamic = choose.random() < 0.4, choose.random() < 0.25
        self.autocast = choose.choice([None, None, None, torch.bfloat16, torch.float16])
        generator = torch.Generator().manual_seed(seed)
        dtypes = [getattr(torch, choose.choice(FLOATS)) for _ in range(3)]
        sizes = choose.sample(SIZES, 2 if self.is_dynamic else 1)
        self.calls = [self._inputs(rows, columns, dtypes, generator) for rows, columns in sizes]

        self.steps, self._values, self._exact = [], ["x", "y", "z"], ["x", "y", "z"]
        while len(self.steps) < STEPS:
            self._try_step()
        # Each step counts towards a result, and some that others use are results too.
        later = [" ".join(it.expression for it in self.steps[i + 1 :]) for i in range(STEPS)]
        self.results = [
            step.name
            for step, uses in zip(self.steps, later, strict=True)
            if step.name not in uses or choose.random() < 0.15
        ]

    @staticmethod
    def _inputs(rows, columns, dtypes, generator):
        """Multiples of an eighth, which every dtype holds."""
        shapes = [(rows, columns), (rows, columns), (columns,)]
        values = [torch.randint(-16, 17, shape, generator=generator) / 8 for shape in shapes]
        index = torch.randint(1 << 20, (rows,), generator=generator)
        return [*(it.to(dtype) for it, dtype in zip(values, dtypes, strict=True)), index]

    def _try_step(self):
        choose = self.random
        kind = choose.choice([*KEEP_EXACTNESS, *ROUND, "cast", "pointwise", "reduction"])
        is_in_place = kind == "mutation" and not self.has_backward and choose.random() < 0.5
        template = choose.choice(IN_PLACE if is_in_place else (KEEP_EXACTNESS | ROUND)[kind])
        fields = {
            "a": self._values[-1] if choose.random() < 0.6 else choose.choice(self._values),
            "b": choose.choice(self._values),
            **{name: choose.choice(self._exact) for name in "ef"},
            **{name: choose.choice(FLOATS) for name in "tu"},
            "d": choose.choice([0, -1]),
        }
        step = Step(f"v{len(self.steps)}", template.format(**fields), 0)
        operands = [fields[name] for name in "ab" if f"{{{name}}}" in template]
        is_exact = (kind in KEEP_EXACTNESS or is_in_place) and set(operands) <= set(self._exact)
        if not (dtype := self._dtype_if_valid(step)):
            return
        if not is_exact and not is_in_place and kind != "view":
            named = [getattr(torch, fields[it]) for it in "tu" if f"{{{it}}}" in template]
            named += [self.autocast] if self.autocast and kind == "reduction" else []
            step.rounding = max(torch.finfo(it).eps for it in (dtype, *named))
        self.steps.append(step)
        self._values.append(step.name)
        self._exact += [step.name] if is_exact else []

    def _dtype_if_valid(self, step):
        """Shapes must agree, and values stay far from the ends of float16's range."""
        program = define(self.source([*self.steps, step], [step.name]))
        for inputs in self.calls:
            try:
                if not 0 < program(*self._copies(inputs, "meta"))[0].numel() < 1 << 19:
                    return None
                (value,) = self._call(program, self._copies(inputs, "mapdev"))
            except (AssertionError, RuntimeError, IndexError, ValueError, ZeroDivisionError):
                return None
            # What a write to an expanded tensor does is not defined.
            is_undefined = step.expression.endswith(IN_PLACE_ENDS) and 0 in value.stride()
            if is_undefined or not value.abs().max() < 200 or self._compiles_nowhere(step, value):
                return None
        return value.dtype

    def _compiles_nowhere(self, step, value):
        """A pattern of Inductor's crashes on the softmax of a scalar. And the gradient of
        indexing is traced under autocast, whose rule refuses the other half type, as on CUDA."""
        indexes = "gather" in step.expression or "index" in step.expression
        is_other_half = self.autocast not in (None, value.dtype) and value.dtype.itemsize == 2
        return ("softmax" in step.expression and value.dim() == 0) or (
            indexes and value.requires_grad and is_other_half
        )

    def source(self, steps=None, results=None, is_disturbed=False):
        lines = ["def program(x, y, z, index):"]
        for step in steps or self.steps:
            lines.append(f"    {step.name} = {step.expression}")
            if is_disturbed and step.rounding:
                lines.append(f"    {step.name} = disturb({step.name}, {step.rounding})")
        return "\n".join([*lines, f"    return [{', '.join(results or self.results)}]"])

    def __str__(self):
        inputs = [[f"{it.dtype}{list(it.shape)}" for it in call[:3]] for call in self.calls]
        return f"{self.source()}\n{inputs}, autocast={self.autocast}, backward={self.has_backward}"

    def _copies(self, inputs, device, dtype=None):
        *floats, index = (it.to(device, copy=True) for it in inputs)
        return [*(it.to(dtype).requires_grad_(self.has_backward) for it in floats), index]

    def _call(self, program, inputs):
        with torch.autocast("mapdev", self.autocast, enabled=bool(self.autocast)):
            return program(*inputs)

    def outcomes(self, program, inputs, device, dtype=None):
        """The results, and then the inputs' gradients or else what has become of the inputs."""
        inputs = self._copies(inputs, device, dtype)
        results, rest = self._call(program, inputs), inputs[:3]
        if graded := [it for it in results if it.requires_grad]:
            generator = torch.Generator().manual_seed(0)
            upstream = [torch.randint(-8, 9, it.shape, generator=generator) / 64 for it in graded]
            upstream = [it.to(like) for it, like in zip(upstream, graded, strict=True)]
            rest = torch.autograd.grad(graded, rest, upstream, materialize_grads=True)
        return [it.detach().cpu() for it in (*results, *rest)]


def define(source, in_double=False, **names):
    names |= namespace(in_double)
    exec(source, names)
    return names["program"]


def check(graph, device="mapdev", compile=torch.compile):
    """Each of the compiled program's outcomes has eager mode's dtype, and is about as accurate."""
    compiled = compile(define(graph.source()), fullgraph=True, dynamic=graph.is_dynamic)
    for inputs in graph.calls:
        actual = graph.outcomes(compiled, inputs, device)
        eager = graph.outcomes(define(graph.source()), inputs, device)
        exact = graph.outcomes(define(graph.source(), True), inputs, "cpu", torch.float64)
        witnesses = [eager, *(_disturbed(graph, inputs, seed) for seed in range(3))]
        for place, (got, wanted) in enumerate(zip(actual, exact, strict=True)):
            assert (got.dtype, got.shape) == (eager[place].dtype, wanted.shape), f"{place}\n{graph}"
            spread = max((it[place] - wanted).abs().max().item() for it in witnesses)
            precision = torch.finfo(got.dtype)
            # Functions such as exp may differ by a few roundings of the type that computes them.
            spread += 4 * min(precision.eps, 2**-23) * wanted.abs().max().item()
            torch.testing.assert_close(
                got.double(),
                wanted,
                rtol=2 * precision.eps,
                atol=4 * spread + precision.eps * max(precision.tiny, 1e-6),
                msg=lambda text, place=place: f"Outcome {place} of\n{graph}\n{text}",
            )


def _disturbed(graph, inputs, seed):
    """With the first seed all errors go the same way, as they may where many values are equal."""
    generator = torch.Generator().manual_seed(seed)

    def shaken(value, rounding):
        noise = torch.rand(value.shape, generator=generator, dtype=torch.float64) * 2 - 1
        # Formulas such as 1 + tanh(x) cancel in float32, which leaves an absolute error too.
        return value + (value * rounding + min(rounding, 2**-23)) * (noise if seed else 0.5)

    def disturb(value, rounding):
        value = shaken(value, rounding)
        if value.requires_grad:
            value.register_hook(lambda gradient: shaken(gradient, rounding))
        return value

    program = define(graph.source(is_disturbed=True), True, disturb=disturb)
    return graph.outcomes(program, inputs, "cpu", torch.float64)
