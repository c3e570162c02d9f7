"""Makes the manual: the generated reference pages, and the site that Sphinx builds from docs/."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
