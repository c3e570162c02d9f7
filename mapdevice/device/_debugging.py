"""Finding the faults that hide in asynchronous code. docs/run/debugging.md shows them."""

import contextlib
from collections.abc import Iterator

from mapdevice import _C
from mapdevice.device._devices import device_count, init, synchronize

HazardError = _C.HazardError

_SYNC_DEBUG_MODES = ["default", "warn", "error"]


@contextlib.contextmanager
def check_hazards() -> Iterator[None]:
    """Run the hazard checker inside a `with` block, on all threads, as MAPDEV_CHECK=1 does.

    The block begins and ends with a synchronisation of every device.
    """
    init()
    _synchronize_all()
    _C.enable_checker()
    try:
        yield
    except BaseException:
        with contextlib.suppress(HazardError):  # It would only be a consequence.
            _synchronize_all()
        raise
    else:
        _synchronize_all()
    finally:
        _C.disable_checker()


def _synchronize_all() -> None:
    # Each device must deliver its downloads, whatever the one before it has raised.
    with contextlib.ExitStack() as devices:
        for device in range(device_count()):
            devices.callback(synchronize, device)


def set_sync_debug_mode(debug_mode: int | str) -> None:
    """Make each wait for a stream silent ("default", 0), "warn" (1) or raise an "error" (2)."""
    if debug_mode in _SYNC_DEBUG_MODES:
        debug_mode = _SYNC_DEBUG_MODES.index(debug_mode)
    if not isinstance(debug_mode, int) or not 0 <= debug_mode < len(_SYNC_DEBUG_MODES):
        raise RuntimeError(
            f"invalid value of debug_mode: {debug_mode!r}. "
            "Expected one of `default`, `warn`, `error`, 0, 1 or 2"
        )
    _C.set_sync_debug_mode(debug_mode)


def get_sync_debug_mode() -> int:
    """Return the mode that `set_sync_debug_mode` has set, as 0, 1 or 2."""
    return _C.sync_debug_mode()
