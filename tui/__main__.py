import sys

from onnxtop.tui.cli import main

sys.exit(main())
