"""Tracers, which yield the kernels and copies of a burst, and their attribution to nodes."""
