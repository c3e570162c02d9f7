"""The `mapdevice` command and the demo, as a user runs them."""

import json
import re

import pytest
import torch
from expecttest import assert_expected_inline

from mapdevice_tools.cli import main
from support import run_python


def run_module(module, *arguments, **options):
    code = f"sys.argv[1:] = {list(arguments)!r}; runpy.run_module({module!r}, run_name='__main__')"
    return run_python(code, prelude="import runpy, sys", **options)


def test_info_shows_the_settings():
    result = run_module("mapdevice_tools", "info", MAPDEV_DEVICES="3", MAPDEV_MEMORY="512MiB")
    rows = dict(line.split(maxsplit=1) for line in result.stdout.splitlines())
    assert (rows["devices"], rows["memory"]) == ("3", "512 MiB for each device")
    assert (rows["torch"], rows["fallback"]) == (torch.__version__, "warn")


def test_info_explains_a_bad_setting_without_a_traceback():
    result = run_module("mapdevice_tools", "info", check=False, MAPDEV_DEVICES="0")
    assert result.returncode == 1
    assert_expected_inline(
        result.stderr,
        """\
mapdevice: MAPDEV_DEVICES='0' is not valid: use a whole number from 1 to 16
""",
    )


def test_ops_lists_and_filters(capsys):
    assert main(["ops", "ADDMV"]) == 0
    assert_expected_inline(
        capsys.readouterr().out,
        """\
OP                                               TIER       DTYPES             KERNELS
aten::addmv                                      kernel     numeric            Gemm
aten::addmv.out                                  kernel     numeric            Gemm
aten::addmv_                                     kernel     numeric            Gemm

3 overloads: 3 kernel.

OP (sparse_compressed)                           TIER       DTYPES             KERNELS
aten::addmv.out                                  kernel     numeric            SparseProduct

1 overload: 1 kernel.
Other ops are built from these by PyTorch, or else run on the host and are counted.
""",
    )
    assert main(["ops", "--tier", "Runtime", "--json"]) == 0
    ops = json.loads(capsys.readouterr().out)["ops"]
    assert {op["tier"] for op in ops.values()} == {"runtime"}
    assert ops["aten::_local_scalar_dense"]["waits"]
    assert main(["ops", "coalesce", "--layout", "sparse_coo", "--tier", "kernel", "--json"]) == 0
    listing = json.loads(capsys.readouterr().out)
    assert (listing["ops"], list(listing["layouts"]["sparse_coo"])) == ({}, ["aten::_coalesce"])
    assert main(["ops", "no such op"]) == 1


def test_the_demo_learns_as_the_cpu_does():
    output = run_module("examples.train_gpt", "--steps", "10").stdout
    first, last, cpu_first, cpu_last = map(float, re.findall(r"loss (\S+)", output))
    assert last < 0.7 * first
    assert (first, last) == pytest.approx((cpu_first, cpu_last), abs=0.005)
    assert re.search(r"ms on the CPU.*\nPeak device memory: +[1-9].*\nFallbacks.*: +0\n", output)
