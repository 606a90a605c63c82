"""The folder that goes on the program's PYTHONPATH."""
