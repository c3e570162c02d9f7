"""The checks of module_db's modules and optim_db's optimizers."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mapdevice_tools.conformance._checks import quirks
from mapdevice_tools.conformance._checks.closeness import Closeness
from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.gradients import exact_noise, gradients_of
from mapdevice_tools.conformance._checks.sampling import Sampling
from mapdevice_tools.conformance._checks.staging import OnHost, Staged, tensors_in
from mapdevice_tools.conformance._checks.trial import Trial

DTYPES = (torch.float32, torch.float64)
STEPS = 6


def module_trials(info: Any, dtype: torch.dtype, sampling: Sampling) -> Iterator[Trial]:
    # Inference, with no gradient, is where the attention layers take their fused paths.
    for mode in ("training", "evaluation", "inference"):
        sampling.seed_generators(info.name, dtype, mode)
        samples = info.module_inputs_func(
            info, "cpu", dtype, requires_grad=mode != "inference", training=mode == "training"
        )
        samples = [sample for sample in samples if sample.forward_input is not None]
        for number, sample in sampling.choose(samples, info.name, dtype, mode):
            sampling.seed_generators(info.name, dtype, mode, number)
            module = _construct(info, sample, dtype).train(mode == "training")
            call = sample.forward_input
            function = _infer if mode == "inference" else _forward_and_backward
            # A layer is a chain of sums, and a device may split it into other ops than the CPU.
            closeness = Closeness(terms=sum(it.numel() for it in module.parameters()))
            arguments = (module, *call.args)
            yield Comparison(
                f"{number}/{mode}", function, arguments, call.kwargs, closeness=closeness
            )


def _construct(info: Any, sample: Any, dtype: torch.dtype) -> nn.Module:
    arguments = sample.constructor_input
    module: nn.Module = info.module_cls(*arguments.args, **arguments.kwargs).to(dtype)
    if info.is_lazy:
        call = Staged(sample.forward_input.args, sample.forward_input.kwargs, "cpu")
        module(*call.args, **call.kwargs)
    # With dropout, only the shapes could be compared.
    for part in module.modules():
        if isinstance(part, nn.Dropout):
            part.p = 0.0
        elif isinstance(part, nn.MultiheadAttention | nn.RNNBase):
            part.dropout = 0.0
    return module


def _forward_and_backward(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    output = module(*args, **kwargs)
    inputs = [*tensors_in((args, kwargs)), *module.parameters()]
    return output, gradients_of(output, inputs), list(module.buffers())


def _infer(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    with torch.no_grad():
        return module(*args, **kwargs)


def optimizer_trials(info: Any, dtype: torch.dtype, sampling: Sampling) -> Iterator[Trial]:
    sampling.seed_generators(info.name, dtype)
    parameters = [torch.randn(shape, dtype=dtype) for shape in [(5, 3), (1, 1), (9, 37)]]
    targets = [exact_noise(parameter, i) for i, parameter in enumerate(parameters)]
    flags = [flag for flag in ("foreach", "fused") if flag in info.supported_impls]
    samples = info.optim_inputs_func(device="cpu", dtype=dtype)
    for number, sample in sampling.choose(samples, info.name, dtype):
        for chosen in ("loop", *flags):
            options = sample.kwargs | {flag: flag == chosen for flag in flags}
            yield Comparison(
                f"{number}/{chosen}",
                partial(_optimise, info),
                (parameters, targets, OnHost(options)),
                closeness=Closeness(precision=quirks.OPTIMIZER_PRECISION.get(info.name)),
            )


def _optimise(info: Any, start: list[Tensor], targets: list[Tensor], options: Any) -> Any:
    """Minimises the distance to the targets. Returns the movement and the optimizer's state."""
    parameters = [tensor.clone().requires_grad_() for tensor in start]
    optimizer = info.optim_cls(parameters, **options)
    # The distance has no maximum, and a line search for one magnifies every rounding.
    sign = -1 if options.get("maximize") else 1

    def closure() -> Tensor:
        errors = [p.detach() - target for p, target in zip(parameters, targets, strict=True)]
        for parameter, error in zip(parameters, errors, strict=True):
            slope = sign * error
            parameter.grad = slope.to_sparse(1) if info.only_supports_sparse_grads else slope
        return torch.stack([error.square().sum() for error in errors]).sum() * (sign / 2)

    for _ in range(STEPS):
        optimizer.step(closure)
    # Counters may live on the host, and the length of L-BFGS's history depends on rounding.
    state = [value for p in parameters for value in optimizer.state[p].values()]
    moved = [p.detach() - tensor for p, tensor in zip(parameters, start, strict=True)]
    return moved, [value for value in state if isinstance(value, Tensor) and value.ndim == 2]
