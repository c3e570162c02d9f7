"""Runs a function once another module has been imported, without importing it."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_import(name: str, callback: Callable[[], None]) -> None:
    if name in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, _Watcher(name, callback))


class _Watcher(MetaPathFinder):
    def __init__(self, name: str, callback: Callable[[], None]) -> None:
        self._name, self._callback = name, callback
        self._is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            spec.loader = _NotifyingLoader(spec.loader, self._finish)
        return spec

    def _finish(self) -> None:
        self._name = ""  # Taking this out of sys.meta_path could upset another thread's import.
        self._callback()


class _NotifyingLoader(Loader):
    def __init__(self, loader: Loader, notify: Callable[[], None]) -> None:
        self._loader, self._notify = loader, notify

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        self._notify()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)
