"""Prints the figures of docs/run/triton.md and docs/run/flex-attention.md."""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from benchmarks.triton_kernels import kernels
from mapdevice import device as mapdev

Work = Callable[[], object]
_ROUNDS, _SECONDS_PER_TURN = 9, 0.05


def _seconds(work: Work, repetitions: int = 1) -> float:
    mapdev.synchronize()
    start = time.perf_counter()
    for _ in range(repetitions):
        work()
    mapdev.synchronize()
    return (time.perf_counter() - start) / repetitions


def _in_turns(*sides: Work) -> list[float]:
    """The median time of each. They take turns, so that all meet the same noise."""
    counts = [1 + int(_SECONDS_PER_TURN / min(_seconds(it), _seconds(it))) for it in sides]
    rounds = [list(map(_seconds, sides, counts)) for _ in range(_ROUNDS)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def _checked(work: Work) -> None:
    with mapdev.check_hazards():
        work()


def _in_new_process(part: str, **environment: str) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.triton_kernels", "--part", part]
    output = subprocess.check_output(command, env=os.environ | environment, text=True)
    return list(map(float, output.split()))


def _interpret() -> None:
    kernels.add(torch.ones(1), torch.ones(1))  # Its first call imports much.
    for case in kernels.CASES:
        print(_seconds(functools.partial(case.written, *map(torch.randn, case.shapes))))


def _launch() -> None:
    x = torch.ones(1024, device="mapdev")

    def launch() -> None:
        kernels.add_kernel[(1,)](x, x, x, 1024, BLOCK=1024)

    print(_seconds(launch), *_in_turns(launch))


def _compare_kernels() -> None:
    print("| Kernel | ms | Against the built-in op | Against the interpreter | Checker's cost |")
    print("|---|--:|--:|--:|--:|")
    ratios = []
    interpreted = _in_new_process("interpreter", TRITON_INTERPRET="1")
    for case, slow in zip(kernels.CASES, interpreted, strict=True):
        inputs = [torch.randn(it, device="mapdev") for it in case.shapes]
        written, built_in = (functools.partial(it, *inputs) for it in (case.written, case.built_in))
        torch.testing.assert_close(written(), built_in(), rtol=1e-3, atol=1e-3)
        ours, theirs, checked = _in_turns(written, built_in, functools.partial(_checked, written))
        ratios.append(theirs / ours)
        cells = f"{theirs / ours:.2f}× | {slow / ours:.0f}× | {checked / ours:.1f}×"
        print(f"| {case.name} | {ours * 1e3:.2f} | {cells} |")
    print(f"| Geometric mean | | {statistics.geometric_mean(ratios):.2f}× | | |")
    with tempfile.TemporaryDirectory() as empty:
        first, later = _in_new_process("launch", TRITON_CACHE_DIR=empty)
    print(
        f"\nA small kernel's first call takes {first:.2f} s, and a later one {later * 1e6:.1f} µs."
    )


def _compare_flex_attention() -> None:
    q, k, v = (torch.randn(1, 4, 4096, 64, device="mapdev", requires_grad=True) for _ in range(3))
    mask = create_block_mask(lambda b, h, q, kv: q >= kv, None, None, 4096, 4096, device="mapdev")
    flex = functools.partial(torch.compile(flex_attention), q, k, v, block_mask=mask)
    fused = functools.partial(F.scaled_dot_product_attention, q, k, v, is_causal=True)
    torch.testing.assert_close(flex(), fused(), rtol=1e-3, atol=1e-3)
    forward = _in_turns(flex, fused)
    both = _in_turns(lambda: flex().sum().backward(), lambda: fused().sum().backward())
    print(
        f"\nCausal FlexAttention on 4×4096×64 has {forward[1] / forward[0]:.2f}× the speed of the "
        f"fused attention, and {both[1] / both[0]:.2f}× with the backward pass."
    )


def main() -> None:
    parts = {
        "kernels": _compare_kernels,
        "flex": _compare_flex_attention,
        "interpreter": _interpret,
        "launch": _launch,
    }
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.triton_kernels", description=__doc__
    )
    parser.add_argument("--part", choices=parts, help="run only this")
    chosen = parser.parse_args().part
    for name in [chosen] if chosen else ["kernels", "flex"]:
        parts[name]()


if __name__ == "__main__":
    main()
