"""The command line and the screen. Nothing here measures."""
