"""What `onnxtop run` loads into the user's own program.

It needs Python 3.10 and the standard library alone. It starts no thread, handles no signal, prints
nothing and never waits for onnxtop.
"""
