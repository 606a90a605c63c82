"""Converting a model to fp16."""
