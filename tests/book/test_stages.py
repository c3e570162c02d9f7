"""Each stage builds, runs its program, and passes its chapter's checks but not the next one's."""

import json
import shutil
import sys
import sysconfig

import pytest
import torch

from book.checks import KERNEL_OPTIONS, kernels_of, promises_of
from book.pages import page_of, refreshed
from book.workshop import Workshop, program_of
from mapdevice_tools.new_backend.stages import CHAPTERS, stage
from support import MAPDEVICE, run_program

LAST = len(CHAPTERS)
# For the stages that have no tensors, which the command needs.
WITHOUT_THE_COMMAND = """
import sys, acme
from mapdevice_tools.conformance._checks.contract import PROMISES
for name in sys.argv[1:]:
    try:
        PROMISES[name].run("acme")
        print(name)
    except Exception:
        pass
"""
SETTING_STORAGES = """
import acme, pytest, torch
x, small = torch.arange(6.0).to("acme"), torch.zeros(1, device="acme").untyped_storage()
for shape in [([-1], [1]), ([2, 3], [1]), ([2**62], [4]), ([2**50], [1])]:
    with pytest.raises(RuntimeError):
        x.set_(small, 0, *shape)
    assert x.untyped_storage().nbytes() == 24 and x.tolist() == [0, 1, 2, 3, 4, 5], shape
view = x[2:]
assert view.set_().shape == (0,) and view.untyped_storage().nbytes() == 0
assert view.resize_(6).fill_(7).tolist() == [7] * 6 and x.tolist() == [0, 1, 2, 3, 4, 5]
"""


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("workshop"))


def conformance(workshop, chapter, folder, *options, **variables):
    """The cases that pass, and the messages of the others."""
    command = ["-m", "mapdevice_tools", "conformance", "--device", "acme", "--import", "acme"]
    run = workshop.run(chapter, *command, "--jobs", "1", "--output", folder, *options, **variables)
    assert (folder / "report.json").exists(), run.stderr
    results = json.loads((folder / "report.json").read_text())["results"]
    others = {
        it["op"]: f"{it['status']}: {it['message']}" for it in results if it["status"] != "pass"
    }
    return {it["op"] for it in results} - others.keys(), others


@pytest.mark.slow
@pytest.mark.parametrize("chapter", [0, *CHAPTERS])
def test_a_stage_does_what_its_page_says_and_no_more(chapter, workshop, tmp_path):
    if chapter:
        is_current = page_of(chapter).read_text() == refreshed(chapter, workshop)
        # The pages quote that release's errors.
        assert is_current or not torch.__version__.startswith("2.13"), "Run python -m book --run."
    kept = {name for it in range(1, chapter + 1) for name in promises_of(it)}
    following = set(promises_of(chapter + 1))
    if chapter < 2:
        run = workshop.run(chapter, "-c", WITHOUT_THE_COMMAND, *kept, *following)
        assert run.returncode == 0, run.stderr
        passed, others = set(run.stdout.split()), {}
    else:
        passed, others = conformance(workshop, chapter, tmp_path, "--op", *kept, *following)
    assert kept <= passed, {name: others.get(name) for name in kept - passed}
    assert not following or not following <= passed

    if kernels := kernels_of(chapter) or kernels_of(chapter + 1):
        options = [tmp_path / "kernels", "--op", *kernels, *KERNEL_OPTIONS]
        passed, others = conformance(workshop, chapter, *options, ACME_FALLBACK="error")
        assert passed == set(kernels_of(chapter)), others


def test_the_last_stage_keeps_the_whole_contract_of_one_device(workshop, tmp_path):
    passed, others = conformance(workshop, LAST, tmp_path, "--check", "runtime")
    assert passed == {name for chapter in CHAPTERS for name in promises_of(chapter)}, others
    assert all(it.startswith("absent: There is only one device") for it in others.values()), others


def test_the_last_stage_trains_a_compiled_transformer_and_loads_it(workshop):
    transcript = workshop.transcript(LAST, is_before=False)
    assert "48 of 48" in transcript
    assert transcript in page_of(LAST).read_text()


def test_set_changes_the_whole_tensor_or_none_of_it(workshop):
    result = workshop.run(LAST, "-c", SETTING_STORAGES)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("chapter", "source", "old", "new"),
    [
        (14, "acme/inductor/spelling.py", "1 / (1 + exp(-{0}))", "0 * {0}"),
        (15, "acme_triton/compiler.py", "nodebug())", 'nodebug().replace("divf", "mulf"))'),
    ],
    ids=["inductor", "triton"],
)
def test_a_changed_compiler_gets_no_stale_kernel(chapter, source, old, new, workshop, tmp_path):
    """Both processes have the stage's caches."""
    site, program = tmp_path / "site", tmp_path / "program.py"
    shutil.copytree(
        workshop.install(LAST), site, ignore=shutil.ignore_patterns(".*", "__pycache__")
    )
    program.write_text(stage(LAST)[program_of(chapter)])
    before = workshop.run(LAST, program, PYTHONPATH=str(site))
    (site / source).write_text((site / source).read_text().replace(old, new))
    after = workshop.run(LAST, program, PYTHONPATH=str(site))
    assert before.returncode == after.returncode == 0, before.stderr + after.stderr
    assert before.stdout in page_of(chapter).read_text()
    assert after.stdout != before.stdout


def test_the_last_stage_refuses_another_release_of_pytorch(workshop):
    program = "import torch; torch.__version__ = '2.99.0'; import acme"
    result = workshop.run(LAST, "-c", program, TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    assert "and this is torch==2.99.0. To build it again" in result.stderr


@pytest.mark.slow
def test_a_renamed_backend_installs_with_plain_pip_and_passes_its_own_tests(tmp_path):
    run_program(MAPDEVICE, "new-backend", "my_chip", cwd=tmp_path)
    # An environment of its own, which also sees our packages.
    run_program(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    ours = sysconfig.get_path("purelib")
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({ours!r})")
    python, options = tmp_path / "venv/bin/python", {"cwd": tmp_path / "my_chip", "timeout": 1800}
    run_program(python, "-m", "pip", "install", ".", **options)
    assert f"{LAST + 2} passed" in run_program(python, "-m", "pytest", **options).stdout
