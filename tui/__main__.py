"""Runs the command line for `python -m onnxtop.tui`."""

import sys

try:
    from onnxtop.tui.cli import main
except KeyboardInterrupt:  # too soon for `cli` to have taken it over
    sys.exit(130)

sys.exit(main())
