"""The docs' links lead somewhere, their generated pages are current, and their code runs."""

import inspect
import itertools
import re
import shutil
import sys

import pytest
import torch

import mapdevice
from following import PROGRAMS, blocks, follow
from manual import api, commands
from support import ROOT, run_program

PAGES = [
    "README.md",
    "CHANGELOG.md",
    *(str(path.relative_to(ROOT)) for path in sorted(ROOT.glob("docs/**/*.md"))),
]
LINK = r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)"


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(), flags=re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(LINK, prose(ROOT / page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", prose(target), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings
            ]


def test_no_row_of_a_table_is_broken_across_lines():
    rows = (it for page in PAGES for it in prose(ROOT / page).splitlines() if it.startswith("|"))
    assert [row for row in rows if not row.endswith("|")] == []


def test_each_page_is_linked_from_the_index_of_its_part():
    for part in ("run", "test", "reference"):
        folder = ROOT / "docs" / part
        linked = {file for file, _ in re.findall(LINK, prose(folder / "index.md"))}
        assert {it.name for it in folder.glob("*.md")} - linked == {"index.md"}


@pytest.mark.parametrize(("name", "generator"), [("api", api), ("commands", commands)])
def test_a_generated_page_is_up_to_date(name, generator):
    # By words, since each Python breaks the lines of a command's help in its own way.
    page = (ROOT / f"docs/reference/{name}.md").read_text()
    assert page.split() == generator.render().split(), "run `make pages`"


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/reference/api.md").read_text()
    names = [*mapdevice.__all__, *torch.mapdev.__all__]
    names = [it for it in names if not inspect.ismodule(getattr(torch.mapdev, it, None))]
    assert [it for it in names if not re.search(rf"^(###|\|) `{it}`", page, re.MULTILINE)] == []


@pytest.mark.slow
def test_the_readmes_demo_runs():
    if not (PROGRAMS.parent / ".requirements-dev").exists():
        pytest.skip("make did not set up this environment, and would change it")
    # `make test` would run this suite again.
    assert re.findall(r"^make (\w+)", blocks("README.md")[0][1], re.MULTILINE) == ["demo", "test"]
    assert "Fallbacks" in follow("sh", f"make demo VENV='{sys.prefix}'")


@pytest.mark.slow
@pytest.mark.parametrize("word", ["--card", "hazards", "conformance", "new-backend"])
def test_a_command_of_the_readme_prints_what_it_shows(word, tmp_path):
    for folder in ("examples", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    ((command, shown),) = (
        (command.strip(), shown)
        for (language, command), (_, shown) in itertools.pairwise(blocks("README.md"))
        if language == "sh" and word in command
    )
    must_fail = "!" if word == "hazards" else ""
    printed = follow("sh", f"{must_fail} {command} 2>&1", tmp_path)
    # A loss's last digits depend on the processor, and an ellipsis stands for anything.
    pieces = re.split(r"\n?…\n?|(?<=\.\d{4})\d+", shown)
    assert re.search(".*".join(map(re.escape, pieces)), printed, re.DOTALL), printed


def test_the_first_steps_print_what_they_show(tmp_path):
    found = blocks("docs/run/first-steps.md")
    program, shown = (
        "".join(text for it, text in found if it == kind) for kind in ("python", "text")
    )
    assert follow("python", program, tmp_path) == shown


def test_the_tours_example_runs(tmp_path):
    (program,) = (text for language, text in blocks("docs/run/tour.md") if language == "python")
    assert "MmBackward0" in follow("python", program, tmp_path)
    assert (tmp_path / "trace.html").exists()


def test_the_example_of_sharing_runs(tmp_path):
    ((_, program),) = blocks("docs/run/sharing.md")
    (tmp_path / "program.py").write_text(program)
    assert run_program(sys.executable, tmp_path / "program.py").stdout == "[1.0, 1.0]\n"


@pytest.mark.slow
@pytest.mark.parametrize("page", ["triton", "flex-attention", "notebooks"])
def test_an_example_prints_what_its_comment_says(page, tmp_path):
    (program,) = (text for language, text in blocks(f"docs/run/{page}.md") if language == "python")
    (tmp_path / "program.py").write_text(program)
    assert (
        run_program(sys.executable, tmp_path / "program.py").stdout == program.rpartition("# ")[2]
    )


@pytest.mark.slow
def test_the_cookbook_adds_an_op(tmp_path):
    """In a copy of the checkout, whose build is then incremental."""
    wheel_scratch = shutil.ignore_patterns("bdist.*", "lib.linux-*")  # Another test writes there.
    for name in ("build", "builder", "codegen", "csrc", "mapdevice", "mapdevice_tools"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=wheel_scratch)
    for name in ("mapdevice_settings.py", "ops.yaml"):
        shutil.copy2(ROOT / name, tmp_path)
    *cookbook, custom_op = blocks("docs/reference/extending.md")
    assert "examples.custom_op" in custom_op[1]  # test_examples.py runs it.
    printed = ""
    for language, text in cookbook:
        if language == "cpp":
            (tmp_path / text.split()[1]).write_text(text)
        elif language == "yaml":
            (tmp_path / "ops.yaml").write_text((ROOT / "ops.yaml").read_text() + text)
        else:
            printed += follow(language, text, tmp_path, packages=tmp_path)
    assert "DiagEmbed, from csrc/kernels/tensor/diag_embed.cpp" in printed
    shutil.rmtree(tmp_path / "build")  # It is large.
