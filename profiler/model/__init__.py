"""Reading a model: its source, graph, shapes, inputs and cost."""
