"""Working out the shapes in a graph without running it."""
