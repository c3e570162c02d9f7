"""Installs the stages as a reader does, and runs programs on them."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from mapdevice_tools.new_backend.stages import CHAPTERS, NAME, stage

Result = subprocess.CompletedProcess[str]


def program_of(chapter: int) -> str:
    return f"examples/{chapter:02}_{CHAPTERS[chapter]}.py"


class Workshop:
    """All stages are built in one folder, so that `make` compiles only what a chapter changes."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.source = folder, folder / "source"
        self._installed: dict[int, Path] = {}

    def run(self, chapter: int, *arguments: str | Path, **variables: str) -> Result:
        """Runs Python with that stage installed, and caches of its own."""
        site = self.install(chapter)
        environment = _with(PYTHONPATH=str(site))
        environment["TORCHINDUCTOR_CACHE_DIR"] = str(site / ".inductor")
        environment["TRITON_CACHE_DIR"] = str(site / ".triton")
        return _python(*arguments, cwd=site, environment=environment | variables)

    def transcript(self, chapter: int, *, is_before: bool) -> str:
        """What the chapter's program prints on its own stage, or as it fails on the one before."""
        path = program_of(chapter)
        program = self.folder / path
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(stage(chapter)[path], encoding="utf-8")
        result = self.run(chapter - is_before, program)
        if result.returncode != int(is_before):
            raise RuntimeError(
                f"{path} ends with status {result.returncode} on stage {chapter - is_before}:\n"
                f"{result.stdout}{result.stderr}"
            )
        return f"$ python {path}\n{result.stdout}{_last_error(result.stderr) if is_before else ''}"

    def install(self, chapter: int) -> Path:
        """The folder that has the stage's packages."""
        if chapter not in self._installed:
            site = self.folder / f"stage-{chapter}"
            shutil.rmtree(site, ignore_errors=True)
            if chapter == 0:  # Before the book, there is only an empty package.
                (site / NAME).mkdir(parents=True)
            else:
                self._lay_out(stage(chapter))
                options = ["--no-build-isolation", "--no-deps", "--no-index", "--no-compile"]
                command = ["-m", "pip", "install", *options, "--target", str(site), "."]
                # The optimiser would double the time of the build.
                result = _python(*command, cwd=self.source, environment=_with(CXXFLAGS="-O0"))
                if result.returncode != 0:
                    raise RuntimeError(f"Stage {chapter} does not build:\n{result.stderr}")
            self._installed[chapter] = site
        return self._installed[chapter]

    def _lay_out(self, files: dict[str, str]) -> None:
        """Of the last stage it keeps only the files that are the same, and make's."""
        for path in [it for it in self.source.rglob("*") if it.is_file()]:
            text = files.get(path.relative_to(self.source).as_posix())
            is_same = text is not None and text == path.read_text(encoding="utf-8")
            if not is_same and path.parent != self.source / "build":
                path.unlink()
        for name, text in files.items():
            if not (path := self.source / name).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")


def _with(**variables: str) -> dict[str, str]:
    """Without mapdevice's settings, one of which would load its device in the place of ours."""
    return {k: v for k, v in os.environ.items() if not k.startswith("MAPDEV_")} | variables


def _python(*arguments: str | Path, cwd: Path, environment: dict[str, str]) -> Result:
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=1800
    )


def _last_error(stderr: str) -> str:
    """The program's own line, and the start of the message, which may go on for pages."""
    traceback = stderr.rpartition("Traceback (most recent call last):\n")[2]
    frames = re.findall(r'^  File ".*/(examples/\w+\.py", line \d+).*\n(.*)', traceback, re.M)
    message = re.findall(r"^\S.*(?:\n.+)*", traceback, re.M)[0]
    message = re.sub(r'"/\S*/', '"', message)  # The folder in which PyTorch was built.
    lines = [f'  File "{place}\n{code}' for place, code in frames[-1:]]
    return "\n".join([*lines, *textwrap.wrap(message, 96, max_lines=4, placeholder=" ...")]) + "\n"
