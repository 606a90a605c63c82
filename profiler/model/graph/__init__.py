"""Reading a model's file: its graph, and where its weights are."""
