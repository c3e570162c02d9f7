"""Common kernels, each at a size that fits in the caches and at one that does not."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.workloads import Side, Sizes, Workload

# Each takes two matrices of one shape. The number is how many such matrices it must read or write.
_ON_MATRICES: dict[str, tuple[float, Callable[[Tensor, Tensor], Tensor]]] = {
    "add": (3, torch.add),
    "add a row": (2, lambda x, y: x + y[0]),
    "multiply by a column": (2, lambda x, y: x * y[:, :1]),
    "relu": (2, lambda x, _: x.relu()),
    "gelu": (2, lambda x, _: F.gelu(x)),
    "silu": (2, lambda x, _: F.silu(x)),
    "exp": (2, lambda x, _: x.exp()),
    "tanh": (2, lambda x, _: x.tanh()),
    "compare and select": (5.5, lambda x, y: torch.where(x > 0, x, y)),
    "cast to bfloat16": (1.5, lambda x, _: x.bfloat16()),
    "transpose": (2, lambda x, _: x.t().contiguous()),
    "cat": (4, lambda x, y: torch.cat([x, y], 1)),
    "sum": (1, lambda x, _: x.sum()),
    "sum of rows": (1, lambda x, _: x.sum(0)),
    "mean of each row": (1, lambda x, _: x.mean(1)),
    "argmax": (1, lambda x, _: x.argmax(1)),
    "cumsum": (2, lambda x, _: x.cumsum(1)),
    "topk": (1, lambda x, _: x.topk(8).values),
    "softmax": (2, lambda x, _: x.softmax(1)),
    "layer norm": (2, lambda x, y: F.layer_norm(x, x.shape[1:], y[0], y[1])),
}
_IN_BFLOAT16 = ["add", "softmax", "layer norm"]
_RANDOM: dict[str, tuple[float, Callable[[Tensor, Tensor], Tensor]]] = {
    "normal_": (1, lambda x, _: x.normal_()),
    "dropout": (2, lambda x, _: F.dropout(x, 0.1)),
}


def _on_matrices(
    function: Callable[..., Tensor], dtype: torch.dtype, shape: list[int], side: Side
) -> Callable[[], Any]:
    return partial(function, *(torch.randn(shape).to(side.device, dtype) for _ in range(2)))


def _embedding(shape: list[int], side: Side) -> Callable[[], Any]:
    ids, table = torch.randint(shape[0], shape[:1]), torch.randn(shape)
    return partial(F.embedding, ids.to(side.device), table.to(side.device))


def _along_rows(scatters: bool, shape: list[int], side: Side) -> Callable[[], Any]:
    x, index = torch.randn(shape).to(side.device), torch.rand(shape).argsort().to(side.device)
    return partial(x.scatter, 1, index, x) if scatters else partial(x.gather, 1, index)


def _first_layers_gradients(shape: list[int], side: Side) -> Callable[[], Any]:
    batch, channels, height, width = shape
    image, weight = torch.randn(batch, 3, height, width), torch.randn(channels, 3, 3, 3)
    inputs = [it.to(side.device).requires_grad_() for it in (image, weight)]
    result, upstream = F.conv2d(inputs[0], inputs[1], padding=1), torch.randn(shape).to(side.device)
    return lambda: torch.autograd.grad(result, inputs, upstream, retain_graph=True)[0]


def _cross_entropy(shape: list[int], side: Side) -> Callable[[], Any]:
    logits = torch.randn(shape).to(side.device).requires_grad_()
    labels = torch.randint(shape[1], shape[:1]).to(side.device)
    return lambda: torch.autograd.grad(F.cross_entropy(logits, labels), logits)[0]


def _adamw(shape: list[int], side: Side) -> Callable[[], Any]:
    parameters = [part.to(side.device, copy=True) for part in torch.randn(shape).chunk(16)]
    for parameter in parameters:
        parameter.grad = torch.randn(parameter.shape).to(side.device)
    optimizer = torch.optim.AdamW(parameters, fused=True)
    return lambda: optimizer.step() or parameters[0]


def _attention(shape: list[int], side: Side) -> Callable[[], Any]:
    query, key, value = torch.randn(3, *shape).to(side.device)
    return partial(F.scaled_dot_product_attention, query, key, value, is_causal=True)


def _on_images(
    make: Callable[[int], torch.nn.Module],
    layout: torch.memory_format,
    shape: list[int],
    side: Side,
) -> Callable[[], Any]:
    layer = make(shape[1]).requires_grad_(False).to(side.device, memory_format=layout)  # type: ignore[call-overload]
    return partial(layer, torch.randn(shape).to(side.device, memory_format=layout))


def _name(kind: str, shape: list[int]) -> str:
    return f"{kind}, {' x '.join(map(str, shape))}"


def _for_matrices(shape: list[int]) -> list[Workload]:
    size = 4 * shape[0] * shape[1]

    def workload(kind: str, moved: float, prepare: Any, **options: Any) -> Workload:
        return Workload(
            _name(kind, shape), partial(prepare, shape), bytes=int(moved * size), **options
        )

    workloads = [
        workload(kind, moved, partial(_on_matrices, function, torch.float32), **options)
        for table, options in ((_ON_MATRICES, {}), (_RANDOM, {"is_random": True}))
        for kind, (moved, function) in table.items()
    ]
    for kind in _IN_BFLOAT16:
        moved, function = _ON_MATRICES[kind]
        prepare = partial(_on_matrices, function, torch.bfloat16)
        workloads.append(workload(f"{kind} in bfloat16", moved / 2, prepare, tolerance=1e-2))
    return [
        *workloads,
        workload("embedding", 2, _embedding),
        workload("gather along rows", 4, partial(_along_rows, False)),
        workload("scatter along rows", 4, partial(_along_rows, True)),
        workload("cross entropy and its gradient", 2, _cross_entropy),
        workload("fused AdamW", 7, _adamw),
    ]


def convolution(shape: list[int], layout: torch.memory_format) -> Workload:
    batch, channels, height, width = shape
    kind = "3 x 3 convolution" + (", channels last" if layout == torch.channels_last else "")
    prepare = partial(_on_images, lambda c: torch.nn.Conv2d(c, c, 3, padding=1), layout, shape)
    return Workload(_name(kind, shape), prepare, flops=18 * batch * channels**2 * height * width)


def _for_images(shape: list[int]) -> list[Workload]:
    layers: dict[str, tuple[float, Callable[[int], torch.nn.Module]]] = {
        "batch norm": (2, torch.nn.BatchNorm2d),
        "max pool": (1.25, lambda _: torch.nn.MaxPool2d(3, 2, 1)),
        "reflection padding": (2, lambda _: torch.nn.ReflectionPad2d(1)),
        "depthwise convolution": (2, lambda c: torch.nn.Conv2d(c, c, 3, padding=1, groups=c)),
    }
    size = 4 * torch.Size(shape).numel()
    gradients = _name("gradients of a convolution from 3 channels", shape)
    return [
        *(
            Workload(
                _name(kind, shape),
                partial(_on_images, make, torch.contiguous_format, shape),
                bytes=int(moved * size),
            )
            for kind, (moved, make) in layers.items()
        ),
        *(convolution(shape, it) for it in (torch.contiguous_format, torch.channels_last)),
        Workload(gradients, partial(_first_layers_gradients, shape), flops=27 * size),
    ]


def _causal_attention(shape: list[int]) -> Workload:
    batch, heads, length, features = shape
    flops = 2 * batch * heads * length**2 * features
    return Workload(_name("causal attention", shape), partial(_attention, shape), flops=flops)


def common(sizes: Sizes) -> list[Workload]:
    small = [
        *_for_matrices(sizes(256, 768)),
        *_for_images(sizes(4, 64, 28, 28)),
        _causal_attention(sizes(2, 8, 128, 64)),
    ]
    large = [
        *_for_matrices(sizes(4096, 4096)),
        *_for_images(sizes(32, 96, 64, 64)),
        _causal_attention(sizes(4, 12, 1024, 64)),
    ]
    return [workload for pair in zip(small, large, strict=True) for workload in pair]


def tiny(sizes: Sizes) -> list[Workload]:
    """So few elements that the time is that of the call."""
    functions: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "add": torch.add,
        "add_": lambda x, y: x.add_(y),
        "multiply by a number": lambda x, _: x * 2,
        "relu": lambda x, _: x.relu(),
        "sigmoid": lambda x, _: x.sigmoid(),
        "compare": torch.lt,
        "clone": lambda x, _: x.clone(),
        "cast": lambda x, _: x.double(),
        "zeros_like": lambda x, _: torch.zeros_like(x),
        "cat": lambda x, y: torch.cat([x, y]),
        "sum": lambda x, _: x.sum(),
        "softmax": lambda x, _: x.softmax(1),
        "layer norm": lambda x, _: F.layer_norm(x, x.shape[1:]),
        "mm": torch.mm,
    }
    shape = sizes(4) * 2
    return [
        Workload(_name(kind, shape), partial(_on_matrices, function, torch.float32, shape))
        for kind, function in functions.items()
    ]
