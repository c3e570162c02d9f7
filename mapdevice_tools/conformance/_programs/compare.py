"""`mapdevice compare`: repeats each op of a program on the CPU, and stops at one that differs."""

import argparse
import os
import re
import shlex
import sys
import traceback
import warnings
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

import torch

from mapdevice_tools.conformance._checks._torch_private import (
    TorchDispatchMode,
    current_autograd_node,
)
from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.staging import is_dense, leaves, tensors_in
from mapdevice_tools.conformance._checks.trial import (
    MismatchError,
    UnjudgedError,
    UnsuitableError,
)
from mapdevice_tools.conformance._programs.calls import Recorded, Snapshot, save_call
from mapdevice_tools.conformance._programs.program import Program, device_types_in, has_subclass
from mapdevice_tools.conformance._reports.text import printable

_FRAME = re.compile(r'\s*File "(.*)", line \d+')
_RUNPY = re.compile(r'\s*File "(<frozen runpy>|.*runpy\.py)"')
_NOT_THE_PROGRAM = (
    str(Path(torch.__file__).parent) + os.sep,
    str(Path(__file__).parents[2]) + os.sep,
    "<frozen",
)
_HANDLES = (torch.UntypedStorage, torch.Stream, torch.ScriptObject)


class _Stop(BaseException):
    """It passes a program's `except Exception`."""


def compare(options: argparse.Namespace) -> int:
    program = Program(options)
    if program.device_type == "cpu":
        options.refuse("name a device to compare with the CPU")
    if options.output.exists() and not options.output.is_dir():
        options.refuse(f"--output must be a folder, and {str(options.output)!r} is a file")
    watcher = _Watcher(program, options.output.resolve())
    # Each autograd node then keeps the stack of its forward op.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.autograd.set_detect_anomaly(True, check_nan=False)
    warnings.filterwarnings("ignore", "Error detected in")
    try:
        status = program.run(watcher)
    except _Stop:
        status = 1
    if watcher.finding:
        print(watcher.finding)
        return 1
    if not watcher.matched and not watcher.unjudged and not status:
        raise ValueError(
            f"the program ran no op on {program.device_type}, so nothing was compared."
        )
    print(f"\nNo difference: {watcher.matched:,} calls on {program.device_type} match the CPU's.")
    if watcher.unjudged:
        print(f"Nothing could judge {watcher.unjudged.total():,} more:")
        print("\n".join(f"{count:9,}  {name}" for name, count in watcher.unjudged.most_common()))
    if status:
        print(f"The program ended with status {status}, so the rest of it was not compared.")
    return status


class _Watcher(TorchDispatchMode):
    def __init__(self, program: Program, folder: Path) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._program, self._folder, self._process = program, folder, os.getpid()
        self.matched, self.finding = 0, ""
        self.unjudged: Counter[str] = Counter()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, device_type = kwargs or {}, self._program.device_type
        if has_subclass(types):
            return NotImplemented
        is_there = device_type in device_types_in((args, kwargs))
        if not is_there or _only_views(op) or self.finding or os.getpid() != self._process:
            return op(*args, **kwargs)
        if not self._can_repeat(op, args, kwargs):
            self.unjudged[op.name()] += 1
            return op(*args, **kwargs)

        snapshot = Snapshot(args, kwargs, device_type)
        result = op(*args, **kwargs)
        # The comparison itself rests on copies to the host.
        if device_types_in(result) != {"cpu"}:
            self._judge(op, Recorded.of(op, snapshot, result))
        return result

    def _can_repeat(self, op: Any, args: Any, kwargs: Any) -> bool:
        """Another library's op may have effects beyond its tensors, and a capture runs nothing."""
        module = torch.get_device_module(self._program.device_type)
        is_capturing = getattr(module, "is_current_stream_capturing", bool)()
        has_handles = any(isinstance(it, _HANDLES) for it in leaves((args, kwargs)))
        are_dense = all(is_dense(it) and not it.is_neg() for it in tensors_in((args, kwargs)))
        return op.namespace == "aten" and are_dense and not has_handles and not is_capturing

    def _judge(self, op: Any, trial: Comparison) -> None:
        generator = torch.get_rng_state()
        try:
            with warnings.catch_warnings(), torch.no_grad():
                warnings.simplefilter("ignore")
                trial.run(self._program.device)
            self.matched += 1
        except (UnjudgedError, UnsuitableError):
            self.unjudged[op.name()] += 1
        except MismatchError as mismatch:
            self._stop(op, trial, mismatch)
        finally:
            torch.set_rng_state(generator)

    def _stop(self, op: Any, trial: Comparison, mismatch: MismatchError) -> NoReturn:
        self.finding = printable(
            f"\nDIFFERENT: {op.name()}, after {self.matched:,} matching calls\n{mismatch}\n"
            f"Arguments: {trial}\n{_origin()}"
        )
        try:
            self.finding += f"\nTo repeat it: {self._save(op, trial)}"
        except OSError as error:
            self.finding += f"\nIt could not be saved: {error}"
        raise _Stop

    def _save(self, op: Any, trial: Comparison) -> str:
        self._folder.mkdir(parents=True, exist_ok=True)
        save_call(self._folder / "call.pt", op, trial)
        lines = [
            "import sys",
            "from pathlib import Path",
            "",
            'sys.path.append("")  # As for --import.',
            *(f"import {module}" for module in self._program.imports),
            "from mapdevice_tools.conformance import load_call",
            "",
            'trial = load_call(Path(__file__).with_name("call.pt"))',
            f"trial.run({self._program.device!r})",
        ]
        script = self._folder / "repeat.py"
        script.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return shlex.join([Path(sys.executable).name, str(script)])


def _only_views(op: Any) -> bool:
    """Such an op computes nothing."""
    return bool(op.is_view or torch.Tag.inplace_view in op.tags)


def _origin() -> str:
    """The program's innermost lines that led to the op, or to the forward op of a backward one."""
    node: Any = current_autograd_node()
    frames = node.metadata.get("traceback_", []) if node else traceback.format_stack()
    # Those before `runpy` belong to this command.
    frames = frames[max((i for i, it in enumerate(frames) if _RUNPY.match(it)), default=0) :]
    own = [it for it in frames if (m := _FRAME.match(it)) and not m[1].startswith(_NOT_THE_PROGRAM)]
    title = f"In the backward pass ({node.name()}) of:" if node else "Called from:"
    return f"{title}\n{''.join(own[-3:]).rstrip()}"
