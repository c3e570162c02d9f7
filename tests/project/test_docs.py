"""The docs' links lead somewhere, their quotations are true, and their code runs."""

import re
import shutil
import sys

import pytest

from following import PROGRAMS, blocks, follow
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


def test_each_chapter_of_the_guide_quotes_a_file_that_it_links_to():
    chapters = (ROOT / "docs/vendor-guide.md").read_text().split("\n## ")[1:]
    assert len(chapters) >= 10
    for chapter in chapters:
        parts = re.findall(r"^\*\*(.+?)\*\*", chapter, re.MULTILINE)
        assert parts == ["PyTorch asks for", "We do it", "CUDA", "On real hardware", "The trap."]
        files = [ROOT / "docs" / file for file, _ in re.findall(LINK, chapter)]
        sources = [it.read_text() for it in files if it.is_file() and it.suffix != ".md"]
        (quotation,) = re.findall(r"```\w+\n(.*?)```", chapter, re.DOTALL)
        assert any(" ".join(quotation.split()) in " ".join(it.split()) for it in sources), quotation


@pytest.mark.slow
def test_the_readmes_blocks_run(tmp_path):
    if not (PROGRAMS.parent / ".requirements-dev").exists():
        pytest.skip("make did not set up this environment, and would change it")
    for folder in ("examples", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    for language, text in blocks("README.md"):
        if text.startswith("make"):
            # `make test` would run this suite again.
            assert re.findall(r"^make (\w+)", text, re.MULTILINE) == ["demo", "test"]
            assert "Fallbacks" in follow("sh", f"make demo VENV='{sys.prefix}'")
        elif "hazards" in text:
            assert "HazardError: Race" in follow("sh", f"! {text.strip()} 2>&1", tmp_path)
        else:
            assert follow(language, text, tmp_path)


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
