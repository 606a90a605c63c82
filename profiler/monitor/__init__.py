"""The front process's side of a run: bounded records of what arrives, and frames made of them."""
