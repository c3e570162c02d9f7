"""The dispatcher's private interfaces that the tool uses, each with its reason."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode  # It alone sees every ATen op.

from mapdevice_tools.conformance._checks.staging import leaves, tensors_in

__all__ = ["DispatchRecorder", "TorchDispatchMode", "current_autograd_node"]

# A backward op has no line of the program on its stack, but its node remembers the forward one's.
current_autograd_node = torch._C._current_autograd_node


class DispatchRecorder(TorchDispatchMode):
    """Records the ATen ops that reach a device, and whether it has a kernel for each.

    Only the dispatcher knows that, and only its private interface tells.
    """

    _COMPOSITES = (
        torch._C.DispatchKey.CompositeExplicitAutogradNonFunctional,
        torch._C.DispatchKey.CompositeExplicitAutograd,
        torch._C.DispatchKey.CompositeImplicitAutograd,
    )

    def __init__(self, device_type: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.device_type = device_type
        self.has_kernel: dict[str, bool] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Under a mode, detach dispatches to itself.
        if op is not torch.ops.aten.detach.default and self._is_dense_on_device((args, kwargs)):
            key = torch._C._dispatch_key_for_device(self.device_type)
            has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key)
            for composite in () if has_kernel else self._COMPOSITES:
                # The op's own method would count a kernel in Python, and calling that one crashes.
                if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), composite):
                    with self:
                        return op._op_dk(composite, *args, **kwargs)
            self.has_kernel[op.name()] = has_kernel
        return op(*args, **kwargs)

    def _is_dense_on_device(self, arguments: Any) -> bool:
        tensors = tensors_in(arguments)
        devices = [leaf for leaf in leaves(arguments) if isinstance(leaf, torch.device)]
        devices += [tensor.device for tensor in tensors]
        layouts = {leaf for leaf in leaves(arguments) if isinstance(leaf, torch.layout)}
        layouts |= {tensor.layout for tensor in tensors}
        is_dense = layouts <= {torch.strided} and not any(tensor.is_nested for tensor in tensors)
        return is_dense and any(device.type == self.device_type for device in devices)
