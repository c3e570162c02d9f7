import sys

from mapdevice_tools.cli import main

sys.exit(main())
