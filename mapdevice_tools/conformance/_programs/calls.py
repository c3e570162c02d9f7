"""One ATen call of a program, as a trial that can be judged, saved and repeated."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks import freedoms
from mapdevice_tools.conformance._checks.closeness import Closeness, terms_of
from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.references import Observation
from mapdevice_tools.conformance._checks.staging import OnHost, Staged, map_leaves, tensors_in
from mapdevice_tools.conformance._programs.attention import STAND_INS

VERSION = 1
_HAS_NO_VALUES = re.compile(r"(new_)?empty.*|resize(_as)?_|set_")


def trial_of(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Comparison:
    """The arguments are on the CPU."""
    name = op.overloadpacket.__name__
    is_pointwise = torch.Tag.pointwise in op.tags
    tensors = tensors_in((args, kwargs))
    return Comparison(
        op.name(),
        STAND_INS[op.name()].around(op) if op.name() in STAND_INS else op,
        args,
        kwargs,
        closeness=Closeness(
            elementwise=is_pointwise, terms=0 if is_pointwise else terms_of(tensors)
        ),
        canonical=freedoms.CANONICAL_IN_ATEN.get(name),
        has_values=not _HAS_NO_VALUES.fullmatch(name),
        reads_strides=name.startswith("as_strided"),
    )


def save_call(path: Path, op: Any, trial: Comparison) -> None:
    torch.save({"version": VERSION, "op": op.name(), "arguments": (trial.args, trial.kwargs)}, path)


def load_call(path: str | Path) -> Comparison:
    formats = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
    named = [(it, str(it)) for it in (*formats, torch.preserve_format)]
    with torch.serialization.safe_globals([OnHost, *named]):  # type: ignore[list-item]
        record = torch.load(path, weights_only=True)
    if not isinstance(record, dict) or record.get("version") != VERSION:
        raise ValueError(
            f"{path} is not a call that `mapdevice compare` saved in version {VERSION}."
        )
    name, _, overload = record["op"].removeprefix("aten::").partition(".")
    return trial_of(
        getattr(getattr(torch.ops.aten, name), overload or "default"), *record["arguments"]
    )


class Snapshot:
    """A call's arguments, copied to the CPU with their strides and with what they share.

    A batch is often a slice of a whole data set, so of each storage only the part in use is copied.
    """

    def __init__(self, args: Any, kwargs: Any, device_type: str) -> None:
        self._device_type = device_type
        groups: dict[tuple[int, torch.dtype], list[Tensor]] = {}
        for tensor in tensors_in((args, kwargs)):
            if tensor.device.type == device_type and tensor.numel():
                groups.setdefault(_storage_of(tensor), []).append(tensor)
        self._spans = {key: _span(tensors) for key, tensors in groups.items()}
        self._copies = {key: span.to("cpu", copy=True) for key, span in self._spans.items()}
        self.args, self.kwargs = map_leaves(self._copy, (args, kwargs))

    def observe(self, result: Any) -> Observation:
        """What the call has done, now that it has run."""
        buffers = Staged(self.args, self.kwargs, "cpu").buffers
        spans = {id(self._copies[key].untyped_storage()): span for key, span in self._spans.items()}
        for buffer in buffers:
            buffer.staged = spans.get(id(buffer.arguments[0].untyped_storage()), buffer.staged)
            buffer.download()
        downloaded = map_leaves(
            lambda it: it.detach().cpu() if isinstance(it, Tensor) else it, result
        )
        return Observation(downloaded, buffers)

    def _copy(self, leaf: Any) -> Any:
        if isinstance(leaf, torch.device):
            return torch.device("cpu")
        if isinstance(leaf, torch.Generator):
            return None
        if not isinstance(leaf, Tensor):
            return leaf
        if leaf.device.type != self._device_type:
            return OnHost(leaf.detach().clone())
        if not leaf.numel():
            return torch.empty(leaf.shape, dtype=leaf.dtype)
        start = leaf.storage_offset() - self._spans[_storage_of(leaf)].storage_offset()
        view = self._copies[_storage_of(leaf)].as_strided(leaf.shape, leaf.stride(), start)
        return view.conj() if leaf.is_conj() else view


def _storage_of(tensor: Tensor) -> tuple[int, torch.dtype]:
    return tensor.untyped_storage().data_ptr(), tensor.dtype


def _span(tensors: list[Tensor]) -> Tensor:
    """The stretch of their storage that these lie in, as it is stored."""

    def last(tensor: Tensor) -> int:
        reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        return int(tensor.storage_offset()) + reach

    start = min(int(tensor.storage_offset()) for tensor in tensors)
    span = tensors[0].detach().as_strided([max(map(last, tensors)) + 1 - start], [1], start)
    return span.conj() if span.is_conj() else span


@dataclass
class Recorded(Comparison):
    """It judges what the program itself got, since a fault may not show a second time."""

    observation: Observation | None = None

    @classmethod
    def of(cls, op: Any, snapshot: Snapshot, result: Any) -> "Recorded":
        result = result[: STAND_INS[op.name()].results] if op.name() in STAND_INS else result
        trial = trial_of(op, snapshot.args, snapshot.kwargs)
        return cls(**vars(trial), observation=snapshot.observe(result))

    def observe_tested(self, device: str) -> Observation:
        assert self.observation
        return self.observation
