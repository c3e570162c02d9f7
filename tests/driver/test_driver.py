"""Runs the tests in C++ under ThreadSanitizer and under AddressSanitizer."""

import os
import platform
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support import ROOT

SOURCES = [
    Path(__file__).with_name(f"{name}_test.cpp") for name in ("driver", "api", "packed_copies")
]
CASES = re.findall(
    r"^TEST\((?!planted)(\w+)\)", "".join(map(Path.read_text, SOURCES)), re.MULTILINE
)
PLANTED = {
    "thread": ("planted_race", "data race"),
    "address": ("planted_use_after_free", "heap-use-after-free"),
}


def run(*command):
    # Older sanitizer runtimes cannot start under the address randomisation of newer kernels.
    fixed_addresses = ["setarch", platform.machine(), "-R"]
    if subprocess.run(shlex.join([*fixed_addresses, "true"]), shell=True, check=False).returncode:
        fixed_addresses = []
    environment = {"TSAN_OPTIONS": "atexit_sleep_ms=0"}
    # The driver is never torn down, by design, so a leak check has nothing to find but that.
    environment |= {"ASAN_OPTIONS": "detect_leaks=0", "PATH": os.environ["PATH"]}
    environment["SCRATCH"] = str(Path(command[0]).parent)
    return subprocess.run(
        [*fixed_addresses, *command], env=environment, capture_output=True, text=True, timeout=120
    )


@pytest.fixture(scope="module", params=PLANTED)
def sanitized(request, tmp_path_factory):
    """The sanitizer's name, and the test program built with it."""
    program = tmp_path_factory.mktemp("driver") / "driver_test"

    def build(source):
        flags = f"-std=c++20 -O1 -g1 -pthread -fsanitize={request.param} -x c++ - -ldl".split()
        command = [*shlex.split(os.environ.get("CXX", "c++")), f"-I{ROOT}/csrc", *flags]
        return subprocess.run([*command, "-o", program], input=source, text=True, check=False)

    usable = build("int main() {}").returncode == 0 and run(program).returncode == 0
    if not usable and not os.environ.get("CI"):
        pytest.skip(f"-fsanitize={request.param} does not work with this compiler")
    # As one translation unit, the standard headers are compiled only once.
    files = [*sorted(ROOT.glob("csrc/driver/**/*.cpp")), *SOURCES]
    build("".join(f'#include "{file}"\n' for file in files)).check_returncode()
    return request.param, program


@pytest.mark.parametrize("case", CASES)
def test_driver(sanitized, case):
    result = run(sanitized[1], case)
    assert result.returncode == 0, result.stderr
    assert "Sanitizer" not in result.stderr


def test_the_sanitizer_catches_a_planted_fault(sanitized):
    sanitizer, program = sanitized
    case, report = PLANTED[sanitizer]
    result = run(program, case)
    assert result.returncode != 0
    assert report in result.stderr
