"""A patch that changes only the calls that are about mapdev, and so no other device's results."""

import functools
from collections.abc import Callable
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
