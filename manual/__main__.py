"""`python -m manual` writes the reference pages for the Python API and the commands."""

from manual import DOCS, api, commands

(DOCS / "reference/api.md").write_text(api.render(), encoding="utf-8")
(DOCS / "reference/commands.md").write_text(commands.render(), encoding="utf-8")
