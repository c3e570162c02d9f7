"""The Inductor backend. docs/run/compile.md explains the wiring.

Nothing here is public. Importing it registers the backend.
"""

from mapdevice.compiler.inductor import _torch_private
from mapdevice.compiler.inductor._passes import GraphPass
from mapdevice.compiler.inductor._scheduling import Scheduling
from mapdevice.compiler.inductor._wrapper import CppWrapper, DeviceOps, FxWrapper, Wrapper
from mapdevice.compiler.triton.timing import time_kernel

__all__: list[str] = []

_torch_private.register_device_op_overrides("mapdev", DeviceOps())
_torch_private.register_backend_for_device(
    "mapdev", Scheduling, Wrapper, CppWrapper, FxWrapper, device_custom_pass=GraphPass()
)
# For a Triton kernel in a graph, which Inductor autotunes itself.
_torch_private.register_benchmarker("mapdev", lambda _, launch, **options: time_kernel(launch))
