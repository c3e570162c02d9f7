"""Each folder uses only what the architecture allows it."""

import re

import pytest

from following import blocks
from support import ROOT, run_program, symbols

MAY_INCLUDE = {
    "abi": set(),
    "driver": {"abi"},
    "kernels": {"abi"},
    "mapdev": {"abi"},
    "runtime": {"abi", "driver", "mapdev"},
    "ops": {"abi", "kernels", "runtime"},
    "compiler": {"abi", "kernels", "runtime"},
    "distributed": {"abi", "runtime"},
    "python": {"runtime", "compiler", "distributed"},
    "disguise": {"runtime", "python"},
}
CHIP = ("abi", "driver", "kernels")
TORCH = ("ATen/", "c10/", "torch/")


def includes(folder):
    for path in sorted((ROOT / "csrc" / folder).rglob("*.[ch]*")):
        for bracket, header in re.findall(r'#include (["<])([^">]+)', path.read_text()):
            yield path.relative_to(ROOT / "csrc").as_posix(), header, bracket == '"'


def test_every_folder_has_a_rule():
    assert {path.name for path in (ROOT / "csrc").iterdir()} == MAY_INCLUDE.keys()


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_folder_includes_only_those_above_it(folder):
    allowed = MAY_INCLUDE[folder] | {folder}
    ours = [(file, header) for file, header, quoted in includes(folder) if quoted]
    assert [(file, header) for file, header in ours if header.split("/")[0] not in allowed] == []


def test_the_driver_and_the_kernels_know_no_pytorch():
    files = {
        file for folder in CHIP for file, header, _ in includes(folder) if header.startswith(TORCH)
    }
    assert files == {"kernels/engine/types.h"}


def test_the_plugin_sees_only_the_kernels_argument_structs():
    used = {
        header
        for folder in ("runtime", "ops")
        for _, header, _ in includes(folder)
        if header.startswith("kernels/")
    }
    assert used
    for file, header, quoted in includes("kernels"):
        assert not (file in used and quoted) or header.startswith("abi/") or header in used, file


def test_operating_system_calls_live_behind_one_header():
    system = re.compile(r"sys/|linux/|(link|unistd|pthread|dlfcn|signal|fcntl|sched)\.h")
    files = {file for file, header, _ in includes("") if system.match(header)}
    files.remove("kernels/engine/isa.h")  # On Arm, only the system can tell what the processor has.
    assert files == {"driver/os.cpp", "driver/os_shared_file.cpp", "disguise/redirect.cpp"}


def test_the_plugin_includes_one_header_of_the_driver_in_one_place():
    found = [
        (file, header)
        for folder in MAY_INCLUDE.keys() - {"driver"}
        for file, header, _ in includes(folder)
        if header.startswith("driver/") or "mapdrv" in header
    ]
    assert found == [("runtime/driver.h", "driver/mapdrv.h")]


def test_the_driver_exports_its_header_and_the_plugin_has_none_of_its_insides():
    header = (ROOT / "csrc/driver/mapdrv.h").read_text()
    declared = set(
        re.findall(r"^\S.*\b(mapdrv_\w+)\((?!\*)", re.sub("//.*", "", header), re.MULTILINE)
    )
    driver = ROOT / "mapdevice/lib/libmapdrv.so"
    assert symbols(driver, "defined") == declared
    assert not any(re.search("c10|at::|torch|Py", name) for name in symbols(driver, "undefined"))

    imported = set()
    for library in set(ROOT.glob("mapdevice/**/*.so")) - {driver}:
        # Its own symbols too, in case the driver's code was linked in.
        names = run_program("nm", "--demangle", library).stdout
        assert "mapdev::driver" not in names, library
        imported |= set(re.findall(r" U (mapdrv\w*)", names))
    assert {"mapdrv_launch_kernel", "mapdrv_memcpy"} < imported <= declared


def test_the_picture_of_the_architecture_has_these_layers():
    """Each of its lines names a folder, and after the arrow those that it includes."""
    picture = blocks("docs/architecture.md")[0][1]
    lines = re.findall(r"csrc/(\w+)/ .*?(?:→ (.+))?$", picture, re.MULTILINE)
    drawn = {folder: set(uses.replace(",", "").split()) for folder, uses in lines}
    used = {
        folder: {header.split("/")[0] for _, header, quoted in includes(folder) if quoted}
        - {folder}
        for folder in MAY_INCLUDE
    }
    assert drawn == used
