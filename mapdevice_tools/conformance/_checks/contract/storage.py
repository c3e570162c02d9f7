"""Saving, loading and copying whole objects, which all go through storages."""

import copy
import io
from typing import Any

import torch
from torch import nn

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    delay,
    expect,
    expect_equal,
    filled,
    numbers,
)


def _reloaded(value: Any, **options: Any) -> Any:
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, **options)


def _views(device: torch.device | str) -> list[torch.Tensor]:
    base = numbers(6, 7).to(device)
    return [base, base.t()[2:, ::2], base[3]]


def _check_views(copies: list[torch.Tensor], device: torch.device) -> None:
    originals = _views("cpu")
    for ours, original in zip(copies, originals, strict=True):
        expect(ours.device == device, f"A copy is on {ours.device}, not on {device}.")
        expect_equal(ours, original, "The copy of a view")
        expect(ours.stride() == original.stride(), "A view has lost its strides.")
    copies[0].copy_(torch.ones(6, 7))
    expect_equal(copies[1], 1, "A view, after a write to the copy of its base,")


serialization = Feature(
    "serialization", "06-serialization", lambda it: _reloaded(numbers(2).to(it))
)


@serialization.promise
def keeps_views(device: torch.device) -> None:
    """Tensors load on their device, with their strides, and share storage as they did."""
    _check_views(_reloaded(_views(device)), device)


@serialization.promise
def keeps_every_dtype(device: torch.device) -> None:
    """A storage is saved whole, whatever the size of its elements."""
    for dtype in (torch.bool, torch.int8, torch.float16, torch.bfloat16, torch.int64):
        values = (numbers(70_001) * 16).to(dtype)
        expect_equal(_reloaded(values.to(device)), values, f"A saved tensor of {dtype}")


@serialization.promise
def follows_map_location(device: torch.device) -> None:
    """`map_location` moves a checkpoint to the device, and from it."""
    _check_views(_reloaded(_views("cpu"), map_location=device), device)
    _check_views(_reloaded(_views(device), map_location="cpu"), torch.device("cpu"))


@serialization.promise
def waits_for_queued_work(device: torch.device) -> None:
    """What is saved is the result of all that was queued before."""
    tensor = filled(1, device)
    delay(device)
    expect_equal(_reloaded(tensor.add_(1), map_location="cpu"), 2, "A tensor saved at once")


@serialization.promise
def resumes_training(device: torch.device) -> None:
    """A model and its optimizer go on from a checkpoint as if they had never stopped."""

    def start() -> tuple[nn.Module, torch.optim.Optimizer]:
        model = nn.Linear(5, 3).to(device)
        return model, torch.optim.Adam(model.parameters(), lr=0.1)

    def step(model: nn.Module, optimizer: torch.optim.Optimizer) -> torch.Tensor:
        optimizer.zero_grad()
        model(numbers(4, 5).to(device)).square().sum().backward()
        optimizer.step()
        return next(model.parameters())

    first, second = start(), start()
    step(*first)
    for part, state in zip(second, _reloaded([it.state_dict() for it in first]), strict=True):
        part.load_state_dict(state)  # type: ignore[attr-defined]
    expect_equal(step(*second), step(*first), "A weight, one step after the checkpoint,", 1e-6)


deepcopy = Feature("deepcopy", "06-serialization", lambda it: copy.deepcopy(numbers(2).to(it)))


@deepcopy.promise
def is_independent(device: torch.device) -> None:
    """Copies share storage with each other as the originals do, and none with the originals."""
    originals = _views(device)
    _check_views(copy.deepcopy(originals), device)
    expect_equal(originals[0], numbers(6, 7), "An original, after a write to its copy,")


@deepcopy.promise
def follows_queued_work(device: torch.device) -> None:
    """A copy has what was queued before it, and nothing of what is queued after."""
    tensor = filled(1, device)
    delay(device)
    twin = copy.deepcopy(tensor.add_(1))
    tensor.add_(1)
    expect_equal(twin, 2, "A copy that was made between two additions")
