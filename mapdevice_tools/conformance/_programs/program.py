"""Runs a user's program in this process, with a watcher of its ops."""

import argparse
import importlib
import importlib.util
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

import torch

from mapdevice_tools.conformance._checks._torch_private import TorchDispatchMode
from mapdevice_tools.conformance._checks.staging import leaves
from mapdevice_tools.conformance._checks.trial import explain
from mapdevice_tools.conformance._command import imports_for


class Program:
    """Making one loads its device."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.words = options.program[1:] if options.program[:1] == ["--"] else options.program
        self.is_module, self.device, self.imports = (
            options.is_module,
            options.device,
            imports_for(options),
        )
        if not self.words:
            options.refuse("name a script, or a module after -m")
        if not self.is_module and not os.path.exists(self.words[0]):
            options.refuse(f"there is no file {self.words[0]!r}")
        sys.path.append(os.getcwd())  # For --import.
        for module in self.imports:
            try:
                importlib.import_module(module)
            except Exception as error:
                options.refuse(f"importing {module} raises {explain(error)}")
        try:
            self.device_type = torch.empty(0, device=self.device).device.type
        except Exception as error:
            options.refuse(
                f"cannot use the device {self.device!r}. If a module must register it, name that "
                f"with --import. PyTorch raises {explain(error)}"
            )
        if self.is_module and not importlib.util.find_spec(self.words[0].partition(".")[0]):
            options.refuse(f"there is no module {self.words[0]!r}")

    def run(self, watcher: TorchDispatchMode) -> int:
        """Return its exit status. An exception is shown as Python would show it."""
        name, sys.argv = self.words[0], list(self.words)
        sys.path.insert(0, os.getcwd() if self.is_module else str(Path(name).resolve().parent))
        try:
            # A compiled kernel has no ops to watch.
            with torch.compiler.set_stance("force_eager"), watcher:
                if self.is_module:
                    runpy.run_module(name, run_name="__main__", alter_sys=True)
                else:
                    runpy.run_path(name, run_name="__main__")
        except SystemExit as stop:
            if isinstance(stop.code, str):
                print(stop.code, file=sys.stderr)
            return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        except (Exception, KeyboardInterrupt) as error:
            traceback.print_exc()
            return 130 if isinstance(error, KeyboardInterrupt) else 1
        finally:
            sys.stdout.flush()
        return 0


def device_types_in(arguments: Any) -> set[str]:
    """Those of a call's tensors, and the one on which it is to make a tensor."""
    return {
        (leaf if isinstance(leaf, torch.device) else leaf.device).type
        for leaf in leaves(arguments)
        if isinstance(leaf, torch.Tensor | torch.device)
    }


def has_subclass(types: Any) -> bool:
    """A tensor subclass turns an op into others, and a watcher should wait for those."""
    return any(it not in (torch.Tensor, torch.nn.Parameter) for it in types)
