"""Bindings to roctracer and rocprofiler-sdk."""
