"""The files and texts that onnxtop reads and writes."""
