"""Counts the ops that reach the CPU backend from inside an op on mapdev.

The profiler sees every call through the dispatcher, nested ones and those of autograd's threads
included, with the device of each argument.
"""

from collections import Counter

import torch
from torch._C._profiler import _EventType, _TensorMetadata

# These describe or read a host tensor, and compute nothing. `to` is judged by the copy_ inside it.
_METADATA = {
    f"aten::{name}"
    for name in [
        "_local_scalar_dense",
        "item",
        "is_nonzero",
        "as_strided",
        "as_strided_",
        "to",
        "_to_copy",
        "expand",
        "view",
        "reshape",
        "_reshape_alias",
        "select",
        "slice",
        "narrow",
        "squeeze",
        "unsqueeze",
        "transpose",
        "permute",
        "t",
        "detach",
        "detach_",
        "alias",
        "lift_fresh",
        "resolve_conj",
        "resolve_neg",
        "result_type",
        "is_pinned",
        "set_",
        "resize_",
        "empty_like",
        "new_empty",
    ]
}


class CpuAudit:
    """After the `with` block, `cpu_ops` has the counts and `device_ops` the ops that ran."""

    def __init__(self, audited_ops):
        self.audited_ops = audited_ops
        self.cpu_ops = Counter()
        self.device_ops = set()
        self._profile = torch.autograd.profiler.profile(record_shapes=True, use_kineto=True)

    def __enter__(self):
        self._profile.__enter__()
        return self

    def __exit__(self, *exception):
        # What profile.__exit__ does, without its synchronisation and its slow summary.
        for event in torch.autograd._disable_profiler().experimental_event_tree():
            self._visit(event, inside=None)
        torch.autograd.profiler._run_on_profiler_stop()

    def _visit(self, event, inside):
        if event.tag != _EventType.TorchOp:
            return
        devices = {tensor.device.type for tensor in _tensors(event.extra_fields.inputs)}
        if "mapdev" in devices and event.name in self.audited_ops:
            self.device_ops.add(event.name)
            inside = inside or event.name
        elif inside and devices == {"cpu"} and event.name not in _METADATA:
            self.cpu_ops[f"{event.name} in {inside}"] += 1
        for child in event.children:
            self._visit(child, inside)


def _tensors(inputs):
    for value in inputs:
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, _TensorMetadata):
                yield item
