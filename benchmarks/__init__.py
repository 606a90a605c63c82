"""What onnxtop costs, measured. See docs/performance.md."""
