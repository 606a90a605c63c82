"""The messages between the front process and a runner, and how they cross a pipe."""
