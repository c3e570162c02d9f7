"""Each folder uses only what the architecture allows it."""

import re

import pytest

from support import ROOT, run_python

MAY_INCLUDE = {
    "abi": set(),
    "driver": {"abi"},
    "kernels": {"abi"},
    "fused": {"abi", "kernels"},
    "mapdev": {"abi"},
    "runtime": {"abi", "driver", "kernels", "mapdev"},
    "ops": {"abi", "driver", "kernels", "runtime"},
    "distributed": {"abi", "driver", "runtime"},
    "python": {"abi", "driver", "runtime", "distributed"},
}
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
        file
        for folder in ("abi", "driver", "kernels")
        for file, header, _ in includes(folder)
        if header.startswith(TORCH)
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
    assert files == {"driver/os.cpp", "driver/os_shared_file.cpp"}


@pytest.mark.parametrize("package", ["mapdevice", "mapdevice_tools"])
def test_private_python_api_lives_in_one_file_of_a_package(package):
    private = re.compile(r"\btorch\.([\w.]*\.)?_[a-zA-Z]")
    files = ROOT.glob(f"{package}/**/*.py")
    users = {path.name for path in files if private.search(path.read_text())}
    assert users == {"_torch_private.py"}


def test_the_tools_load_neither_torch_nor_the_device():
    code = """
        from mapdevice_tools import autoload, cli
        autoload.autoload()
        cli.main(["ops", "softplus"])
        assert not {"torch", "mapdevice"} & sys.modules.keys()
    """
    assert "aten::softplus" in run_python(code, prelude="import sys").stdout
