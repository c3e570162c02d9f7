# [14 hook]
"""The backend for Inductor, torch.compile's code generator. Importing this registers it."""

import hashlib
from pathlib import Path
from types import SimpleNamespace

import torch

from acme.inductor._torch_private import (
    CpuDeviceOpOverrides,
    CustomGraphModulePass,
    DeviceInterface,
    PythonWrapperCodegen,
    register_backend_for_device,
    register_device_op_overrides,
    register_interface_for_device,
)
from acme.inductor.scheduling import Scheduling


class NoWrapper:
    """The wrapper allocates buffers and launches kernels. We have only the one in Python."""

    supports_caching = False

    @staticmethod
    def create(*args: object, **kwargs: object) -> None:
        raise NotImplementedError("acme supports neither cpp_wrapper, fx_wrapper nor AOTInductor.")


class Version(CustomGraphModulePass):
    """A pass that leaves the graph alone. Inductor puts its uuid into the key of its cache."""

    def __call__(self, graph: torch.fx.GraphModule) -> None:
        pass

    def uuid(self) -> str:
        sources = sorted(Path(__file__).parent.glob("*.py"))
        return hashlib.sha256(b"".join(it.read_bytes() for it in sources)).hexdigest()


class Interface(DeviceInterface):
    """`torch.acme`, under the names by which the compiler asks any device."""

    Stream, Event = torch.Stream, torch.Event
    is_available = staticmethod(torch.accelerator.is_available)
    device_count = staticmethod(torch.accelerator.device_count)
    current_device = staticmethod(torch.accelerator.current_device_index)

    class Worker(DeviceInterface.Worker):
        """A process that only compiles asks this one, which must not start the device."""

        current_device = staticmethod(torch.accelerator.current_device_index)

    @classmethod
    def get_device_properties(cls, device: object = None) -> SimpleNamespace:
        return SimpleNamespace(multi_processor_count=1)

    @staticmethod
    def get_compute_capability(device: object = None) -> int:
        return 0


register_backend_for_device(
    "acme", Scheduling, PythonWrapperCodegen, NoWrapper, NoWrapper, device_custom_pass=Version()
)
register_interface_for_device("acme", Interface)
# With one device, the wrapper has no device to set, just as on the CPU.
register_device_op_overrides("acme", CpuDeviceOpOverrides())
