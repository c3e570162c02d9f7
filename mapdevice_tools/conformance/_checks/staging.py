"""Copies a call's arguments to a device, and sees afterwards what the call did to them.

`Tensor.to` would lose offsets, gaps and shared storage. So each storage is copied whole, and the
arguments are made again as views of it.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeGuard

import torch
from torch import Tensor

Casts = dict[torch.dtype, torch.dtype]
WIDER: Casts = {
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.float32: torch.float64,
    torch.complex32: torch.complex128,
    torch.complex64: torch.complex128,
}


@dataclass(frozen=True)
class OnHost:
    """An argument that stays on the CPU, whatever the device."""

    value: Any


_BRANCHES = (list, tuple, dict)


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, _BRANCHES):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch)
    else:
        yield tree


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Tensor)]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if not isinstance(tree, _BRANCHES) or isinstance(tree, torch.Size):
        return function(tree)
    if isinstance(tree, dict):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    branches = [map_leaves(function, branch) for branch in tree]
    return branches if isinstance(tree, list) else tuple(branches)


def is_dense(leaf: Any) -> TypeGuard[Tensor]:
    return isinstance(leaf, Tensor) and leaf.layout == torch.strided and not leaf.is_nested


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def describe(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """One line, such as `float32[2, 3] strides (6, 2), dim=1`."""

    def show(value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(show, value))}]"
        if not isinstance(value, Tensor):
            return " ".join(repr(value).split())
        text = f"{name_of(value.dtype)}{list(value.shape)}"
        if value.layout != torch.strided:
            return f"{text} {value.layout}"
        return text if value.is_contiguous() else f"{text} strides {value.stride()}"

    text = ", ".join([*map(show, args), *(f"{key}={show(v)}" for key, v in kwargs.items())])
    return text if len(text) <= 400 else f"{text[:400]}..."


def _view_like(tensor: Tensor, flat: Tensor) -> Tensor:
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _bits(flat: Tensor) -> Tensor:
    return flat.view(
        {1: torch.int8, 2: torch.int16, 4: torch.int32}.get(flat.itemsize, torch.int64)
    )


@dataclass
class Buffer:
    """One storage, as a flat tensor, and the arguments that are views of it."""

    before: Tensor
    staged: Tensor
    arguments: list[Tensor] = field(default_factory=list)
    after: Tensor | None = None  # On the CPU, if the call changed any bit.

    def download(self) -> None:
        now = self.staged.cpu()
        if now.numel() and not torch.equal(_bits(now), _bits(self.before)):
            self.after = now

    def contents(self) -> list[Tensor]:
        flat = self.before if self.after is None else self.after
        return [_view_like(argument, flat) for argument in self.arguments]

    def is_written_twice(self) -> bool:
        """Whether the call wrote through a stride of zero, which leaves the outcome open."""
        return self.after is not None and any(
            size > 1 and stride == 0
            for argument in self.arguments
            for size, stride in zip(argument.shape, argument.stride(), strict=True)
        )

    def stray_write(self) -> int | None:
        """The position of an element that changed, and belongs to no argument."""
        if self.after is None:
            return None
        before, after = (t.view(torch.uint8).view(len(t), -1) for t in (self.before, self.after))
        changed = (before != after).any(1)
        for argument in self.arguments:
            _view_like(argument, changed).fill_(False)
        return int(changed.nonzero()[0]) if changed.any() else None


class Staged:
    """A call's arguments on a device, with each dtype that `casts` has replaced."""

    def __init__(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], device: str, casts: Casts | None = None
    ) -> None:
        self._device = device
        self._dtypes = casts or {}
        self._buffers: dict[tuple[int, torch.dtype], Buffer] = {}
        self._placed: dict[int, Tensor] = {}  # A tensor that is given twice stays one tensor.
        self.args: tuple[Any, ...] = map_leaves(self._place, args)
        self.kwargs: dict[str, Any] = map_leaves(self._place, kwargs)

    @property
    def buffers(self) -> list[Buffer]:
        return list(self._buffers.values())

    def source_of(self, tensor: Tensor) -> int | None:
        """The number of the buffer that `tensor` is a view of."""
        addresses = [buffer.staged.untyped_storage().data_ptr() for buffer in self.buffers]
        address = tensor.untyped_storage().data_ptr()
        return addresses.index(address) if address in addresses else None

    def _place(self, leaf: Any) -> Any:
        if leaf is None or isinstance(leaf, (int, float)):
            return leaf
        if isinstance(leaf, Tensor):
            if id(leaf) not in self._placed:
                placed = self._place_tensor(leaf).detach()
                self._placed[id(leaf)] = placed.requires_grad_(leaf.requires_grad)
            return self._placed[id(leaf)]
        if isinstance(leaf, torch.dtype):
            return self._dtypes.get(leaf, leaf)
        if isinstance(leaf, torch.nn.Module):
            module = copy.deepcopy(leaf).to(self._device)
            return module.double() if self._dtypes else module
        if isinstance(leaf, OnHost):
            return copy.deepcopy(leaf.value)
        return self._device if isinstance(leaf, str | torch.device) and str(leaf) == "cpu" else leaf

    def _place_tensor(self, tensor: Tensor) -> Tensor:
        dtype = self._dtypes.get(tensor.dtype, tensor.dtype)
        if tensor.layout != torch.strided:
            return tensor.detach().to(self._device, dtype, copy=True)
        storage = tensor.untyped_storage()
        key = (storage.data_ptr() or id(tensor), tensor.dtype)
        if key not in self._buffers:
            flat = torch.empty(0, dtype=tensor.dtype).set_(storage).to(dtype)
            self._buffers[key] = Buffer(flat, flat.to(self._device, copy=True))
        buffer = self._buffers[key]
        buffer.arguments.append(tensor)
        view = _view_like(tensor, buffer.staged)
        return view.conj() if tensor.is_conj() else view
