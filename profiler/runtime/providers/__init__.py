"""The execution providers, one a file."""
