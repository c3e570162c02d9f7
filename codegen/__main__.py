"""`python -m codegen` writes docs/reference/ops.md."""

import sys
from pathlib import Path

from codegen import OpListError, generate_docs

root = Path(__file__).resolve().parent.parent
try:
    (root / "docs/reference/ops.md").write_text(generate_docs(root), encoding="utf-8")
except OpListError as error:
    sys.exit(f"error: {error}")
