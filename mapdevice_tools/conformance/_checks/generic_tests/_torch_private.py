"""Patches PyTorch's test harness, whose choice of devices has no hook."""

from typing import Any

import torch
from torch.testing._internal import common_device_type as harness

_HOSTS = {"cpu", "meta"}
_BASES = {
    "cpu": harness.CPUTestBase,
    "cuda": harness.CUDATestBase,
    "mps": harness.MPSTestBase,
    "xpu": harness.XPUTestBase,
}


def aim_harness(device_type: str) -> Any:
    """Makes the harness instantiate tests for this device alone. Returns their base class.

    A file names the accelerators that its authors had. A class that is for any of them, or a test
    that is for several, is about accelerators in general, so it is for this one too.
    """
    base: Any = _BASES.get(device_type, harness.PrivateUse1TestBase)
    base.setUpClass()
    names = {device_type, "privateuse1"} if base is harness.PrivateUse1TestBase else {device_type}

    def bases(except_for: Any = None, only_for: Any = None, *_: object, **__: object) -> list[Any]:
        wanted = _as_set(only_for or names)
        is_wanted = wanted & names or (device_type != "cpu" and wanted - _HOSTS)
        return [base] if is_wanted and not names & _as_set(except_for or ()) else []

    def only_on(self: Any, device_type: str | list[str], ours: str = device_type) -> None:
        wanted = _as_set(device_type)
        is_general = ours != "cpu" and len(wanted - _HOSTS) > 1
        self.device_type = sorted(wanted | {ours} if is_general else wanted)

    host_has_room: Any = harness._has_sufficient_memory

    def has_room(device: Any, size: int) -> bool:
        """What a test needs on any accelerator, it needs on this one."""
        if device_type == "cpu" or torch.device(device).type in _HOSTS:
            return bool(host_has_room(device, size))
        try:
            return torch.accelerator.get_memory_info()[0] >= size
        except RuntimeError:  # The backend does not say.
            return False

    vars(harness).update(get_desired_device_type_test_bases=bases, _has_sufficient_memory=has_room)
    harness.onlyOn.__init__ = only_on  # type: ignore[method-assign]
    return base


def _as_set(names: Any) -> set[str]:
    return {names} if isinstance(names, str) else set(names)
