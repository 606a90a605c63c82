"""The text of `migraphx-driver perf`: writing ours, and reading anyone's."""
