"""The commonest trial: a call on the device must do what its reference does."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks import references
from mapdevice_tools.conformance._checks.closeness import THE_CPU, Closeness, Expected
from mapdevice_tools.conformance._checks.references import Observation
from mapdevice_tools.conformance._checks.staging import (
    WIDER,
    Buffer,
    Casts,
    Staged,
    is_dense,
    leaves,
    map_leaves,
    name_of,
    tensors_in,
)
from mapdevice_tools.conformance._checks.trial import (
    AbsentError,
    MismatchError,
    Trial,
    UnjudgedError,
    UnsuitableError,
    explain,
    synchronize,
)
from mapdevice_tools.conformance._records import REFERENCES

# Takes a result and the call's arguments, and removes what the op is free to choose.
Canonical = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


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
    threads: int | None = None  # For the device, if it computes on the host's.

    @property
    def provokes_errors(self) -> bool:
        return self.cpu_error == "refusal"

    def run(self, device: str) -> None:
        generator = torch.get_rng_state()
        try:
            expected = self.expect()
        except Exception as error:
            return self._run_without_reference(device, error)
        if any(buffer.is_written_twice() for buffer in expected.buffers):
            raise UnsuitableError
        if self.provokes_errors and any(it.stray_write() is not None for it in expected.buffers):
            return self._check_refusal(device, "writes outside its argument")
        # Each device has its own random numbers. The "random" check tests those.
        is_random = not torch.equal(generator, torch.get_rng_state())

        try:
            actual = self.observe_tested(device)
        except NotImplementedError as error:
            if expected.source == THE_CPU:
                raise
            raise AbsentError(f"{explain(error)}\nThe CPU has no result in this dtype.") from error
        self._check_structure(actual, expected)
        self._check_writes(actual, expected)
        if expected.placements and actual.placements != expected.placements:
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
                plain = self.made_plain()
                plain._check_values(actual, plain.expect())
            except UnjudgedError:
                raise
            except Exception:
                raise mismatch from None

    def rehearse(self) -> None:
        self.expect()
        self._in_double()

    def expect(self) -> Observation:
        """What the first reference that can run the call says. Raises what the first one did."""
        arguments = (self.args, self.kwargs)
        wider = partial(self.observe, "cpu", references.widening(arguments))
        sources: list[Callable[[], Observation]] = [
            lambda: self.observe("cpu"),
            lambda: references.narrowed(wider(), arguments),
            lambda: references.by_formula(self.function, *arguments),
        ]
        assert len(sources) == REFERENCES
        errors = []
        for source in sources[self.distrust :]:
            try:
                return source()
            except Exception as error:
                errors.append(error)
            # Another reference may accept arguments that the op rightly refuses.
            if self.cpu_error != "fails" and not _lacks_kernel(errors[0]):
                break
        raise errors[0] if errors else NotImplementedError("each reference crashes")

    def observe_tested(self, device: str) -> Observation:
        before = torch.get_num_threads()
        if self.threads is None or self.threads <= before:
            return self.observe(device)
        torch.set_num_threads(self.threads)
        try:
            return self.observe(device)
        finally:
            torch.set_num_threads(before)

    def made_plain(self) -> "Comparison":
        """With each tensor contiguous, and sharing nothing."""
        outputs = []

        def copy(leaf: Any) -> Any:
            if not is_dense(leaf):
                return leaf
            plain = leaf.detach().clone(memory_format=torch.contiguous_format)
            if any(leaf is output for output in self.outputs):
                outputs.append(plain)
            return plain.requires_grad_(leaf.requires_grad)

        args, kwargs = map_leaves(copy, (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs, outputs=outputs)

    def observe(self, device: str, casts: Casts | None = None) -> Observation:
        return self.observe_staged(Staged(self.args, self.kwargs, device, casts), device)

    def observe_staged(self, staged: Staged, device: str) -> Observation:
        try:
            result = self.function(*staged.args, **staged.kwargs)
        finally:
            synchronize(device)
        for buffer in staged.buffers:
            buffer.download()
        placements = [
            self._placement(t, staged) for t in tensors_in(result) if self.closeness.exact
        ]
        return Observation(
            map_leaves(partial(_download, device), result), staged.buffers, placements
        )

    def _in_double(self, is_nudged: bool = False) -> Observation | None:
        if self.distrust > 1:
            return None
        with suppress(Exception):
            staged = Staged(self.args, self.kwargs, "cpu", WIDER)
            if is_nudged:
                references.nudge(staged)
            return self.observe_staged(staged, "cpu")
        return None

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

    def _run_without_reference(self, device: str, error: Exception) -> None:
        """The device still runs the call, since a crash is wrong whatever the answer is."""
        # A check that a CPU kernel fails by accident is no refusal.
        is_accident = _lacks_kernel(error) or "INTERNAL ASSERT" in str(error)
        if self.cpu_error == "unsuitable" or (self.cpu_error == "refusal" and is_accident):
            if self.distrust <= 1:
                raise UnsuitableError from error
        elif self.cpu_error == "refusal":
            return self._check_refusal(device, f"raises {explain(error)}")
        with suppress(Exception):
            self.observe_tested(device)
        raise UnjudgedError(f"No reference can run it: {explain(error)}") from error

    def _check_refusal(self, device: str, what_the_cpu_does: str) -> None:
        try:
            self.observe_tested(device)
        except NotImplementedError:
            raise UnsuitableError from None
        except MismatchError:
            pass
        except Exception:
            return
        raise MismatchError(f"The call returns, where the CPU {what_the_cpu_does}")

    def _check_structure(self, actual: Observation, expected: Observation) -> None:
        got, wanted = _outline(actual.result), _outline(expected.result)
        if got == wanted:
            return
        # For a few ops, such as the norms, PyTorch declares other results than the CPU returns.
        with suppress(Exception):
            args, kwargs = self.arguments("meta")
            if got == _outline(self.function(*args, **kwargs)):
                return
        raise MismatchError(f"The result is {got}, where {expected.source} has {wanted}.")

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

        @cache
        def wide_values(is_nudged: bool) -> dict[str, Any]:
            with suppress(Exception):
                return self._values(wide, updated) if (wide := self._in_double(is_nudged)) else {}
            return {}

        def wide(name: str, like: Tensor, is_nudged: bool = False) -> Tensor | None:
            tensor = wide_values(is_nudged).get(name)
            if isinstance(tensor, Tensor) and tensor.shape == like.shape:
                return None if tensor.dtype == like.dtype else tensor
            return None

        def sensitivity(name: str, like: Tensor) -> Tensor | None:
            exact, nudged = wide(name, like), wide(name, like, is_nudged=True)
            return (
                None if exact is None or nudged is None else references.sensitivity(exact, nudged)
            )

        ours, doubts = self._values(actual, updated), []
        for name, value in self._values(expected, updated).items():
            if not isinstance(value, Tensor):
                if ours[name] != value and repr(ours[name]) != repr(value):  # NaN is not NaN.
                    raise MismatchError(
                        f"{name} is {ours[name]!r}, where {expected.source} has {value!r}."
                    )
            elif ours[name].numel() == value.numel():
                lazily = (partial(it, name, value) for it in (wide, sensitivity))
                tensor = ours[name].to(value.dtype).reshape(value.shape)
                if not self.closeness.check(
                    name, tensor, Expected(value, expected.source, *lazily)
                ):
                    doubts.append(f"{name} strays from double precision, but half precision may.")
            elif ours[name].numel():
                doubts.append(f"{name} has the shape that PyTorch declares, and no reference has.")
        if doubts:
            raise UnjudgedError(doubts[0])

    def _values(self, observation: Observation, updated: list[int]) -> dict[str, Any]:
        """All that the call has computed, by name."""
        result = observation.result
        if self.canonical:
            result = self.canonical(result, self.args, self.kwargs)
        named = {f"Result {i}": _dense(leaf) for i, leaf in enumerate(leaves(result))}
        for i in updated:
            for j, tensor in enumerate(observation.buffers[i].contents()):
                named[f"Tensor argument {i}{f' (view {j})' if j else ''}"] = tensor
        return named


def _lacks_kernel(error: Exception) -> bool:
    words = ("not implemented for", "on CPU does not support")
    return isinstance(error, NotImplementedError) or any(it in str(error) for it in words)


def _download(device: str, leaf: Any) -> Any:
    if not isinstance(leaf, Tensor):
        return leaf
    wanted = torch.device(device)
    if leaf.device.type != wanted.type or wanted.index not in (None, leaf.device.index or 0):
        raise MismatchError(f"A result is on {leaf.device}, not on {device}.")
    return leaf.detach().cpu()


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
