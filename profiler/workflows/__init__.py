"""Jobs that start runs and judge them: `doctor`, `suite`, `tune` and `verify`."""
