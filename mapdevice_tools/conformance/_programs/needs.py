"""`mapdevice needs`: counts a program's ops, and tries the first call of each on the device."""

import argparse
import os
import warnings
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks._torch_private import DispatchRecorder, TorchDispatchMode
from mapdevice_tools.conformance._checks.staging import is_dense, map_leaves, name_of, tensors_in
from mapdevice_tools.conformance._checks.trial import explain, synchronize
from mapdevice_tools.conformance._programs.program import Program, device_types_in, has_subclass
from mapdevice_tools.conformance._reports.text import printable


class Need(NamedTuple):
    op: str
    dtype: str


def list_needs(options: argparse.Namespace) -> int:
    program = Program(options)
    # On the CPU, these would turn attention and LSTMs into ops that no other device has.
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    torch.backends.cuda.enable_flash_sdp(program.device_type in ("cpu", "cuda"))
    census, parent = _Census(program), os.getpid()
    status = program.run(census)
    if os.getpid() != parent:  # The program has forked, and its child has ended.
        return status
    calls = census.on_device or census.on_cpu
    census.lacks = dict.fromkeys(calls, "") | census.lacks  # What was only captured has run.
    print(_render(calls, census.lacks, program, bool(census.on_device)))
    if status:
        print(f"The program ended with status {status}, so it may need more.")
    return status or int(any(census.lacks[need] for need in calls))


class _Census(TorchDispatchMode):
    def __init__(self, program: Program) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._program, self._process = program, os.getpid()
        self.on_device: Counter[Need] = Counter()
        self.on_cpu: Counter[Need] = Counter()
        self.lacks: dict[Need, str] = {}  # Why, or nothing if the device has it.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if has_subclass(types):
            return NotImplemented
        devices = device_types_in((args, kwargs))
        is_there = self._program.device_type in devices
        # A program that uses the device needs nothing for what it keeps on the CPU.
        is_counted = is_there or (devices == {"cpu"} and not self.on_device)
        if not is_counted or op.namespace == "profiler" or os.getpid() != self._process:
            return op(*args, **kwargs)

        need = Need(op.name(), _dtype_of(args, kwargs))
        (self.on_device if is_there else self.on_cpu)[need] += 1
        if need not in self.lacks and not (is_there and _is_capturing(self._program.device)):
            self.lacks[need] = self._try(op, args, kwargs)
        try:
            return op(*args, **kwargs)
        except RuntimeError as error:
            if not is_there or op.is_view:
                raise
            # The program goes on, so that one run finds all that is lacking.
            with suppress(Exception):
                result = _by_way_of_the_cpu(op, args, kwargs, self._program.device)
                self.lacks[need] = self.lacks.get(need) or _raises(error)
                return result
            raise

    def _try(self, op: Any, args: Any, kwargs: Any) -> str:
        """Runs the call on copies, and sees which of its parts have no kernel."""
        if op.namespace != "aten":  # It may have effects beyond its tensors.
            return ""
        device, recorder = self._program.device, DispatchRecorder(self._program.device_type)
        problem = ""
        with _generators_kept(device), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                args, kwargs = _moved(op, args, kwargs, device)
                with recorder:
                    op(*args, **kwargs)
                synchronize(device)
            except Exception as error:
                problem = _raises(error)
        missing = [name for name, has_kernel in recorder.has_kernel.items() if not has_kernel]
        if not missing:
            return problem
        parts = "" if missing == [op.name()] else f" for {', '.join(missing)}"
        return f"no kernel{parts}{', and no fallback' * bool(problem)}"


def _is_capturing(device: str) -> bool:
    """A trial waits for the device, which would spoil the program's graph."""
    with suppress(Exception):
        return bool(torch.accelerator.current_stream(device).is_capturing())
    return False


def _dtype_of(args: Any, kwargs: Any) -> str:
    """That of the data, which indices and masks may come before, with its layout if not dense."""
    tensors = tensors_in((args, kwargs))
    data = next((it for it in tensors if it.is_floating_point() or it.is_complex()), None)
    data = tensors[0] if data is None and tensors else data
    if data is None:
        return name_of(kwargs.get("dtype") or torch.get_default_dtype())
    layout = "nested" if data.is_nested else str(data.layout).removeprefix("torch.")
    return name_of(data.dtype) + ("" if is_dense(data) else f" {layout}")


def _raises(error: Exception) -> str:
    return f"raises {explain(error).splitlines()[0][:120]}"


def _moved(op: Any, args: Any, kwargs: Any, device: str) -> Any:
    def move(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return leaf.detach().to(device, copy=True)
        if isinstance(leaf, torch.UntypedStorage):
            return torch.empty(leaf.nbytes(), dtype=torch.uint8, device=device).untyped_storage()
        if isinstance(leaf, torch.Generator):
            return None
        return torch.device(device) if isinstance(leaf, torch.device) else leaf

    return map_leaves(move, (args, kwargs))


def _by_way_of_the_cpu(op: Any, args: Any, kwargs: Any, device: str) -> Any:
    here = _moved(op, args, kwargs, "cpu")
    result = op(*here[0], **here[1])
    originals = dict(zip(map(id, tensors_in(here)), tensors_in((args, kwargs)), strict=True))
    # Batch norm writes its statistics without saying so, so what has changed is what is written.
    for copy in filter(is_dense, tensors_in(here)):
        if not copy.equal((original := originals[id(copy)]).cpu()):
            original.resize_(copy.shape).copy_(copy)

    def back(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        return originals[id(leaf)] if id(leaf) in originals else leaf.to(device)

    return map_leaves(back, result)


def _generators_kept(device: str) -> Any:
    """A trial of a random op must not change the program's numbers."""
    parsed = torch.device(device)
    has_state = parsed.type != "cpu" and hasattr(torch.get_device_module(parsed), "get_rng_state")
    if has_state:
        return torch.random.fork_rng([parsed.index or 0], device_type=parsed.type)
    return torch.random.fork_rng([], device_type="cuda")


def _render(calls: Counter[Need], lacks: dict[Need, str], program: Program, is_there: bool) -> str:
    device = program.device_type
    lacking = [need for need in calls if lacks[need]]
    widths = [max(map(len, column)) for column in zip(*calls, Need("Op", "Dtype"), strict=True)]

    def table(title: str, needs: list[Need]) -> list[str]:
        rows = [("Calls", Need("Op", "Dtype"), "")]
        rows += [
            (f"{calls[it]:,}", it, lacks[it]) for it in sorted(needs, key=lambda it: -calls[it])
        ]
        lines = [
            f"{n:>9}  {it.op:{widths[0]}}  {it.dtype:{widths[1]}}  {why}" for n, it, why in rows
        ]
        return ["", title, *map(str.rstrip, lines)] if needs else []

    lines = table(f"{device} has these:", [need for need in calls if not lacks[need]])
    lines += table(f"{device} lacks these:", lacking)
    where = f"on {device}" if is_there else "on the CPU"
    lines += [
        "",
        f"The program made {calls.total():,} calls {where}, of {len(calls):,} op and dtype pairs. "
        f"{device} lacks {len(lacking):,} of the pairs, with {sum(calls[it] for it in lacking):,} "
        "of the calls.",
    ]
    return printable("\n".join(lines))
