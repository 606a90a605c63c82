"""Reading a model: its source, shapes, inputs, precision and operator cost."""
