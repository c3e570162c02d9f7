"""`mapdevice new-backend`, and the markers from which it derives a stage."""

import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from mapdevice_tools import cli
from mapdevice_tools.new_backend.stages import CHAPTERS, Piece, parse, stage, template, text_of
from support import ROOT, run_program


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")  # The command sets it.


def files_in(folder):
    paths = (it for it in Path(folder).rglob("*") if it.is_file())
    return {it.relative_to(folder).as_posix(): it.read_text() for it in paths}


def test_it_writes_a_renamed_package_with_its_build_tests_and_ci(capsys):
    assert cli.main(["new-backend", "my_chip"]) == 0
    files = files_in("my_chip")
    assert {"setup.py", "tests/test_conformance.py", ".github/workflows/ci.yml"} < files.keys()
    assert 'rename_privateuse1_backend("my_chip")' in files["src/my_chip/__init__.py"]
    assert "MY_CHIP_FALLBACK" in files["csrc/fallback.cpp"]
    assert [path for path, text in files.items() if "acme" in (path + text).lower()] == []
    assert "cd my_chip\n  pip install ." in capsys.readouterr().out


def test_a_chapter_has_nothing_of_later_ones():
    assert cli.main(["new-backend", "acme", "--chapter", "8", "--output", "a/b"]) == 0
    files = files_in("a/b")
    assert files == stage(8)
    assert "csrc/plain_allocator.cpp" in files.keys() - stage(9).keys()
    assert "csrc/allocator.cpp" in stage(9).keys() - files.keys()


@pytest.mark.parametrize("obstacle", ["acme/setup.py", "acme/csrc", "acme"])
@pytest.mark.parametrize("is_broken_link", [False, True])
def test_it_writes_nothing_if_a_file_is_in_the_way(obstacle, is_broken_link, capsys):
    Path(obstacle).parent.mkdir(exist_ok=True)
    Path(obstacle).symlink_to("nowhere") if is_broken_link else Path(obstacle).write_text("mine")
    before = list(os.walk(".")), files_in(".")
    assert cli.main(["new-backend", "acme"]) == 1
    assert f"{obstacle} is in the way, so nothing was written" in capsys.readouterr().err
    assert (list(os.walk(".")), files_in(".")) == before


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("", "letters from a to z"),
        ("Acme", "letters from a to z"),
        ("my-chip", "letters from a to z"),
        ("x" * 33, "up to 32"),
        ("npu2", "no digit"),
        ("../acme", "a path"),
        ("class", "a keyword"),
        ("json", "Python has a module"),
        ("mapdev", "has that name"),
        ("triton", "has that name"),
        ("cuda", "PyTorch's own devices"),
        ("privateuseone", "PyTorch's own devices"),
        ("optim", "torch.optim exists"),
        ("leaf", "Tensor.is_leaf exists"),
    ],
)
def test_a_bad_name_is_refused(name, reason, capsys):
    assert cli.main(["new-backend", name]) == 1
    assert reason in capsys.readouterr().err
    assert os.listdir() == []


@pytest.mark.parametrize("chapter", ["0", "18", "-1", "two"])
def test_a_bad_chapter_is_refused(chapter, capsys):
    with pytest.raises(SystemExit):
        cli.main(["new-backend", "acme", "--chapter", chapter])
    assert f"the chapters are 1 to 17, not {chapter!r}" in capsys.readouterr().err


def test_a_piece_adds_and_removes_lines():
    text = "# [1 a]\nfirst\n# [1 a until 2 b]\nold\n# [end]\n\n# [2 b]\n\nnew\n# [end]\nlast\n"
    lines = list(parse(text, "file"))
    pieces = [Piece(1, "a"), Piece(2, "b")]
    stages = [text_of([it for it in lines if it.exists_with(pieces[:n])]) for n in range(3)]
    assert stages == ["", "first\nold\nlast\n", "first\n\nnew\nlast\n"]


@pytest.mark.parametrize("text", ["code", "# [1 a]\n# [end]", "# [1 a]\n# [2 b]\ncode"])
def test_markers_must_pair(text):
    with pytest.raises(ValueError, match=r"outside any piece|has no end"):
        list(parse(text, "file"))


def test_every_stage_is_clean_code():
    tools = Path(sys.executable).parent
    if not (tools / "clang-format").exists() and not os.environ.get("CI"):
        pytest.skip("`make lint` installs the linters")
    shutil.copy(ROOT / ".clang-format", ".")
    for chapter in CHAPTERS:
        assert cli.main(["new-backend", "acme", f"--chapter={chapter}", f"--output={chapter}"]) == 0
    assert [path for path, text in files_in(".").items() if "[end]" in text] == []
    ours = [f"--config={ROOT / 'pyproject.toml'}", "--no-cache"]
    run_program(tools / "ruff", "format", "--diff", *ours, cwd=".")
    run_program(tools / "ruff", "check", "--per-file-ignores=*/examples/*:F401", *ours, cwd=".")
    sources = {text: path for path, text in files_in(".").items() if path.endswith((".cpp", ".h"))}
    run_program(tools / "clang-format", "--dry-run", "--Werror", *sources.values(), cwd=".")


def test_the_template_ships_with_mapdevice():
    """A wheel gets its data from build_py. A copy of the project spares the checkout."""
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "mapdevice_settings.py"):
        shutil.copy(ROOT / name, name)
    for name in ("builder", "mapdevice_tools"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__"))
    run_program(sys.executable, "setup.py", "build_py", "--build-lib=wheel", "sdist", cwd=".")
    folder = "mapdevice_tools/new_backend/template/"
    assert files_in(f"wheel/{folder}").keys() == template().keys()
    with tarfile.open(*Path("dist").iterdir()) as sdist:
        assert {name.partition(folder)[2] for name in sdist.getnames()} > template().keys()
