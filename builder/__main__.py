"""`python -m builder` builds in place."""

import sys

from builder import ROOT, build
from builder.toolchain import BuildError

try:
    build(ROOT / "mapdevice")
except BuildError as error:
    sys.exit(f"error: {error}")
