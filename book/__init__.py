"""Writes the code, the output and the checks into the pages of docs/book/.

Its source is the backend in mapdevice_tools/new_backend/template/. `python -m book` runs it.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
