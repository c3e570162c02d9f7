"""The commonest trial: the same call on the device and on the CPU must do the same."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks.closeness import Closeness
from mapdevice_tools.conformance._checks.staging import (
    Buffer,
    Staged,
    leaves,
    map_leaves,
    name_of,
    tensors_in,
)
from mapdevice_tools.conformance._checks.trial import (
    CpuFailsError,
    MismatchError,
    NoReferenceError,
    Trial,
    UnsuitableError,
    explain,
    synchronize,
)

# Takes a result and the call's arguments, and removes what the op is free to choose.
Canonical = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


@dataclass(frozen=True)
class Observation:
    """All that one call did, on the CPU."""

    result: Any
    buffers: list[Buffer]
    placements: list[str]  # Where each tensor of the result lay.


@dataclass
class Comparison(Trial):
    closeness: Closeness = field(default_factory=Closeness)
    canonical: Canonical | None = None
    outputs: Sequence[Tensor] = ()  # The arguments that the call is meant to write.
    has_values: bool = True  # Not so for torch.empty.
    reads_strides: bool = False  # The result depends on them, as that of as_strided does.
    promises_strides: bool = False  # Every device gives a new tensor the same ones.
    # What it means if the CPU raises: "fails", "unsuitable", or "refusal", which the device must
    # repeat.
    cpu_error: str = "fails"

    @property
    def provokes_errors(self) -> bool:
        return self.cpu_error == "refusal"

    def run(self, device: str) -> None:
        generator = torch.get_rng_state()
        try:
            expected = self.observe("cpu")
        except Exception as error:
            return self._after_cpu_error(device, error)
        if any(buffer.is_written_twice() for buffer in expected.buffers):
            raise UnsuitableError
        # Each device has its own random numbers. The "random" check tests those.
        is_random = not torch.equal(generator, torch.get_rng_state())

        actual = self._observe_tested(device)
        self._check_structure(actual, expected)
        self._check_writes(actual, expected)
        if self.closeness.exact and actual.placements != expected.placements:
            raise MismatchError(
                f"The result is {actual.placements}, and not {expected.placements}."
            )
        if not self.has_values:
            return
        if is_random:
            return _check_no_new_nan(actual, expected)
        try:
            self._check_values(actual, expected)
        except MismatchError as mismatch:
            if self.reads_strides:
                raise
            # The CPU has stride bugs of its own, so its result for plain tensors is right too.
            try:
                plain = self._made_plain()
                plain._check_values(actual, plain.observe("cpu"))
            except CpuFailsError:
                raise
            except Exception:
                raise mismatch from None

    def _observe_tested(self, device: str) -> Observation:
        return self.observe(device)

    def _made_plain(self) -> "Comparison":
        outputs = []

        def copy(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor) or leaf.layout != torch.strided:
                return leaf
            plain = leaf.detach().clone(memory_format=torch.contiguous_format)
            if any(leaf is output for output in self.outputs):
                outputs.append(plain)
            return plain.requires_grad_(leaf.requires_grad)

        args, kwargs = map_leaves(copy, (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs, outputs=outputs)

    def observe(self, device: str, widen: bool = False) -> Observation:
        staged = Staged(self.args, self.kwargs, device, widen)
        try:
            result = self.function(*staged.args, **staged.kwargs)
        finally:
            synchronize(device)
        for buffer in staged.buffers:
            buffer.download()

        wanted = torch.device(device)

        def download(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            if leaf.device.type != wanted.type or wanted.index not in (
                None,
                leaf.device.index or 0,
            ):
                raise MismatchError(f"A result is on {leaf.device}, not on {device}.")
            return leaf.detach().cpu()

        placements = [
            self._placement(t, staged) for t in tensors_in(result) if self.closeness.exact
        ]
        return Observation(map_leaves(download, result), staged.buffers, placements)

    def _placement(self, tensor: Tensor, staged: Staged) -> str:
        if self.outputs or not tensor.numel():
            return "anywhere"
        source = staged.source_of(tensor)
        kind = "a new tensor" if source is None else f"a view of tensor argument {source}"
        strides = [s for s, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]
        return (
            f"{kind} with strides {strides}"
            if source is not None or self.promises_strides
            else kind
        )

    def _after_cpu_error(self, device: str, error: Exception) -> None:
        if self.cpu_error == "fails":
            raise NoReferenceError(f"The CPU raises {explain(error)}") from error
        # A check that a CPU kernel lacks for one dtype, or fails by accident, is no refusal.
        is_accident = isinstance(error, NotImplementedError) or "INTERNAL ASSERT" in str(error)
        if self.cpu_error == "unsuitable" or is_accident:
            raise UnsuitableError from error
        try:
            self.observe(device)
        except NotImplementedError:
            raise UnsuitableError from None
        except MismatchError:
            pass
        except Exception:
            return
        raise MismatchError(f"The call returns, where the CPU raises {explain(error)}")

    def _check_structure(self, actual: Observation, expected: Observation) -> None:
        got, wanted = _outline(actual.result), _outline(expected.result)
        if got == wanted:
            return
        # For a few ops, such as the norms, PyTorch declares other results than the CPU returns.
        with suppress(Exception):
            args, kwargs = self.arguments("meta")
            if got == _outline(self.function(*args, **kwargs)):
                return
        raise MismatchError(f"The result is {got}, where the CPU's is {wanted}.")

    def _is_output(self, buffer: Buffer) -> bool:
        return any(argument is output for argument in buffer.arguments for output in self.outputs)

    def _check_writes(self, actual: Observation, expected: Observation) -> None:
        for i, (ours, cpus) in enumerate(zip(actual.buffers, expected.buffers, strict=True)):
            if ours.after is not None and cpus.after is None and not self._is_output(ours):
                raise MismatchError(f"The call changes tensor argument {i}, and should only read.")
            if (position := ours.stray_write()) is not None:
                raise MismatchError(
                    f"The call writes outside tensor argument {i}, to element {position} of its "
                    "storage."
                )

    def _check_values(self, actual: Observation, expected: Observation) -> None:
        # Some ops update an input, as batch norm does its statistics. An output is in the result.
        updated = [
            i
            for i, b in enumerate(expected.buffers)
            if b.after is not None and not self._is_output(b)
        ]

        def values(observation: Observation) -> dict[str, Any]:
            result = observation.result
            if self.canonical:
                result = self.canonical(result, self.args, self.kwargs)
            named = {f"Result {i}": _dense(leaf) for i, leaf in enumerate(leaves(result))}
            for i in updated:
                for j, tensor in enumerate(observation.buffers[i].contents()):
                    named[f"Tensor argument {i}{f' (view {j})' if j else ''}"] = tensor
            return named

        @cache
        def wide_values() -> dict[str, Any]:
            with suppress(Exception):
                return values(self.observe("cpu", widen=True))
            return {}

        def wide(name: str, like: Tensor) -> Tensor | None:
            tensor = wide_values().get(name)
            if isinstance(tensor, Tensor) and tensor.shape == like.shape:
                return None if tensor.dtype == like.dtype else tensor
            return None

        ours, imprecise = values(actual), []
        for name, cpus in values(expected).items():
            if not isinstance(cpus, Tensor):
                if ours[name] != cpus and repr(ours[name]) != repr(cpus):  # NaN is not NaN.
                    raise MismatchError(f"{name} is {ours[name]!r}, where the CPU's is {cpus!r}.")
            elif ours[name].shape == cpus.shape:  # Or else it is as PyTorch declares.
                tensor = ours[name].to(cpus.dtype)
                if self.closeness.check(name, tensor, cpus, partial(wide, name, cpus)):
                    imprecise.append(name)
        if imprecise:
            raise CpuFailsError(
                f"{imprecise[0]} is outside the tolerance of double precision, as the CPU's is."
            )


def _check_no_new_nan(actual: Observation, expected: Observation) -> None:
    for ours, cpus in zip(tensors_in(actual.result), tensors_in(expected.result), strict=True):
        if ours.isnan().any() and cpus.isfinite().all():
            raise MismatchError("A result has NaN, where the CPU's is finite.")


def _outline(result: Any) -> str:
    def outline(leaf: Any) -> str:
        if not isinstance(leaf, Tensor):
            return type(leaf).__name__
        layout = "" if leaf.layout == torch.strided else f" {leaf.layout}"
        return f"{name_of(leaf.dtype)}{list(leaf.shape)}{layout}"

    return ", ".join(map(outline, leaves(result)))


def _dense(leaf: Any) -> Any:
    return leaf.to_dense() if isinstance(leaf, Tensor) and leaf.layout != torch.strided else leaf
