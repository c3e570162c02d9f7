"""What the tests share: seeded inputs, comparison with the CPU, and child processes."""

import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

ROOT = Path(__file__).resolve().parent.parent
MAPDEVICE = Path(sys.executable).with_name("mapdevice")
FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
COMPLEX = [torch.complex64, torch.complex128]


def sample(*shape, dtype=torch.float32, seed=0):
    """Return a CPU tensor of normal values or, for integer types, small ones."""
    generator = torch.Generator().manual_seed(seed)
    if dtype.is_floating_point or dtype.is_complex:
        wide = torch.complex128 if dtype.is_complex else torch.float64
        return torch.randn(shape, dtype=wide, generator=generator).to(dtype)
    low, high = (0, 2) if dtype == torch.bool else (-9 if dtype.is_signed else 0, 10)
    return torch.randint(low, high, shape, generator=generator).to(dtype)


def to_device(tensor, device="mapdev"):
    """Copy a tensor with its strides, offset and lazy bits, all of which Tensor.to may lose."""
    plain = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
    moved = plain.to(device, copy=True)
    moved = moved.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    moved = moved.conj() if tensor.is_conj() else moved
    moved = torch._neg_view(moved) if tensor.is_neg() else moved
    return moved.detach().requires_grad_(tensor.requires_grad)


def assert_same(actual, expected, **tolerance):
    """Check that tensors are on mapdev and close to the CPU's. Both may be nested in lists."""
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if isinstance(wanted, torch.Tensor):
            assert got.device.type == "mapdev"
            torch.testing.assert_close(got.cpu(), wanted, equal_nan=True, **tolerance)
        else:
            assert got == wanted


def check_against_cpu(function, *inputs, **tolerance):
    """Compare the results of `function`, what it did to its inputs, and their gradients."""

    def run(device):
        arguments = tree_map_only(torch.Tensor, lambda t: to_device(t, device), inputs)
        results = function(*arguments)
        leaves = [t for t in tree_leaves(arguments) if getattr(t, "requires_grad", False)]
        outputs = [t for t in tree_leaves(results) if getattr(t, "requires_grad", False)]
        upstream = [sample(*t.shape, dtype=t.dtype, seed=99).to(device) for t in outputs]
        gradients = outputs and torch.autograd.grad(outputs, leaves, upstream, allow_unused=True)
        return results, arguments, gradients

    assert_same(run("mapdev"), run("cpu"), **tolerance)


def size_of_a_new_segment():
    """In bytes. It is larger than any gap in a segment that another test has left in use."""
    torch.mapdev.empty_cache()
    return 30 * 2**20 + torch.mapdev.memory_reserved()


def keep_busy(device="mapdev"):
    """Queue a few tenths of a second of work, so that whatever is queued next runs late."""
    a = torch.ones(1024, 1024, device=device)
    out = torch.empty_like(a)
    for _ in range(8 * torch.get_num_threads()):
        torch.mm(a, a, out=out)


def user_environment(**variables):
    """This process's environment, whose MAPDEV_* variables are only those given."""
    return {k: v for k, v in os.environ.items() if not k.startswith("MAPDEV_")} | variables


def run_program(*command, check=True, timeout=120, cwd=ROOT, **environment):
    result = subprocess.run(
        command,
        env=user_environment(**environment),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert not check or result.returncode == 0, f"{result.stdout}\n{result.stderr}"
    return result


def run_python(code, *, prelude="import torch, mapdevice", **options):
    """Run `code` in a new interpreter."""
    return run_program(sys.executable, "-c", f"{prelude}\n{textwrap.dedent(code)}", **options)


def build_against_the_driver(source, output, *options):
    """Compile one C++ file that includes <mapdrv.h>."""
    lib = ROOT / "mapdevice/lib"
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    linking = [f"-L{lib}", "-lmapdrv", f"-Wl,-rpath,{lib}", "-o", output]
    run_program(*compiler, "-std=c++20", "-O2", *options, f"-I{lib}/include", source, *linking)


def symbols(library, which):
    command = ["nm", "--dynamic", "--demangle", f"--{which}-only", library]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return {line[19:] for line in lines}
