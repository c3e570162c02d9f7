"""Kernels that are written in Triton."""

from functools import cache
from types import SimpleNamespace

import torch

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    delay,
    expect_equal,
    filled,
    numbers,
    require_accelerator,
)
from mapdevice_tools.conformance._checks.trial import AbsentError


@cache
def _kernels() -> SimpleNamespace:
    """Triton need not be installed."""
    import triton
    import triton.language as tl

    def scale(out, x, factor, count, block: tl.constexpr):  # type: ignore[no-untyped-def]
        place = tl.program_id(0) * block + tl.arange(0, block)
        tl.store(out + place, tl.load(x + place, place < count) * factor, place < count)

    def row_maxima(out, x, columns, block: tl.constexpr):  # type: ignore[no-untyped-def]
        row, column = tl.program_id(0), tl.arange(0, block)
        values = tl.load(x + row * columns + column, column < columns, other=-float("inf"))
        tl.store(out + row, tl.max(values))

    return SimpleNamespace(scale=triton.jit(scale), row_maxima=triton.jit(row_maxima))


def _require_driver(device: torch.device) -> None:
    require_accelerator(device)
    from triton.runtime import driver

    if (served := driver.active.get_active_torch_device().type) != device.type:
        raise AbsentError(f"Triton's active driver is for {served}.")


kernels = Feature("triton", "15-triton", _require_driver)


@kernels.promise
def obeys_masks(device: torch.device) -> None:
    """A masked store leaves the rest alone, and a masked load gives `other` to a reduction."""
    x, out = numbers(4099), filled(7, device)
    _kernels().scale[(4,)](out, x.to(device), 0.5, 1001, block=256)
    expect_equal(out[:1001], x[:1001] / 2, "What a kernel has stored")
    expect_equal(out[1001:], 7, "What a kernel's mask leaves out")
    rows, out = numbers(5, 19) - 3, filled(0, device, 5)
    _kernels().row_maxima[(5,)](out, rows.to(device), 19, block=32)
    expect_equal(out, rows.amax(1), "The maximum of each row")


@kernels.promise
def keeps_its_place(device: torch.device) -> None:
    """A kernel runs on the current stream, after the ops before it and before those that follow."""
    for _ in range(2):  # The first compiles it, which outlasts any delay.
        x = filled(1, device, 1001)
        with torch.Stream(device):
            delay(device)
            _kernels().scale[(4,)](x, x.add_(1), 3.0, 1001, block=256)
            expect_equal(x.add_(1), 7, "(1 + 1) * 3 + 1")
