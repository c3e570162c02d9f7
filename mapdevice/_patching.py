"""A patch that changes only the calls that are about mapdev, and so no other device's results."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def answering(original: Callable[..., Any], when: Callable[..., bool], result: Any) -> Any:
    """`original`, except that it gives `result`, or calls it, in the calls that `when` picks."""

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        if not when(*args, **kwargs):
            return original(*args, **kwargs)
        return result(*args, **kwargs) if callable(result) else result

    return patched


def answer(owner: Any, name: str, when: Callable[..., bool], result: Any) -> None:
    setattr(owner, name, answering(getattr(owner, name), when, result))


def answer_everywhere(home: ModuleType, name: str, when: Callable[..., bool], result: Any) -> None:
    """Also patches the modules of its package that have imported the function by name."""
    original, package = getattr(home, name), home.__name__.rpartition(".")[0]
    patched = answering(original, when, result)
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith(package) and vars(module).get(name) is original:
            setattr(module, name, patched)
