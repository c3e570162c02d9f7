"""The tool catches each fault of faulty_kernels.py in the right check, which `values` misses."""

import re

import pytest

from conformance_runs import SEARCH_PATH, conformance
from support import run_python

# The case, the end of its smallest failing trial's label, and its message.
CAUGHT = [
    ("log1p float32 sizes", "", r"wrong in \d+ of 4[01]\d\d elements"),
    ("erfc float32 sizes", "@65", "wrong in 1 of 65 elements"),
    ("exp2 float32 sizes", "@65537", r"At \[65536\]"),
    ("atanh float32 sizes", "", "wrong in [12] of 3[23]"),
    ("gather float32 sizes", "rows@65537x1", "is wrong"),
    ("argmax float32 sizes", "", "it is -32768, where the CPU has 32768"),
    ("nansum float16 sizes", "", "and double precision"),
    ("mv float32 sizes", "257", "is wrong"),
    ("bmm float32 sizes", "transposed@", "is wrong"),
    ("addmv float32 sizes", "1025", r"At \[1024\]"),
    ("cumsum float32 sizes", "1025", "1024"),
    ("log_softmax float32 sizes", "gradients@", "is wrong"),
    ("nn.functional.avg_pool2d float32 sizes", "channels-last@", "is wrong"),
    ("log10 float32 sizes", "out@65", "writes outside"),
    ("nn.functional.group_norm float32 gradients", "only-1", "is wrong"),
    ("nn.functional.mish float32 gradients", "of-a-sum", "is wrong"),
    ("nextafter float32 layouts", "transposed-1", "is wrong"),
    ("logcumsumexp float32 arguments", "six-dimensions", "is wrong"),
    ("digamma float32 arguments", "another-device", "is wrong"),
    ("trunc float32 zeros", "", "it is 0, where the CPU has -0"),
    ("copysign float32 zeros", "", "is wrong"),
    ("roll float32 zeros", "", "it is 0, where the CPU has -0"),
    ("sub float32 aliases", "in-place", "is wrong"),
    ("hypot float32 aliases", "out-1", "is wrong"),
    ("atan2 float32 aliases", "overlapping", "is wrong"),
    ("baddbmm float32 arguments", "beta=0-over-nan", "it is nan"),
    ("fmod float32 arguments", "seven-dimensions", "is wrong"),
    ("remainder int64 ranges", "large", "is wrong"),
    ("var float32 ranges", "", "is wrong"),
    ("softmax float32 ranges", "", "it is (nan|0)"),
    ("round float32 ranges", "", "is wrong"),
    ("nn.functional.leaky_relu float32 repeats", "numbers", "is wrong"),
    ("dot float32 repeats", "tensors", "is wrong"),
    ("sinc float32 repeats", "tensors", "changes the result of the first"),
    ("nn.functional.avg_pool3d float16 values", "", "where a wider dtype has"),
    ("native_batch_norm float32 values", "", "Result 1 is wrong"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    ops = [case.split()[0] for case, _, _ in CAUGHT]
    checks = "values,layouts,gradients,sizes,zeros,ranges,arguments,aliases,repeats"
    options = ["--dtype", "fp32,half,long", "--check", checks]
    folder = tmp_path_factory.mktemp("kernels")
    return conformance(folder, "--import", "faulty_kernels", *options, "--op", *ops)


@pytest.mark.parametrize(("case", "label", "message"), CAUGHT, ids=[row[0] for row in CAUGHT])
def test_a_fault_is_caught(run, case, label, message):
    result = run.results[case]
    assert result["status"] == "fail"
    assert label in result["label"]
    assert re.search(message, result["message"])
    if not case.endswith("values"):
        assert run.results[f"{case.rpartition(' ')[0]} values"]["status"] == "pass"


@pytest.mark.slow
def test_a_shrunk_trial_is_reproduced(run):
    program = re.search(r"FAIL: erfc float32 sizes\n.*?\n\n(.*?)\n\n", run.stdout, re.S)[1]
    failed = run_python(program, prelude="", check=False, PYTHONPATH=SEARCH_PATH)
    assert run.results["erfc float32 sizes"]["message"] in failed.stderr
    run_python(program.replace("@65", "@64"), prelude="", PYTHONPATH=SEARCH_PATH)


@pytest.mark.slow
def test_huge_tensors_find_a_32_bit_index(tmp_path):
    (tmp_path / "narrow.py").write_text(
        "import torch, mapdevice\n"
        "library = torch.library.Library('aten', 'IMPL')\n"
        "take = lambda x, index: x.flatten()[index.fmod(2**31)].clone()\n"
        "library.impl('take', take, 'PrivateUse1', allow_override=True)\n"
    )
    options = [
        "--import",
        "narrow",
        "--op",
        "take,bitwise_not",
        "--dtype",
        "int8",
        "--check",
        "values",
    ]
    run = conformance(tmp_path, *options, "--huge", PYTHONPATH=f"{tmp_path}:{SEARCH_PATH}")
    assert {case: result["status"] for case, result in run.results.items()} == {
        "bitwise_not int8 values": "pass",
        "bitwise_not int8 huge": "pass",
        "take int8 values": "pass",
        "take int8 huge": "fail",
    }
