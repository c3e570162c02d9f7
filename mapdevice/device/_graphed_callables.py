"""make_graphed_callables: a function whose forward and backward passes are a graph each."""

import functools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mapdevice._torch_private import has_hooks, tree_flatten, tree_unflatten
from mapdevice.device import streams
from mapdevice.device._devices import device_of, synchronize
from mapdevice.device._pools import MemPool
from mapdevice.device.graphs import CUDAGraph, Pool, graph, graph_pool_handle

Capturing = Callable[[CUDAGraph], graph]


def make_graphed_callables(
    callables: Any,
    sample_args: tuple[Any, ...],
    num_warmup_iters: int = 3,
    allow_unused_input: bool = False,
    pool: Pool | MemPool | None = None,
    capture_error_mode: str = "global",
    enable_annotations: bool = False,
) -> Any:
    """Return graphed forms of a function or module, or of a tuple of them in the order they run.

    Their arguments must be tensors like the samples. Each call overwrites the last one's results.
    """
    if torch.is_autocast_enabled("mapdev") and torch.is_autocast_cache_enabled():
        raise RuntimeError(
            "make_graphed_callables does not support the autocast caching. "
            "Please set `cache_enabled=False`."
        )
    if not isinstance(callables, tuple):
        options = num_warmup_iters, allow_unused_input, pool, capture_error_mode
        return make_graphed_callables((callables,), (sample_args,), *options)[0]

    passes = [
        _Passes(function, arguments, allow_unused_input)
        for function, arguments in zip(callables, sample_args, strict=True)
    ]
    tensors = [
        tensor for each in passes for tensor in each.inputs if tensor.device.type == "mapdev"
    ]
    if len({tensor.device for tensor in tensors}) > 1:
        raise ValueError("The arguments and parameters of graphed callables must be on one device")
    with device_of(next(iter(tensors), torch.empty(0))):
        capturing = partial(
            graph, pool=pool or graph_pool_handle(), capture_error_mode=capture_error_mode
        )
        _capture(passes, num_warmup_iters, capturing)
    return tuple(each.as_callable() for each in passes)


def _capture(passes: list["_Passes"], warmups: int, capturing: Capturing) -> None:
    synchronize()
    with streams.stream(streams.Stream()):
        for each in passes:
            for _ in range(warmups):
                each.warm_up()
    synchronize()

    # Graphs can share a pool if they are captured in the order in which they will run.
    for each in passes:
        each.capture_forward(capturing)
    for each in reversed(passes):
        each.capture_backward(capturing)


class _Passes:
    """One callable's two graphs, and the tensors at whose addresses they read and write."""

    def __init__(self, function: Any, samples: tuple[Any, ...], allows_unused: bool) -> None:
        self._function, self._samples, self._allows_unused = function, samples, allows_unused
        self.arguments: list[Tensor] = tree_flatten(tuple(samples))[0]
        if not all(isinstance(argument, Tensor) for argument in self.arguments):
            raise TypeError("sample_args must contain only tensors")
        self._parameters: list[Tensor] = []
        if isinstance(function, torch.nn.Module):
            if any(buffer.requires_grad for buffer in function.buffers()):
                raise ValueError("Only parameters of a graphed module may require gradients")
            # They would run twice: in the graph, and around it.
            if has_hooks(function):
                raise ValueError("Register a module's hooks after it has been graphed, not before")
            self._parameters = list(function.parameters())
        self.inputs = [*self.arguments, *self._parameters]
        self.forward, self.backward = CUDAGraph(), CUDAGraph()

    def _differentiate(
        self, outputs: Sequence[Tensor], upstream: Sequence[Tensor | None]
    ) -> list[Tensor | None]:
        gradients = iter(
            torch.autograd.grad(
                [output for output in outputs if output.requires_grad],
                [tensor for tensor in self.inputs if tensor.requires_grad],
                [gradient for gradient in upstream if gradient is not None],
                allow_unused=self._allows_unused,
            )
        )
        return [next(gradients) if tensor.requires_grad else None for tensor in self.inputs]

    def warm_up(self) -> None:
        outputs = tree_flatten(self._function(*self._samples))[0]
        if any(output.requires_grad for output in outputs):
            self._differentiate(outputs, _zero_gradients(outputs))

    def capture_forward(self, capturing: Capturing) -> None:
        with capturing(self.forward):
            self.outputs, self._layout = tree_flatten(self._function(*self._samples))

    def capture_backward(self, capturing: Capturing) -> None:
        self.upstream = _zero_gradients(self.outputs)
        if any(output.requires_grad for output in self.outputs):
            with capturing(self.backward):
                self.gradients = self._differentiate(self.outputs, self.upstream)
        # The autograd graph would tie the parameters' accumulation to the capture's stream.
        self.outputs = [output.detach() for output in self.outputs]

    def __call__(self, *arguments: Any) -> Any:
        tensors = tree_flatten(arguments)[0]
        given, expected = (
            [(getattr(t, "shape", None), getattr(t, "dtype", None)) for t in some]
            for some in (tensors, self.arguments)
        )
        if given != expected:
            raise ValueError(f"This callable was graphed for {expected}, and was given {given}")
        outputs = _Replay.apply(self, *tensors, *self._parameters)  # type: ignore[no-untyped-call]
        return tree_unflatten(outputs, self._layout)

    def as_callable(self) -> Callable[..., Any]:
        module = self._function
        if not isinstance(module, torch.nn.Module):
            return self
        plain, was_training = module.forward, module.training

        @functools.wraps(plain)
        def forward(*arguments: Any, **options: Any) -> Any:
            return (self if module.training == was_training else plain)(*arguments, **options)

        module.forward = forward
        return module


def _zero_gradients(outputs: Sequence[Tensor]) -> list[Tensor | None]:
    return [torch.zeros_like(output) if output.requires_grad else None for output in outputs]


def _refill(statics: Sequence[Tensor | None], values: Sequence[Tensor]) -> None:
    for static, value in zip(statics, values, strict=False):
        if static is not None and not static.is_set_to(value):
            static.copy_(value)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, passes: _Passes, *inputs: Tensor) -> tuple[Tensor, ...]:
        context.passes = passes
        _refill(passes.arguments, inputs)
        passes.forward.replay()
        outputs = tuple(output.detach() for output in passes.outputs)
        pairs = zip(outputs, passes.upstream, strict=True)
        context.mark_non_differentiable(*(output for output, grad in pairs if grad is None))
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        passes: _Passes = context.passes
        _refill(passes.upstream, upstream)
        passes.backward.replay()
        # We keep these, so autograd copies them and no .grad is overwritten by the next replay.
        return None, *passes.gradients
