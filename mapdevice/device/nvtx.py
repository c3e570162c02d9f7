"""Named ranges. CUDA sends them to Nsight, and mapdev to torch.profiler."""

import contextlib
import itertools
import threading
from collections.abc import Iterator
from typing import Any

from torch.profiler import record_function

__all__ = ["mark", "range", "range_end", "range_pop", "range_push", "range_start"]


class _Stack(threading.local):
    def __init__(self) -> None:
        self.ranges: list[int] = []


_pushed = _Stack()
_started: dict[int, record_function] = {}
_ids = itertools.count(1)


def range_start(msg: str) -> int:
    """Begin a range, and return the number that range_end takes."""
    range_id = next(_ids)
    _started[range_id] = record_function(msg).__enter__()
    return range_id


def range_end(range_id: int) -> None:
    """End a range, if it has not ended."""
    if started := _started.pop(range_id, None):
        started.__exit__(None, None, None)


def range_push(msg: str) -> int:
    """Begin a range inside this thread's last, and return its depth, from 0."""
    _pushed.ranges.append(range_start(msg))
    return len(_pushed.ranges) - 1


def range_pop() -> int:
    """End this thread's last range, and return its depth, or -1 if there is none."""
    if not _pushed.ranges:
        return -1
    range_end(_pushed.ranges.pop())
    return len(_pushed.ranges)


def mark(msg: str) -> None:
    """Put a named moment on the profiler's timeline."""
    range_end(range_start(msg))


@contextlib.contextmanager
def range(msg: str, *args: Any, **kwargs: Any) -> Iterator[None]:
    """A range around a `with` block or a function. Any arguments are formatted into `msg`."""
    range_push(msg.format(*args, **kwargs) if args or kwargs else msg)
    try:
        yield
    finally:
        range_pop()
