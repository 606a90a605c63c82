"""Runs the command line for `python -m onnxtop.tui`."""

import sys

from onnxtop.tui.cli import main

sys.exit(main())
