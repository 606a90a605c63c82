"""Jobs that start runs and judge them."""
