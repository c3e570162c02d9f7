"""`python -m builder` builds in place."""

import sys

from builder import ROOT, BuildError
from builder.native import build

try:
    build(ROOT / "mapdevice")
except BuildError as error:
    sys.exit(f"error: {error}")
