"""Jobs that start runs and judge them: `doctor`, `fleet`, `suite`, `sweep` and `tune`."""
