"""`mapdevice new-backend`: writes a stage of the book's backend as a package of its own."""

import argparse
import os
import shlex
from collections.abc import Callable
from pathlib import Path

from mapdevice_tools.new_backend._names import check_name
from mapdevice_tools.new_backend.stages import CHAPTERS, stage


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser(
        "new-backend",
        help="start a PyTorch backend of your own",
        description="Writes the backend that the book builds, with its build, tests and CI job.",
        epilog="chapters: " + ", ".join(f"{number} {title}" for number, title in CHAPTERS.items()),
    )
    parser.add_argument("name", help="of the device and its package, such as acme")
    parser.add_argument(
        "--chapter",
        type=_chapter,
        default=len(CHAPTERS),
        metavar="N",
        help=f"write it as it stands after this chapter (default: {len(CHAPTERS)}, the last)",
    )
    parser.add_argument(
        "--output", type=Path, metavar="FOLDER", help="where to write it (default: NAME)"
    )
    parser.set_defaults(run=run)


def _chapter(text: str) -> int:
    if not text.isdecimal() or int(text) not in CHAPTERS:
        raise argparse.ArgumentTypeError(f"the chapters are 1 to {len(CHAPTERS)}, not {text!r}")
    return int(text)


def run(options: argparse.Namespace) -> int:
    check_name(options.name)
    folder: Path = options.output or Path(options.name)
    files = {folder / path: text for path, text in stage(options.chapter, options.name).items()}
    _check_room(list(files))
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    print(
        f"Wrote {len(files)} files to {folder}: the device {options.name!r} after chapter "
        f"{options.chapter} ({CHAPTERS[options.chapter]}). To build and test it:\n\n"
        f"  cd {shlex.quote(str(folder))}\n  pip install .\n  pytest"
    )
    return 0


def _check_room(files: list[Path]) -> None:
    folders = {folder for file in files for folder in file.parents if not folder.is_dir()}
    if taken := sorted(filter(os.path.lexists, [*files, *folders])):
        others = f" and {len(taken) - 1} more files are" if taken[1:] else " is"
        raise FileExistsError(
            f"{taken[0]}{others} in the way, so nothing was written. Choose a folder with --output."
        )
