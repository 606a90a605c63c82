"""The sub-commands, and the parser that lists them.

Each has a module with `add_arguments(parser)` and `run(args) -> int`.
"""
