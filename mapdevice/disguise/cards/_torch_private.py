"""Puts a function of ours around an op's kernel. PyTorch has a public way to get that kernel, but
none to list an op's forms, or to replace a kernel without claiming the op for good."""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from mapdevice.disguise import _native
from mapdevice.disguise.as_cuda._torch_private import hide_from_dynamo

BACKEND, AUTOGRAD = "PrivateUse1", "AutogradPrivateUse1"


class Call:
    """One call of an op. Its arguments are attributes, with the names in the op's schema."""

    def __init__(self, kernel: Any, keys: Any, schema: Any, args: Any, kwargs: Any) -> None:
        self._run = functools.partial(kernel.call_boxed, keys)
        self._positional = [it.name for it in schema.arguments if not it.kwarg_only]
        defaults = {it.name: it.default_value for it in schema.arguments}
        self.arguments = defaults | dict(zip(self._positional, args, strict=False)) | kwargs

    def __getattr__(self, name: str) -> Any:
        if name not in self.arguments:
            raise AttributeError(name)
        return self.arguments[name]

    @property
    def first(self) -> Any:
        return self.arguments[self._positional[0]]

    def run(self, /, **changes: Any) -> Any:
        arguments = self.arguments | changes
        return self._run(*[arguments.pop(name) for name in self._positional], **arguments)


def overload(name: str) -> Any:
    """For a name such as "aten::add.Tensor"."""
    namespace, _, rest = name.partition("::")
    base, _, form = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), base), form or "default")


def forms(name: str) -> Iterator[str]:
    """Those that mapdev has a kernel for, in place too. A name with a dot is one form alone."""
    if "." in name:
        yield name.removesuffix(".default")
        return
    for base in (name, f"{name}_"):
        for schema in torch._C._jit_get_schemas_for_operator(base):
            form = f"{base}.{schema.overload_name}".rstrip(".")
            if torch._C._dispatch_has_kernel(form) and has_kernel(form, BACKEND):
                yield form


def has_kernel(name: str, key: str) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(name, key))


@functools.cache
def _library(namespace: str) -> Any:
    return torch.library.Library(namespace, "IMPL")


def around(
    name: str,
    function: Callable[[Call], Any],
    keys: Sequence[str] = (BACKEND,),
    inner: bool = False,
    unless: str = "",
) -> None:
    """Send each call of one form to `function`, unless one of our own ops makes it.

    With `inner`, those go there too. `unless` names a test in csrc/disguise/bypasses.cpp, and calls
    that pass it do not enter Python.
    """
    op = overload(name)
    kernels = {key: torch.library.get_kernel(op, key) for key in keys}
    for key, kernel in kernels.items():
        handler = functools.partial(_handle, function, kernel, op._schema, inner)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of a kernel that replaces another.
            _library(op.namespace).m.impl(name.partition("::")[2], key, handler, True)
        if unless:
            _native.add_bypass(name, key, unless, kernel, torch.library.get_kernel(op, key))


@hide_from_dynamo
def _handle(
    function: Any, kernel: Any, schema: Any, inner: bool, keys: Any, /, *args: Any, **kwargs: Any
) -> Any:
    if _native.is_inside_op() and not inner:
        return kernel.call_boxed(keys, *args, **kwargs)
    return function(Call(kernel, keys, schema, args, kwargs))


def attention_order() -> list[str]:
    """As `sdpa_kernel(..., set_priority=True)` has left it."""
    return [torch._C._SDPBackend(it).name for it in torch._C._get_sdp_priority_order()]


def is_transformed() -> bool:
    """Whether a transform of torch.func is under way."""
    return bool(torch._C._are_functorch_transforms_active())


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether its elements fill their memory, in any order."""
    return bool(torch.ops.aten.is_non_overlapping_and_dense(tensor))
