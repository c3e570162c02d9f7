"""Makes "cuda" a name of mapdev: in what PyTorch parses, and in what a device says of itself."""

import functools
import inspect
import re
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

import torch

from mapdevice import _C
from mapdevice.as_cuda import _torch_private
from mapdevice.as_cuda._disguise import by_caller, disguise_property


def install() -> None:
    _C.parse_cuda_as_mapdev()
    _disguise_devices()
    _translate_checkpoints()

    # These compare the name in Python, without parsing it.
    translate(torch.autocast, "__init__", "device_type")
    translate(torch.amp.GradScaler, "__init__", "device")
    translate(torch.amp, "custom_fwd", "device_type")
    translate(torch.amp.autocast_mode, "custom_fwd", "device_type")
    translate(torch.library, "register_autocast", "device_type")
    translate(torch.library.CustomOpDef, "register_autocast", "device_type")
    translate(torch.autograd.profiler.profile, "__init__", "use_device")
    _translate_use_cuda()
    translate(torch.profiler.profile, "__init__", "activities", _our_activities)
    _mirror_autocast()


def our_name(name: Any) -> Any:
    return re.sub(r"^cuda\b", "mapdev", name) if isinstance(name, str) else name


def cuda_name(name: str) -> str:
    return name.replace("mapdev", "cuda")


def translate(
    owner: Any, name: str, parameter: str, convert: Callable[[Any], Any] = our_name
) -> None:
    """Make a function convert one of its arguments, or that argument's default."""
    original = getattr(owner, name)
    signature = inspect.signature(original)

    @functools.wraps(original)
    def translating(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        call.arguments[parameter] = convert(call.arguments[parameter])
        return original(*call.args, **call.kwargs)

    setattr(owner, name, translating)


class _EitherName(str):
    def __eq__(self, other: object) -> bool:
        return other in ("cuda", "mapdev")

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> Any:
        return str, ("cuda",)

    __hash__ = str.__hash__


def shown_type(device: torch.device, reader: CodeType) -> str:
    """Code that mentions mapdev may compare with either name.

    Other code gets a plain string, as YAML and torch.load refuse a subclass.
    """
    if device.type != "mapdev":
        return device.type
    groups = (it if isinstance(it, tuple) else [it] for it in reader.co_consts)
    return _EitherName("cuda") if any("mapdev" in group for group in groups) else "cuda"


def _disguise_devices() -> None:
    """repr() is left to tell the truth, so errors and printed tensors do."""
    cls: Any = torch.device
    _C.make_mutable(cls)
    true_str, true_reduce = cls.__str__, cls.__reduce__

    def reduce(device: torch.device) -> Any:
        _, (name, *index) = true_reduce(device)
        return cls, (cuda_name(name), *index)

    disguise_property(cls, "type", lambda device: shown_type(device, sys._getframe(2).f_code))
    cls.__str__ = by_caller(true_str, lambda device: cuda_name(true_str(device)))
    cls.__reduce__ = reduce


def _translate_checkpoints() -> None:
    """Files are read and written as on a GPU, so they can travel to and from one."""

    def tag(storage: Any) -> str | None:
        return cuda_name(str(storage.device)) if storage.device.type == "mapdev" else None

    def restore(storage: Any, location: str) -> Any:
        if our_name(location) == location:
            return None
        return torch.serialization.default_restore_location(storage, our_name(location))

    torch.serialization.register_package(19, tag, restore)  # CUDA's own priority is 20.


def _translate_use_cuda() -> None:
    cls: Any = torch.autograd.profiler.profile
    original = cls.__init__

    @functools.wraps(original)
    def init(*args: Any, use_cuda: bool = False, **kwargs: Any) -> None:
        original(*args, **(kwargs | {"use_device": "mapdev"} if use_cuda else kwargs))

    cls.__init__ = init


def _our_activities(activities: Any) -> Any:
    if activities is None:
        return None
    kinds = torch.profiler.ProfilerActivity
    # A dictionary chooses among CUDA's kinds of event, which are not ours.
    named = [kind for it in activities for kind in (it if isinstance(it, dict) else [it])]
    if kinds.CUDA not in named:
        return activities
    return {kinds.PrivateUse1 if kind == kinds.CUDA else kind for kind in named}


def _mirror_autocast() -> None:
    """Without an argument, is_autocast_enabled() reads CUDA's flag, which must follow ours."""

    def then_mirror(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def method(*args: Any) -> Any:
            result = original(*args)
            torch.set_autocast_enabled(torch.is_autocast_enabled("mapdev"))
            return result

        return _torch_private.hide_from_dynamo(method)

    for name in ("__enter__", "__exit__"):
        setattr(torch.autocast, name, then_mirror(getattr(torch.autocast, name)))
    torch.get_autocast_gpu_dtype = lambda: torch.get_autocast_dtype("mapdev")
