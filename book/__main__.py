"""`python -m book`: brings the generated blocks of the book's pages up to date."""

import argparse
import sys

from book import ROOT
from book.pages import page_of, refreshed
from book.workshop import Workshop
from mapdevice_tools.new_backend.stages import CHAPTERS

parser = argparse.ArgumentParser(prog="python -m book", description=__doc__)
parser.add_argument(
    "--run",
    nargs="*",
    type=int,
    choices=CHAPTERS,
    metavar="CHAPTER",
    help="also build the stages and run the programs, of these chapters or of all",
)
chosen = parser.parse_args().run
workshop = Workshop(ROOT / "build" / "book")
for chapter in CHAPTERS:
    is_run = chosen == [] or chapter in (chosen or [])
    try:
        text = refreshed(chapter, workshop if is_run else None)
    except (RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")
    if text != page_of(chapter).read_text(encoding="utf-8"):
        page_of(chapter).write_text(text, encoding="utf-8")
        print(f"Wrote {page_of(chapter).relative_to(ROOT)}", flush=True)
